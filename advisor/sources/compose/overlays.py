"""The Compose overlays that `write` adds to the user's project directory."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from advisor.common.errors import InputError
from advisor.models.generated_names import OVERLAYS, QUEUE_OVERLAY
from advisor.sources.compose.reader import read_compose
from advisor.sources.deployment.container import ContainerSet
from advisor.sources.deployment.entrypoint import detect_processes
from advisor.sources.deployment.source_text import read_if_exists, resolve_sibling


def append_overlays(files: Sequence[str]) -> list[str]:
    """`files`, then each overlay that names the first of them."""
    overlays = []
    for name in OVERLAYS:
        path = resolve_sibling(files[0], name)
        content = read_if_exists(path)
        if path != files[0] and content and (path in files or Path(files[0]).name in content):
            overlays.append(path)
    return [*(file for file in files if file not in overlays), *overlays]


def read_base_mode(source: ContainerSet, pending: Mapping[str, str] | None = None) -> str:
    """Main's EXECUTIONS_MODE without the queue overlay; empty if there is no such overlay."""
    files = [file for file in source.files if Path(file).name != QUEUE_OVERLAY]
    if not source.is_compose_files or len(files) in (0, len(source.files)):
        return ""
    try:
        base = read_compose(files, pending or {}, source.options)
    except InputError:
        return "unknown"
    for container, launch in detect_processes(base.containers).items():
        if launch.role == "main":
            mode = container.get_variable("EXECUTIONS_MODE")
            if container.unread_reason or (mode and mode.unresolved):
                return "unknown"
            return "queue" if mode and mode.strip("\"'") == "queue" else "regular"
    return "unknown"
