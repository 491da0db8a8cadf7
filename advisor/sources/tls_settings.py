"""Applies n8n's TLS settings to a target, so that n8n's login is never weaker here than in n8n.

These functions take a target before `Variables` has added n8n's password to it.
"""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from advisor.common.errors import InputError
from advisor.common.files import read_text
from advisor.common.formatting import MIB
from advisor.models.safe_values import is_hostname
from advisor.models.unavailable import Unavailable
from advisor.sources.connections import ClientContext, ExtraCa, PostgresTarget, RedisTarget
from advisor.sources.variables import Variables

_SSLMODE_STRENGTH = {"require": 1, "verify-ca": 2, "verify-full": 3}
_PEM_SETTINGS = {"sslrootcert": "SSL_CA", "sslcert": "SSL_CERT", "sslkey": "SSL_KEY"}


class _SettingNames(NamedTuple):
    """One server's settings, without their common `prefix`."""

    prefix: str
    user: str
    tls_switch: str
    tls_options: tuple[str, ...]


_POSTGRES_OPTIONS = ("SSL_REJECT_UNAUTHORIZED", *_PEM_SETTINGS.values())
_POSTGRES = _SettingNames("DB_POSTGRESDB_", "USER", "SSL_ENABLED", _POSTGRES_OPTIONS)
_REDIS_OPTIONS = ("TLS_SERVERNAME", "TLS_VALIDATE_CERTIFICATE")
_REDIS = _SettingNames("QUEUE_BULL_REDIS_", "USERNAME", "TLS", _REDIS_OPTIONS)


class _Settings:
    """One server's settings. Reading one that is unresolved or unreadable raises `InputError`."""

    def __init__(
        self, names: _SettingNames, variables: Variables, client: ClientContext | None
    ) -> None:
        self._names, self._variables, self._shell = names, variables, Variables(os.environ)
        password_setting = f"{names.prefix}PASSWORD"
        self.password = variables.get_text_if_readable(password_setting)
        self.client = client or _read_shell_context(variables, f"{names.prefix}HOST")
        self._unresolved = dict(self.client.unresolved)
        tls_keys = [names.prefix + name for name in (names.tls_switch, *names.tls_options)]
        is_configured = any(name in self._unresolved or variables.is_set(name) for name in tls_keys)
        # A password from the shell brings the shell's TLS settings, unless the files have any.
        shell_password = None
        if not self.client.has_password:
            shell_password = self._shell.get_text_if_readable(password_setting)
        has_shell_password = shell_password is not None and shell_password == self.password
        incomplete_reason = self.client.incomplete_reason
        may_inherit = client is not None and not is_configured
        self._inherits_shell = may_inherit and bool(has_shell_password or incomplete_reason)
        if incomplete_reason and self.password:
            self._unresolved.setdefault(names.prefix + names.tls_switch, incomplete_reason)

    def is_n8n_login(self, user: str | None, password: str | None) -> bool:
        if password and self.password:
            return password == self.password
        return self._variables.matches_user(self._names.prefix + self._names.user, user)

    def get_text(self, suffix: str) -> str | None:
        name = self._names.prefix + suffix
        return self._select_source(name).get_text(name)

    def get_flag(self, suffix: str, *, default: bool) -> bool:
        name = self._names.prefix + suffix
        return self._select_source(name).get_flag(name, default=default)

    def may_be_set(self, suffix: str) -> bool:
        try:
            return self.get_text(suffix) is not None
        except InputError:
            return True

    def _select_source(self, name: str) -> Variables:
        if self._variables.is_set(name):
            return self._variables
        if self._shell.is_set(name) and (self._inherits_shell or name in self._unresolved):
            return self._shell
        if name in self._unresolved:
            raise InputError(f"{name} is unknown ({self._unresolved[name]}): set it in this shell")
        return self._variables


def _mark_unusable[T: (PostgresTarget, RedisTarget)](target: T, detail: str, blocked: bool) -> T:
    return replace(target, tls_problem=Unavailable("not configured", detail), is_blocked=blocked)


def is_weaker_sslmode(sslmode: str, other: str) -> bool:
    return _SSLMODE_STRENGTH.get(sslmode, 0) < _SSLMODE_STRENGTH.get(other, 0)


def apply_postgres_tls(
    target: PostgresTarget, variables: Variables, client: ClientContext | None
) -> PostgresTarget:
    """`client` is None without a deployment: the shell's settings may then be another server's."""
    settings, keywords = _Settings(_POSTGRES, variables, client), target.parameters
    is_n8n_login = settings.is_n8n_login(keywords.get("user"), keywords.get("password"))
    if not is_n8n_login and client is None:
        return target
    try:
        merged = _merge_postgres_settings(target, settings)
    except InputError as error:
        # An explicit sslmode is obeyed only with a password that is not from n8n's settings.
        if is_n8n_login and "sslmode" in keywords:
            if password := keywords.get("password") or os.environ.get("PGPASSWORD"):
                return replace(target, keywords=tuple((keywords | {"password": password}).items()))
            if settings.password is None:
                return target
        return _mark_unusable(target, str(error), is_n8n_login)
    verifies_own_host = "sslmode" in keywords and not is_n8n_login
    return replace(merged, server_name=None) if verifies_own_host else merged


