"""Builds connection targets from n8n's environment variables."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from advisor.common.errors import InputError
from advisor.common.files import read_text
from advisor.common.formatting import MIB
from advisor.models.addresses import RedisAddress
from advisor.models.safe_values import MASK, is_hostname, is_mistyped_value, is_safe_value
from advisor.models.settings import parse_value
from advisor.sources.connections import PostgresTarget, RedisTarget, SqliteTarget

_MAX_PORT = 65535
_DEFAULT_POSTGRES_USER = "postgres"
_LOGIN_SETTINGS = {"user": "DB_POSTGRESDB_USER", "dbname": "DB_POSTGRESDB_DATABASE"}


class Variables:
    """No error or address quotes a value that does not parse as its setting's type."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values

    def is_set(self, name: str) -> bool:
        return name in self._values or bool(self._values.get(f"{name}_FILE"))

    def get_text(self, name: str) -> str | None:
        """As in n8n, `NAME_FILE` counts only when `NAME` is not set."""
        if name in self._values:
            return str(parse_value(name, self._values[name], None) or "") or None
        if not (path := self._values.get(f"{name}_FILE")):
            return None
        try:
            return read_text(Path(path), MIB).strip() or None
        except InputError as error:
            message = str(error)
            if not (is_safe_value(f"{name}_FILE", path) or Path(path).exists()):
                message = message.replace(str(Path(path)), "the file that it names", 1)
            raise InputError(f"{name}_FILE: cannot read {message}") from None

    def get_text_if_readable(self, name: str) -> str | None:
        """For comparisons: `get_text` raises later if the login needs an unreadable `NAME_FILE`."""
        try:
            return self.get_text(name)
        except InputError:
            return None

    def get_safe_text(self, name: str) -> str | None:
        """For a displayed value: raises `InputError` if it may be a secret."""
        text = self.get_text(name)
        if text and not is_safe_value(name, text):
            problem = f"{name} is not a plain name or path, so it may hold a secret"
            raise InputError(f"{problem}; if it is right, give it in the server's URL")
        return text

    def get_host(self, name: str) -> str | None:
        host = self.get_text(name)
        if host and not is_hostname(host):
            raise InputError(f"{name} is not a host name: give it no scheme, login or port")
        return host

    def get_flag(self, name: str, *, default: bool) -> bool:
        text = self._get_raw_text(name)
        value = parse_value(name, text, None) if text else None
        return value if isinstance(value, bool) else default

    def matches_user(self, name: str, user: str | None) -> bool:
        """Whether a URL's `user` may be the one in the setting `name`."""
        return user is None or self.get_text(name) in (None, user)

    def get_redis_target(self) -> RedisTarget | None:
        """Like a URL's target, it has no login or TLS settings yet."""
        nodes = self._parse_cluster_nodes()
        host = None if nodes else self.get_host("QUEUE_BULL_REDIS_HOST")
        port = self._get_integer("QUEUE_BULL_REDIS_PORT", 1, _MAX_PORT)
        if not (host or port or nodes):
            return None
        host, port = nodes[0] if nodes else (host or "localhost", port or 6379)
        db = self._get_integer("QUEUE_BULL_REDIS_DB", 0, 2**31) or 0
        return RedisTarget(RedisAddress(host=host, port=port, db=db), extra_nodes=nodes[1:])

    def resolve_bare_login(self, target: RedisTarget) -> RedisTarget:
        """Clears a `bare_login` that equals n8n's user or password, so n8n's login is used."""
        names = ("QUEUE_BULL_REDIS_USERNAME", "QUEUE_BULL_REDIS_PASSWORD")
        if target.bare_login and target.bare_login in map(self.get_text_if_readable, names):
            return replace(target, bare_login=None)
        return target

    def complete_redis(self, target: RedisTarget) -> RedisTarget:
        """Fills in the values that the URL omits."""
        user_setting = "QUEUE_BULL_REDIS_USERNAME"
        if target.password is None and self.matches_user(user_setting, target.user):
            target = replace(target, password=self.get_text("QUEUE_BULL_REDIS_PASSWORD"))
            if target.user is None and (user := self.get_text(user_setting)):
                target = target.replace_user(user)
        address = target.address
        update: dict[str, object] = {}
        for part, name in (("prefix", "QUEUE_BULL_PREFIX"), ("key_prefix", "N8N_REDIS_KEY_PREFIX")):
            if part not in address.model_fields_set and (value := self.get_safe_text(name)):
                update[part] = value
        if target.bare_login and target.password:
            update["user"] = MASK
        update["has_password"] = bool(target.password or target.bare_login)
        return replace(target, address=address.model_copy(update=update))

    def get_database_target(self) -> PostgresTarget | SqliteTarget | None:
        """Like a URL's target, a Postgres has no password or TLS settings yet."""
        kind = self.get_text("DB_TYPE")
        if kind == "postgresdb" or (kind is None and self.get_text("DB_POSTGRESDB_HOST")):
            return self._get_postgres_target()
        if not Path(self.get_text("DB_SQLITE_DATABASE") or "").is_absolute():
            return None
        path = Path(self.get_safe_text("DB_SQLITE_DATABASE") or "")
        return SqliteTarget(path, self.get_safe_text("DB_TABLE_PREFIX"))

    def complete_postgres(self, target: PostgresTarget) -> PostgresTarget:
        """Fills in the values that the URL omits."""
        provided = target.parameters
        names, user = dict(_LOGIN_SETTINGS), provided.get("user")
        if "password" not in provided and self.matches_user("DB_POSTGRESDB_USER", user):
            names["password"] = "DB_POSTGRESDB_PASSWORD"
        added, masked = {}, set()
        for keyword, name in names.items():
            if keyword not in provided and (value := self.get_text(name)):
                added[keyword] = value
                if keyword != "password" and not is_safe_value(name, value):
                    masked.add(keyword)
        if "password" in added and "user" not in added | provided and not os.environ.get("PGUSER"):
            # libpq would pair n8n's password with the operating system's user.
            added["user"] = _DEFAULT_POSTGRES_USER
        prefix = target.table_prefix
        return replace(
            target,
            keywords=tuple((added | provided).items()),
            schema=target.schema or self.get_safe_text("DB_POSTGRESDB_SCHEMA"),
            table_prefix=self.get_safe_text("DB_TABLE_PREFIX") if prefix is None else prefix,
            masked_keywords=target.masked_keywords | masked,
        )

    def _get_postgres_target(self) -> PostgresTarget:
        host = self.get_host("DB_POSTGRESDB_HOST") or "localhost"
        port = self._get_integer("DB_POSTGRESDB_PORT", 1, _MAX_PORT) or 5432
        keywords = {"host": host, "port": str(port)}
        # `complete_postgres` adds those that are set, and masks an unsafe value.
        for keyword, default in (("dbname", "n8n"), ("user", _DEFAULT_POSTGRES_USER)):
            if not self.get_text(_LOGIN_SETTINGS[keyword]):
                keywords[keyword] = default
        return PostgresTarget(tuple(keywords.items()))

    def _parse_cluster_nodes(self) -> tuple[tuple[str, int], ...]:
        name, nodes = "QUEUE_BULL_REDIS_CLUSTER_NODES", []
        for node in filter(None, map(str.strip, (self.get_text(name) or "").split(","))):
            host, _, port = node.rpartition(":")
            if not is_hostname(host):
                raise InputError(f"{name} is not a list of host:port")
            nodes.append((host, _parse_integer(name, port, 1, _MAX_PORT)))
        return tuple(nodes)

    def _get_integer(self, name: str, minimum: int, maximum: int) -> int | None:
        text = self._get_raw_text(name).strip()
        return _parse_integer(name, text, minimum, maximum) if text else None

    def _get_raw_text(self, name: str) -> str:
        """n8n strips no quotes from a number or a boolean."""
        return self._values[name] if name in self._values else self.get_text(name) or ""


def _parse_integer(name: str, text: str, minimum: int, maximum: int) -> int:
    if re.fullmatch(r"[0-9]{1,10}", text) and minimum <= int(text) <= maximum:
        return int(text)
    subject = repr(text) if is_mistyped_value(name, text) else "its value"
    raise InputError(f"{name}: {subject} is not a whole number from {minimum} to {maximum}")
