"""Reads command lines as a shell would split them, without running anything."""

import posixpath
import re
import shlex
from contextlib import suppress
from itertools import dropwhile
from typing import Literal

from advisor.models.deployment import HealthProbe
from advisor.sources.deployment.container import Container
from advisor.sources.deployment.source_text import SourceText, find_unresolved, make_unresolved
from advisor.sources.deployment.units import parse_seconds, parse_uint
from advisor.sources.deployment.variables import interpolate

_SHELLS = ("sh", "bash", "ash", "dash", "zsh")
_WRAPPERS = ("tini", "dumb-init", "docker-init", "--", "-s", "-g", "exec", "env", "then", "else")
_INSTANT_COMMANDS = ("echo", "touch", "true", "rm")
_SIGNALS = ("kill", "pkill", "killall")
_MAX_SCRIPT_LENGTH = 64 * 1024
_READ_FILE = re.compile(r"\$\((?:cat +|< *)([^\s()]+)\)")
_LOCAL_URL = re.compile(
    r"(?<![\w.-])(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):([^/\s'\"]+)(/[\w./-]*\$?)?"
)


def split_args(line: SourceText) -> list[SourceText]:
    if len(line) <= _MAX_SCRIPT_LENGTH:
        with suppress(ValueError):
            return [line.derive(arg) for arg in shlex.split(line)]
    return [make_unresolved("command", line.origin, "its command cannot be split into words")]


def get_program(args: list[SourceText]) -> str:
    return posixpath.basename(args[0]) if args else ""


def strip_wrappers(args: list[SourceText]) -> list[SourceText]:
    """Removes a leading init process, `exec` and similar wrappers."""
    return list(dropwhile(lambda arg: posixpath.basename(arg) in _WRAPPERS, args))


def list_commands(args: list[SourceText], container: Container) -> list[list[SourceText]]:
    """The command itself, or the commands of the script that it passes to a shell."""
    args = strip_wrappers(args)
    flag = next((index for index, arg in enumerate(args) if re.fullmatch("-[a-z]*c[a-z]*", arg)), 0)
    if get_program(args) not in _SHELLS or not flag or flag + 1 >= len(args):
        return [args]
    script = args[flag + 1]
    if len(script) > _MAX_SCRIPT_LENGTH:
        return [args]
    source = script.replace("\\\n", "")
    # Encodes each `$(cat PATH)` as a variable reference, which `_expand_arg` resolves.
    source = _READ_FILE.sub(lambda match: f"${{FILE_{match[1].encode().hex()}}}", source)
    lexer = shlex.shlex(re.sub(r"(?m)(^|\s)#.*", "", source), posix=True, punctuation_chars=";&|\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    commands: list[list[SourceText]] = [[]]
    try:
        for arg in lexer:
            if arg and not arg.strip(";&|\n"):
                commands.append([])
            elif arg == "$@":
                commands[-1] += args[flag + 3 :]  # The argument after the script is $0.
            else:
                commands[-1].append(_expand_arg(script.derive(arg), container))
    except ValueError:
        return [args]
    return [strip_wrappers(command) for command in commands if command]


def parse_http_probe(
    args: list[SourceText],
    purpose: Literal["health", "readiness", "liveness", "startup"],
    container: Container,
) -> list[HealthProbe]:
    """The request that a health check's command makes to its own container, if it makes one."""
    if not args:
        return []
    line = SourceText(" ".join(args), args[0].origin, find_unresolved(args))
    if not (match := _LOCAL_URL.search(_expand_arg(line, container))):
        return []
    path = None if "$" in (match[2] or "") + match[1] else match[2] or "/"
    return [HealthProbe(purpose, parse_uint(match[1]), path, line.origin)]


def compute_sleep_time(args: list[SourceText], container: Container) -> float | None:
    """How long a command sleeps before it ends or sends a signal; None if it does anything else."""
    total = 0.0
    for command in list_commands(args, container):
        if (program := get_program(command)) in _SIGNALS:
            break
        if program not in ("sleep", *_INSTANT_COMMANDS):
            return None
        for arg in command[1:] if program == "sleep" else ():
            if (seconds := parse_seconds(arg if arg[-1:].isalpha() else f"{arg}s")) is None:
                return None
            total += seconds
    return total


def _expand_arg(arg: SourceText, container: Container) -> SourceText:
    def lookup(name: str) -> str | None:
        if not re.fullmatch("FILE_([0-9a-f]{2})+", name):
            return container.variables.get(name)
        path = bytes.fromhex(name.removeprefix("FILE_")).decode(errors="replace")
        content = container.read_file(container.variables.get(path.strip('"${}'), path))
        return None if content is None else content.strip()

    expanded = interpolate(arg, lookup)
    if expanded.unresolved or "$(" in expanded or "`" in expanded:
        reason = arg.unresolved or "a shell works out part of its command"
        return SourceText(expanded, arg.origin, reason)
    return expanded