def _merge_postgres_settings(target: PostgresTarget, settings: _Settings) -> PostgresTarget:
    if (n8n_sslmode := _select_sslmode(settings)) is None:
        return target
    keywords = {"sslmode": n8n_sslmode} | target.parameters
    if is_weaker_sslmode(keywords["sslmode"], n8n_sslmode):
        problem = f"the URL's sslmode is weaker than the {n8n_sslmode} that DB_POSTGRESDB_SSL_*"
        raise InputError(f"{problem} gives n8n: remove it from the URL")
    verifies = keywords["sslmode"] != "require"
    pems = {}
    for keyword, suffix in _PEM_SETTINGS.items():
        is_needed = keyword not in keywords and (verifies or keyword != "sslrootcert")
        if is_needed and (pem := settings.get_text(suffix)):
            pems[keyword] = pem
    if verifies and "sslrootcert" not in pems:
        keywords.setdefault("sslrootcert", "system")
    host, server_name = target.address.host, settings.client.host
    is_single_tcp_host = host != "" and not host.startswith("/") and "," not in host
    if server_name == host or "hostaddr" in keywords or not (verifies and is_single_tcp_host):
        server_name = None
    return replace(
        target,
        keywords=tuple(keywords.items()),
        pems=tuple(pems.items()),
        server_name=server_name,
        extra_ca=settings.client.extra_ca,
    )


def _select_sslmode(settings: _Settings) -> str | None:
    """As in n8n, any of the other settings turns TLS on, whatever SSL_ENABLED says."""
    if not settings.get_flag("SSL_REJECT_UNAUTHORIZED", default=True):
        return "require"
    has_pem = any(map(settings.may_be_set, _PEM_SETTINGS.values()))
    return "verify-full" if has_pem or settings.get_flag("SSL_ENABLED", default=False) else None


def apply_redis_tls(
    target: RedisTarget, variables: Variables, client: ClientContext | None
) -> RedisTarget:
    """`client` is None without a deployment: the shell's settings may then be another server's."""
    settings = _Settings(_REDIS, variables, client)
    is_n8n_login = settings.is_n8n_login(target.user, target.password)
    is_n8n_server = is_n8n_login or client is not None
    if target.address.host.startswith("/") or not (is_n8n_server or target.address.tls):
        return target
    try:
        # Without a server name, n8n verifies each node of a cluster against that node's own host.
        is_cluster = variables.get_text("QUEUE_BULL_REDIS_CLUSTER_NODES")
        n8n_host = settings.client.host if is_n8n_server and not is_cluster else None
        merged = _merge_redis_settings(target, settings, n8n_host)
        is_weaker = merged.verify and not target.verify and settings.get_flag("TLS", default=False)
    except InputError as error:
        return _mark_unusable(target, str(error), is_n8n_login)
    has_own_password = bool(target.password) or settings.password is None
    if is_weaker and is_n8n_server and not (is_n8n_login and has_own_password):
        detail = "n8n verifies Redis: remove ssl_cert_reqs from the URL"
        return _mark_unusable(target, detail, is_n8n_login)
    if is_n8n_login or target.address.tls or not merged.address.tls:
        return replace(merged, verify=merged.verify and target.verify)
    # Redis can have a plain port beside its TLS port, and another user may use that.
    detail = "n8n has QUEUE_BULL_REDIS_TLS=true: give a rediss:// URL"
    return _mark_unusable(target, detail, blocked=False)


def _merge_redis_settings(
    target: RedisTarget, settings: _Settings, n8n_host: str | None
) -> RedisTarget:
    try:
        n8n_uses_tls = settings.get_flag("TLS", default=False)
    except InputError:
        if not target.address.tls:
            raise
        n8n_uses_tls = True
    if not (n8n_uses_tls or target.address.tls):
        return target
    server_name = settings.get_text("TLS_SERVERNAME")
    if server_name and not is_hostname(server_name):
        raise InputError("QUEUE_BULL_REDIS_TLS_SERVERNAME is not a host name")
    if n8n_uses_tls:
        server_name = server_name or n8n_host
    return replace(
        target,
        address=target.address.model_copy(update={"tls": True}),
        is_tls_from_settings=not target.address.tls,
        verify=settings.get_flag("TLS_VALIDATE_CERTIFICATE", default=True),
        server_name=server_name,
        extra_ca=settings.client.extra_ca if n8n_uses_tls else None,
    )


def _read_shell_context(variables: Variables, host_setting: str) -> ClientContext:
    host = extra_ca = None
    with suppress(InputError):
        host = variables.get_host(host_setting)
    if path := os.environ.get("NODE_EXTRA_CA_CERTS"):
        with suppress(InputError):  # Node.js also continues without it.
            extra_ca = ExtraCa(read_text(Path(path), 16 * MIB), path)
    return ClientContext(host=host, extra_ca=extra_ca)
