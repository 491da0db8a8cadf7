"""Parses server URLs into targets. No error quotes a URL, since it may hold a password."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from advisor.common import urls
from advisor.common.errors import InputError
from advisor.models.addresses import RedisAddress
from advisor.models.deployment import Role
from advisor.models.safe_urls import is_safe_url_option
from advisor.sources.connections import Endpoint, PostgresTarget, RedisTarget

_REDIS_OPTIONS = ["db", "prefix", "key_prefix", "password", "username"]
_REDIS_OPTIONS += ["ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs"]
# A "?" or ";" typed for "&" leaves the next option, which may be the password, in the value.
_UNSEPARATED_OPTION = re.compile(r"[?;, ]\w+=")


def parse_redis_url(url: str) -> RedisTarget:
    parsed = urls.split_url(url, "Redis", urls.REDIS_SCHEMES)
    parts, options = parsed.parts, parsed.options
    if options.keys() - _REDIS_OPTIONS:
        raise InputError(f"the Redis URL has an option that is none of {', '.join(_REDIS_OPTIONS)}")
    _require_separate_options(options, "Redis")
    is_socket = parts.scheme == "unix"
    db = options.get("db") or ("" if is_socket else parts.path.strip("/")) or "0"
    if not re.fullmatch(r"[0-9]{1,9}", db):
        raise InputError("the Redis URL's db is not a number, as in redis://host:6379/0")
    host = unquote(parts.path) if is_socket else parts.hostname
    if not host:
        raise InputError("the Redis URL names no host, as in redis://localhost:6379")
    password = parsed.password or options.get("password")
    user, bare_login = parsed.user or options.get("username"), None
    if parsed.user and not (parsed.has_separator or password):
        user = options.get("username")
        password, bare_login = (parsed.user, None) if user else (password, parsed.user)
    address = RedisAddress(
        host=host,
        port=parts.port or 6379,
        db=int(db),
        has_password=bool(password),
        tls=parts.scheme in ("rediss", "valkeys"),
        **{name: options[name] for name in ("prefix", "key_prefix") if options.get(name)},
    )
    target = RedisTarget(
        address,
        password,
        verify=options.get("ssl_cert_reqs", "").lower() not in ("none", "cert_none"),
        ca_file=options.get("ssl_ca_certs"),
        cert_file=options.get("ssl_certfile"),
        key_file=options.get("ssl_keyfile"),
        bare_login=bare_login,
    )
    return target.replace_user(user) if user else target


def parse_postgres_url(url: str) -> PostgresTarget:
    parsed = urls.split_url(url, "Postgres", urls.POSTGRES_SCHEMES)
    parts, options = parsed.parts, parsed.options
    _require_separate_options(options, "Postgres")
    schema, prefix = options.pop("schema", None), options.pop("table_prefix", None)
    values = {
        "host": unquote(parts.hostname or ""),
        "port": str(parts.port or ""),
        "dbname": unquote(parts.path.strip("/")),
        "user": parsed.user,
        "password": parsed.password,
        **options,
    }
    keywords = {name: value for name, value in values.items() if value}
    shown = keywords.keys() - {"host", "password"}
    masked = frozenset(name for name in shown if not is_safe_url_option(name, keywords[name]))
    return PostgresTarget(tuple(keywords.items()), schema, prefix, masked_keywords=masked)


def _require_separate_options(options: Mapping[str, str], server: str) -> None:
    for name, value in options.items():
        if name != "options" and "password" not in name and _UNSEPARATED_OPTION.search(value):
            raise InputError(f"the {server} URL's options must be separated by &")


def parse_endpoint(role: Role, url: str, health_path: str = "healthz") -> Endpoint:
    parsed = urls.split_url(url, "n8n" if role == "main" else role, urls.HTTP_SCHEMES)
    if not parsed.parts.hostname:
        raise InputError(f"the {role} URL names no host, as in http://localhost:5678")
    auth = (parsed.user, parsed.password or "") if parsed.user else None
    return Endpoint(role, urls.get_base_url(parsed, health_path), auth, health_path)
