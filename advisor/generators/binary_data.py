"""The binary data mode of queue mode, and workers' access to the files from before it."""

import posixpath
import shlex
from collections.abc import Sequence

from advisor.analysis.install import get_user_directory, resolve_shared_path
from advisor.generators.overlay import Overlay
from advisor.models.deployment import BINARY_MODE, Process, is_under
from advisor.models.settings import get_default, get_shared_binary_mode, is_1x, is_supported

_EXECUTION_DATA_MODE = "N8N_EXECUTION_DATA_STORAGE_MODE"
_STORAGE_PATH, _LEGACY_STORAGE_PATH = "N8N_STORAGE_PATH", "N8N_BINARY_DATA_STORAGE_PATH"
_CUSTOM_NODES = "N8N_CUSTOM_EXTENSIONS"
_MOUNT_PREFIX = "/mnt/main"
_OFFICIAL_ENTRYPOINT = ("tini", "--", "/docker-entrypoint.sh")


def configure_storage_modes(overlay: Overlay) -> dict[str, str]:
    """Returns the variables for every process."""
    main, settings = overlay.base.main, {}
    if _uses_filesystem(overlay, BINARY_MODE):
        mode = settings[BINARY_MODE] = get_shared_binary_mode(overlay.release)
        text = f"{BINARY_MODE} changes from `filesystem` to `{mode}`: new files go to Postgres"
        if mode == "database":
            limit = main.get_value("N8N_BINARY_DATA_DATABASE_MAX_FILE_SIZE")
            text += f", and one above {limit} MiB fails" if isinstance(limit, int) else ""
        overlay.add_change("binary-data-mode", f"{text}. Main still reads them after a rollback.")
    if _uses_filesystem(overlay, _EXECUTION_DATA_MODE):
        settings[_EXECUTION_DATA_MODE] = "database"
        text = f"{_EXECUTION_DATA_MODE} changes from `filesystem` to `database`."
        overlay.add_change("execution-data-mode", text)
    return settings


def share_stored_files(overlay: Overlay, names: Sequence[str]) -> None:
    """Mounts main's storage outside the user folder of each service in `names`."""
    main = overlay.base.main
    if not any(_uses_filesystem(overlay, name) for name in (BINARY_MODE, _EXECUTION_DATA_MODE)):
        return
    path_settings = [name for name in (_STORAGE_PATH, _LEGACY_STORAGE_PATH) if main.get_value(name)]
    directories = _list_directories(overlay, path_settings)
    volumes = _find_volumes(overlay, directories)
    if not volumes:
        location = " or ".join(directories) or "a storage path that the files do not resolve"
        overlay.add_change(
            "binary-files",
            f"Workers cannot read binary files from before the switch: {main.name} keeps them in "
            f"{location}, on no named volume or bind mount. Mount one there, copy the files into "
            "it, and run write again.",
        )
        return
    if not path_settings:
        is_current = is_supported(_STORAGE_PATH, overlay.release)
        path_settings = [_STORAGE_PATH if is_current else _LEGACY_STORAGE_PATH]
    # A worker's user folder lacks main's custom nodes, which `volumes` may include.
    nodes_directory = f"{get_user_directory(main)}/custom"
    shares_nodes = any(volume in volumes for volume in _find_volumes(overlay, [nodes_directory]))
    existing = {process.name: process for process in overlay.base.deployment.processes}
    for name in names:
        if name in existing and _has_same_storage(existing[name], main, directories):
            continue
        service = overlay.services[name]
        service["volumes"] = [*service.get("volumes", ()), *volumes]
        path = _MOUNT_PREFIX + directories[-1]
        overlay.add_environment(name, dict.fromkeys(path_settings, path))
        if name not in existing and shares_nodes and _CUSTOM_NODES not in main.settings:
            overlay.add_environment(name, {_CUSTOM_NODES: _MOUNT_PREFIX + nodes_directory})
        if len(directories) > 1:
            inherited = overlay.base.services[name if name in existing else main.name].entrypoint
            entrypoint = service.get("entrypoint") or inherited or _OFFICIAL_ENTRYPOINT
            service["entrypoint"] = _wrap_entrypoint(entrypoint, path_settings[0], directories[0])
    overlay.add_change(
        "binary-files",
        f"Workers and webhook processors read binary files from before the switch from "
        f"{main.name}'s volume. Its settings file and event log stay its own.",
    )


def _uses_filesystem(overlay: Overlay, name: str) -> bool:
    main, release = overlay.base.main, overlay.release
    if name == BINARY_MODE and name not in main.settings and is_1x(release):
        # `main.get_value` treats a floating tag as the newest release.
        return get_default(name, release) == "filesystem"
    return main.get_value(name) == "filesystem"


def _list_directories(overlay: Overlay, path_settings: list[str]) -> list[str]:
    """Main's possible storage directories, in n8n's order of preference."""
    main, release = overlay.base.main, overlay.release
    if path_settings:
        path = main.get_value(path_settings[0])
        if not isinstance(path, str):
            return []
        # /home/node is the image's working directory.
        return [posixpath.normpath(posixpath.join("/home/node", path))]
    names = ["binaryData", "storage"]
    if not is_supported(_STORAGE_PATH, release):
        names = ["binaryData"]
    elif release and release >= (3, 0, 0):
        names = ["storage"]
    return [f"{get_user_directory(main)}/{name}" for name in names]


def _find_volumes(overlay: Overlay, directories: list[str]) -> list[str]:
    main = overlay.base.main
    sources = overlay.base.services[main.name].volumes
    volumes = []
    for directory in directories:
        targets = [mount.target for mount in main.mounts if is_under(directory, mount.target)]
        target = max(targets, key=len, default="")
        if target in sources:
            volumes.append(f"{sources[target]}:{_MOUNT_PREFIX}{target}")
    return list(dict.fromkeys(volumes))


def _has_same_storage(process: Process, main: Process, directories: list[str]) -> bool:
    return get_user_directory(process) == get_user_directory(main) and all(
        resolve_shared_path(process, directory) == resolve_shared_path(main, directory)
        for directory in directories
    )


def _wrap_entrypoint(entrypoint: Sequence[str], setting: str, directory: str) -> list[str]:
    """n8n prefers `binaryData` if it exists, which can be tested only inside the container."""
    path = shlex.quote(_MOUNT_PREFIX + directory)
    condition = f"if [ -d {path} ]; then export {setting}={path}; fi"
    return ["/bin/sh", "-c", f'{condition}\nexec {shlex.join(entrypoint)} "$$@"\n', "sh"]
