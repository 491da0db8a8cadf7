"""Applies a Dockerfile's base image, variables, entrypoint and command to a container."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

from advisor.models.deployment import Origin
from advisor.sources.deployment.container import Container
from advisor.sources.deployment.shell import split_args
from advisor.sources.deployment.source_text import SourceText
from advisor.sources.deployment.variables import Lookup, interpolate

_INSTRUCTION = re.compile(
    r"^[ \t]*(FROM|ARG|ENV|ENTRYPOINT|CMD)[ \t]+((?:\\\n|.)*)", re.IGNORECASE | re.MULTILINE
)


@dataclass(frozen=True, repr=False)
class _Stage:
    image: SourceText | None = None
    variables: dict[str, SourceText] = field(default_factory=dict)
    entrypoint: list[SourceText] | None = None
    command: list[SourceText] = field(default_factory=list)


def apply_dockerfile(container: Container, content: SourceText, get_build_arg: Lookup) -> None:
    arguments: dict[str, str | None] = {}
    stages: dict[str, _Stage] = {}
    stage, name = _Stage(), ""
    line, position = content.origin.line or 1, 0
    for instruction in _INSTRUCTION.finditer(content):
        line += content.count("\n", position, instruction.start())
        position, origin = instruction.start(), Origin(content.origin.file, line)
        operand = SourceText(instruction[2].replace("\\\n", " ").strip(), origin)
        match instruction[1].upper():
            case "ARG":
                key, equals, default = operand.partition("=")
                value = get_build_arg(key)
                arguments[key] = default.strip("\"'") if value is None and equals else value
            case "FROM":
                tokens = [token for token in operand.split() if not token.startswith("--")] or [""]
                image = interpolate(SourceText(tokens[0], origin), arguments.get)
                stage, name = stages.get(image) or _Stage(image), tokens[-1]
            case "ENV":
                variables = _parse_variables(operand, arguments.get)
                stage = replace(stage, variables=stage.variables | variables)
            case "ENTRYPOINT":
                stage = replace(stage, entrypoint=_parse_command(operand))
            case "CMD":
                stage = replace(stage, command=_parse_command(operand))
        stages[name] = stage
    if stage.image:
        container.image, container.lines["image"] = stage.image, stage.image.origin
    container.variables = stage.variables | container.variables
    if container.entrypoint is None:
        container.entrypoint = stage.entrypoint
        container.command = container.command or stage.command


def _parse_variables(operand: SourceText, lookup: Lookup) -> dict[str, SourceText]:
    tokens: list[str] = [*split_args(operand)]
    if tokens and "=" not in tokens[0]:
        tokens = [f"{tokens[0]}={' '.join(tokens[1:])}"]
    pairs = (token.partition("=") for token in tokens)
    return {name: interpolate(operand.derive(value), lookup) for name, _, value in pairs}


def _parse_command(operand: SourceText) -> list[SourceText]:
    with suppress(ValueError, RecursionError):
        if isinstance(tokens := json.loads(operand), list):
            return [operand.derive(str(token)) for token in tokens]
    return [operand.derive("sh"), operand.derive("-c"), operand]
