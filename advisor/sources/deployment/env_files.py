"""Processes that are each described by a .env file."""

import re
from collections.abc import Mapping
from pathlib import Path

from advisor.models.deployment import Origin
from advisor.models.settings import load_specs
from advisor.sources.deployment.container import Container, ContainerSet
from advisor.sources.deployment.entrypoint import guess_role
from advisor.sources.deployment.shell import split_args
from advisor.sources.deployment.source_text import SourceText
from advisor.sources.deployment.units import parse_seconds, parse_uint
from advisor.sources.deployment.variables import read_env
from advisor.sources.deployment.waivers import parse_waivers

_PRAGMA = re.compile(r"[ \t]*#[ \t]*n8n-advisor:[ \t]*(command|version|stop-grace|replicas) (.+)")
_N8N_PREFIXES = ("N8N_", "QUEUE_", "EXECUTIONS_", "DB_POSTGRESDB_")
# A Compose project's .env has these too, for interpolation.
_COMPOSE_VARIABLES = ("N8N_VERSION", "N8N_ENCRYPTION_KEY", "N8N_RUNNERS_AUTH_TOKEN")


def read_env_files(contents: Mapping[str, str]) -> ContainerSet:
    source = ContainerSet(kind="env", files=[], containers=[], read_files=set(contents))
    for file, content in contents.items():
        container = _build_container(file, content)
        names = container.variables.keys() & load_specs().keys() - {*_COMPOSE_VARIABLES}
        on_postgres = container.variables.get("DB_TYPE") == "postgresdb"
        if on_postgres or any(name.startswith(_N8N_PREFIXES) for name in names):
            source.files.append(file)
            source.containers.append(container)
            source.waivers += parse_waivers(content, file, [(0, container.name)])
    return source


def _build_container(file: str, content: str) -> Container:
    pragmas = {
        match[1]: SourceText(match[2].strip(), Origin(file, number))
        for number, line in enumerate(content.split("\n"), 1)
        if (match := _PRAGMA.match(line))
    }
    origin, variables = Origin(file, 1), read_env(content, file)
    for name, value in variables.items():
        # A shell would expand the reference, and n8n's .env parser would not.
        if re.search(r"\$[{(]", value):
            variables[name] = SourceText(value, value.origin, f"{name} refers to another variable")
    name = re.sub(r"(?i)^\.?env\.|\.?env$", "", Path(file).name) or "n8n"
    args = split_args(pragmas.get("command", SourceText("", origin)))
    return Container(
        name=name,
        origin=origin,
        version=str(pragmas.get("version") or variables.get("N8N_VERSION") or "") or None,
        entrypoint=[SourceText("n8n", origin)],
        command=[arg for arg in args if arg != "n8n"] or _guess_command(name, origin),
        variables=variables,
        replicas=parse_uint(pragmas.get("replicas", "1")),
        stop_grace_s=parse_seconds(pragmas.get("stop-grace", "")),
        binds={"/": "/"},
        lines={key.removeprefix("stop-"): text.origin for key, text in pragmas.items()},
    )


def _guess_command(name: str, origin: Origin) -> list[SourceText]:
    role = guess_role(name)
    command = [SourceText("start" if role == "main" else role, origin)]
    if role == "worker":
        command.append(SourceText("--concurrency=${}", origin, "no command is given"))
    return command
