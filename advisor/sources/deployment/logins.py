"""Finds the user and the password variable for a client inside a server's container."""

import re

from advisor.sources.deployment.container import Container, ContainerSet
from advisor.sources.deployment.servers import ServerKind
from advisor.sources.deployment.source_text import SourceText

_NAME = re.compile(r"[\w.-]{1,253}", re.ASCII)
_PASSWORD_VARIABLE = re.compile(r"[A-Z_]*(PASS|AUTH)[A-Z_]*")
_BACKEND_VARIABLES = ("DB_HOST", "POSTGRESQL_HOST", "DATABASES_HOST")


def get_password(main: Container | None, kind: ServerKind) -> SourceText | None:
    setting = "QUEUE_BULL_REDIS_PASSWORD" if kind == "redis" else "DB_POSTGRESDB_PASSWORD"
    return main.get_variable(setting) if main else None


def find_password_reference(password: SourceText | None, source: ContainerSet) -> str:
    names = password.variables if password else ()
    return next((str(name) for name in names if source.env_values.get(name) == password), "")


def find_password_variable(server: Container, password: SourceText | None) -> str:
    # Two unresolved values are equal when they refer to the same variable or Secret key.
    matches = (name for name, value in server.variables.items() if password and value == password)
    names = [str(name) for name in matches if _PASSWORD_VARIABLE.fullmatch(name)]
    return "REDISCLI_AUTH" if "REDISCLI_AUTH" in names else next(iter(names), "")


def find_superuser(server: Container) -> str:
    if "bitnami" in (server.image or "") or server.unread_reason:
        return ""
    user = server.get_variable("POSTGRES_USER") or "postgres"
    return str(user) if _NAME.fullmatch(user) else ""


def find_backend_host(pooler: Container) -> str:
    hosts = (pooler.variables.get(name, "") for name in _BACKEND_VARIABLES)
    return next((str(host) for host in hosts if _NAME.fullmatch(host)), "")
