"""Detects the containers that run n8n, with their version and role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from advisor.models.deployment import Role, split_image
from advisor.models.safe_values import is_misspelling
from advisor.models.settings import Version, parse_version
from advisor.sources.deployment.container import Container, ContainerSet
from advisor.sources.deployment.shell import get_program, list_commands, strip_wrappers
from advisor.sources.deployment.source_text import SourceText

_CORE_VARIABLES = (
    *("EXECUTIONS_MODE", "N8N_ENCRYPTION_KEY", "N8N_ENCRYPTION_KEY_FILE"),
    *("DB_POSTGRESDB_HOST", "QUEUE_BULL_REDIS_HOST"),
)
_ROLES: dict[str, Role] = {"start": "main", "worker": "worker", "webhook": "webhook"}
_ONE_OFF = re.compile(r"[a-z-]+:[a-z:-]+|execute(-batch|Batch)?|audit|--help|--version")
_NAME = re.compile(r"(n8n|main|editor|web|app|ui|workers?|webhooks?|processor|custom|\d+|\W|_)+")
_COMMAND_WORDS = [*_ROLES, "n8n", "concurrency", "tunnel", "sh", "bash", "bin", "usr", "local"]
_MIN_MIRRORED_VERSION: Version = (1, 20, 0)
_BAD_CONCURRENCY = "--concurrency is not given a whole number, so the worker refuses or ignores it."


@dataclass(frozen=True, slots=True)
class ProcessLaunch:
    role: Role
    is_known: bool = True
    error: str = ""
    needs_entrypoint: bool = False
    intended_role: Role | None = None
    concurrency: str | None = None
    typo: str = ""
    """A misspelling of `--concurrency`."""


def get_image_name(container: Container) -> str:
    return split_image(container.image or "")[0].rpartition("/")[2]


def is_official(container: Container) -> bool:
    repository = split_image(container.image or "")[0]
    return bool(re.search(r"(^|/)n8n-?io/(n8n|runners)$", repository))


def get_version(container: Container) -> str | None:
    release = parse_version(container.version or split_image(container.image or "")[1])
    if release is None:
        return None
    # The tag of a custom image may not be an n8n version.
    is_mirror = get_image_name(container) in ("n8n", "runners")
    is_plausible = _MIN_MIRRORED_VERSION <= release < (9, 0, 0)
    trusted = container.version or is_official(container) or (is_mirror and is_plausible)
    return ".".join(map(str, release)) if trusted else None


def guess_role(name: str) -> Role:
    words = re.findall("[a-z]+", name.lower())
    for role in ("webhook", "worker"):
        if any(word.removeprefix("n").removesuffix("s") == role for word in words):
            return _ROLES[role]
    return "main"


def detect_processes(containers: Sequence[Container]) -> dict[Container, ProcessLaunch]:
    """The containers that run a long-lived n8n process, in their original order."""
    images = {container.image for container in containers if _is_n8n(container)} - {None}
    launches = {
        container: launch
        for container in containers
        if _is_n8n(container) or (container.image in images and _has_core_variables(container))
        if (launch := _detect_launch(container))
    }
    has_named_main = any(guess_role(container.name) == "main" for container in launches)
    for container, launch in launches.items():
        role = guess_role(container.name)
        # Without a main beside it, a name such as "n8n-with-workers" describes the stack.
        is_name_reliable = has_named_main or re.search(r"worker[\W_\d]*$", container.name)
        if launch.role == "main" and launch.is_known and role != "main" and is_name_reliable:
            launches[container] = replace(launch, intended_role=role)
    return launches


def list_roles(source: ContainerSet) -> set[Role]:
    launches = detect_processes(source.containers).values()
    return {launch.intended_role or launch.role for launch in launches}


def _has_core_variables(container: Container) -> bool:
    return any(name in container.variables for name in _CORE_VARIABLES)


def _is_n8n(container: Container) -> bool:
    if (image_name := get_image_name(container)) in ("n8n", "runners"):
        return image_name == "n8n"
    if any(get_program(args) == "n8n" for args in list_commands(container.argv, container)):
        return True
    name = re.sub(r"[^a-z0-9_-]", "", image_name.lower()[:60])
    named = "n8n" in container.name and _NAME.fullmatch(container.name[:40])
    opaque = container.image is None or container.image.unresolved or container.is_built
    if not _has_core_variables(container):
        return bool(named and opaque and container.unread_reason)
    return bool(
        get_program(container.argv) in ("worker", "webhook")
        or (named and (opaque or "n8n" in name))
        or ("n8n" in name and _NAME.fullmatch(name[:40]))
    )


def _detect_launch(container: Container) -> ProcessLaunch | None:
    guess = ProcessLaunch(guess_role(container.name), is_known=False)
    if container.entrypoint is None:
        # Before 1.0 the image's entrypoint executed its arguments as a command.
        runs_n8n = get_image_name(container) == "n8n" and (get_version(container) or "1") >= "1"
        if is_official(container) and runs_n8n:
            return _parse_arguments(container.command, container, has_entrypoint=True)
        if get_program(container.command) in _ROLES or (runs_n8n and not container.command):
            known = container.command or guess.role == "main"
            return _parse_arguments(container.command, container) if known else guess
    launches, may_start_n8n = [], False
    for args in list_commands(container.argv, container):
        while args and re.match(r"\w+=|su-exec$|gosu$|node$|npx$", args[0]):
            args = strip_wrappers(args[1:])
        if get_program(args) == "n8n" or (args and args[0] == "/docker-entrypoint.sh"):
            launches.append(_parse_arguments(args[1:], container))
        elif get_program(args) in _ROLES and is_official(container):
            error = (
                f"The entrypoint is replaced, so `{get_program(args)}` is looked for as a program, "
                "and there is none."
            )
            return ProcessLaunch(_ROLES[get_program(args)], error=error, needs_entrypoint=True)
        elif not args or re.search(r"\.m?js$|\.sh$|\$", " ".join(args[:2])):
            may_start_n8n = True
    if persistent := [launch for launch in launches if launch]:
        return persistent[-1] if len({launch.role for launch in persistent}) == 1 else guess
    if launches or not (may_start_n8n or _NAME.fullmatch(container.name[:40])):
        return None
    if re.search(r"import|init|setup|migrat|backup|export|seed", container.name):
        return None
    named = next((_ROLES[arg] for arg in container.command if arg in _ROLES), guess.role)
    return replace(guess, role=named, concurrency=_parse_concurrency(container.command))


def _parse_arguments(
    args: list[SourceText], container: Container, has_entrypoint: bool = False
) -> ProcessLaunch | None:
    if not args:
        return ProcessLaunch("main")
    first, concurrency = args[0], _parse_concurrency(args)
    if first.unresolved:
        return ProcessLaunch(guess_role(container.name), is_known=False)
    if first == "start" and ("worker" in args or concurrency is not None):
        return ProcessLaunch("main", intended_role="worker")
    if first in _ROLES:
        error = _BAD_CONCURRENCY if first == "worker" and concurrency == "invalid" else ""
        typo = _find_misspelt_flag(args) if concurrency is None else ""
        return ProcessLaunch(_ROLES[first], error=error, concurrency=concurrency, typo=typo)
    if _ONE_OFF.fullmatch(first):
        return None
    role = guess_role(" ".join(args))
    if role == "main":
        role = "worker" if concurrency is not None else guess_role(container.name)
    label = first if _is_command_line(first) else "its first word"
    error = f"n8n has no command `{label}`, so the process exits at once."
    if has_entrypoint and get_program(args) in ("n8n", "sh", "bash"):
        label += f" {args[1]}" if args[1:] and args[1] in _ROLES else " …"
        error = (
            f"The image's entrypoint already runs n8n, so this becomes `n8n {label}` "
            "and exits: there is no such command."
        )
    return ProcessLaunch(role, error=error, concurrency=concurrency)


def _is_command_line(text: str) -> bool:
    words = re.findall("[a-z][a-z8]*", text)
    has_known_words = all(is_misspelling(word, _COMMAND_WORDS) for word in words)
    return has_known_words and bool(re.fullmatch(r"[a-z8/ -]{1,40}(=\d{1,4})?", text))


def _parse_concurrency(args: list[SourceText]) -> str | None:
    """The flag's value; "?" when it is unresolved, and "invalid" when it is not an integer."""
    for arg, next_arg in zip(args, [*args[1:], None], strict=False):
        flag, equals, value = arg.partition("=")
        if flag.strip() == "--concurrency" or flag.startswith("--concurrency "):
            text = arg.derive(value) if equals else next_arg
            if arg.unresolved or (text is not None and text.unresolved):
                return "?"
            valid = text and flag == "--concurrency" and re.fullmatch(r"-?[0-9]{1,9}", text)
            return str(text) if valid else "invalid"
    return None


def _find_misspelt_flag(args: list[SourceText]) -> str:
    flags = [arg.partition("=")[0] for arg in args[1:] if not arg.unresolved]
    return next((flag for flag in flags if is_misspelling(flag.lower(), ["--concurrency"])), "")
