"""Rebuilds a server's URL from only those of its parts that parse as their non-secret type."""

import re
from urllib.parse import quote, unquote

from advisor.common import urls
from advisor.common.errors import InputError
from advisor.common.urls import HTTP_SCHEMES, POSTGRES_SCHEMES, REDIS_SCHEMES
from advisor.models.safe_values import KEY_PREFIX, LOGIN, MASK, NAME, ValueType, build_type

_NUMBER = build_type("a number", r"[0-9]{1,9}")
_KEYWORD = build_type(
    "a keyword",
    r"(?i)disable|allow|prefer|required?|verify-(ca|full)|(cert_)?(none|optional|required)"
    r"|postgres|direct|any|read-(write|only)|primary|(prefer-)?standby",
)
# Not checked by `is_made_of_words`, since temporary directories have generated names.
_LOCAL_PATH = ValueType("a path", lambda text: bool(re.fullmatch(r"[\w ./~-]+", text)))
_TYPES_BY_OPTION: dict[str, ValueType] = {
    **dict.fromkeys(("db", "port", "connect_timeout"), _NUMBER),
    **dict.fromkeys(("prefix", "key_prefix"), KEY_PREFIX),
    **dict.fromkeys(("user", "username"), LOGIN),
    **dict.fromkeys(("dbname", "schema", "table_prefix", "service"), NAME),
    **dict.fromkeys(("host", "hostaddr"), build_type("a host", r"[\w.:/,-]+")),
    **dict.fromkeys(("ssl_cert_reqs", "sslmode", "sslnegotiation", "gssencmode"), _KEYWORD),
    **dict.fromkeys(("channel_binding", "target_session_attrs"), _KEYWORD),
    **dict.fromkeys(("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "passfile"), _LOCAL_PATH),
    **dict.fromkeys(("sslrootcert", "sslcert", "sslkey", "sslcrl"), _LOCAL_PATH),
    "options": build_type("a search path or an endpoint", r"(-c ?search_path|endpoint)=[\w,-]+"),
}


def sanitize_url(text: str) -> str:
    """A URL that still works where the password comes from a variable or a password file."""
    try:
        url = urls.split_url(text, "", (*REDIS_SCHEMES, *POSTGRES_SCHEMES, *HTTP_SCHEMES))
        if url.parts.scheme in HTTP_SCHEMES:
            return urls.get_base_url(url)
    except InputError:
        return MASK
    scheme, path = url.parts.scheme, url.parts.path
    if scheme != "unix" and path.strip("/") and not NAME.accepts(unquote(path).strip("/")):
        path = f"/{MASK}"
    query = "&".join(
        f"{name}={quote(value, safe='/:{}') if is_safe_url_option(name, value) else MASK}"
        for name, value in url.options.items()
        if name in _TYPES_BY_OPTION
    )
    user = ""
    # redis-cli takes a user part with no ":" as the password.
    if url.user and (url.has_separator or scheme not in REDIS_SCHEMES):
        user = f"{quote(url.user, safe='') if LOGIN.accepts(url.user) else MASK}@"
    address = f"{scheme}://{user}{url.parts.netloc}{path}"
    return f"{address}?{query}" if query else address


def add_user(safe_url: str, user: str) -> str:
    """Restores a `user` that `sanitize_url` could not distinguish from a password."""
    scheme, _, rest = safe_url.partition("://")
    if "@" in rest or "username=" in rest:
        return safe_url
    return f"{scheme}://{quote(user, safe='*')}@{rest}"


def is_safe_url_option(name: str, value: str) -> bool:
    return name in _TYPES_BY_OPTION and (not value or _TYPES_BY_OPTION[name].accepts(value))
