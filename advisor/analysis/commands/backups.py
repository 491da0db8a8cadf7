"""Backs up the database and the configuration, with mode 0600 and ignored by git."""

import shlex
from pathlib import PurePath

from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.commands.compose_platform import ComposePlatform
from advisor.analysis.commands.kubernetes_platform import KubernetesPlatform, get_workload
from advisor.analysis.engine.missing_value import MissingValueError, NotApplicableError
from advisor.analysis.install import get_user_directory
from advisor.models.deployment import Process
from advisor.models.generated_names import QUEUE_OVERLAY

_TIME = "$(date -u +%Y%m%dT%H%M%SZ)"


def get_backup_path(builder: CommandBuilder, name: str = "") -> str:
    """The quoted backup directory, followed by `name`, which the shell may expand."""
    directory = shlex.quote(str(PurePath(builder.deployment.project_directory, "n8n-backups")))
    return f"{directory}/{name}" if name else directory


def get_archive_name(main: Process) -> str:
    """Includes n8n's version, so that a rollback after an upgrade cannot restore an old tag."""
    return f"regular-mode-{main.version}.tar" if main.version else "regular-mode.tar"


def dump_database(builder: CommandBuilder, name: str = f"n8n-{_TIME}.dump") -> str:
    return _save_output(builder, builder.postgres_client.build("pg_dump", "--format=custom"), name)


def copy_configuration(builder: CommandBuilder) -> str:
    platform, main = builder.platform, builder.get_main()
    if isinstance(platform, KubernetesPlatform):
        command = platform.build("get", get_workload(main), "-o", "yaml")
        # As *.yaml, `--from .` would read the copy as one of the manifests.
        return _save_output(builder, command, f"main-{_TIME}.yaml.bak")
    if (builder.deployment.desired.base_mode or main.get_value("EXECUTIONS_MODE")) == "queue":
        origin = main.locate_setting("EXECUTIONS_MODE")
        raise MissingValueError(f"a configuration in regular mode: {origin} says queue already")
    command = f"tar -cPf - {list_configuration_files(builder)}"
    return _save_output(builder, command, get_archive_name(main))


def list_configuration_files(builder: CommandBuilder) -> str:
    desired = builder.deployment.desired
    files = dict.fromkeys((*desired.files, *desired.read_files))
    if desired.is_live or not files:
        raise MissingValueError("the deployment's files: give --from")
    return shlex.join(file for file in files if PurePath(file).name != QUEUE_OVERLAY)


def copy_user_directory(builder: CommandBuilder) -> str:
    platform, main = builder.platform, builder.get_main()
    if not isinstance(platform, ComposePlatform):
        raise NotApplicableError("only Compose can copy from a stopped container")
    command = platform.build("cp", f"{main.name}:{get_user_directory(main)}", "-")
    return _save_output(builder, command, f"n8n-folder-{_TIME}.tar")


def _save_output(builder: CommandBuilder, command: str, name: str) -> str:
    """A failed `command` creates no backup `name`, and replaces no earlier one."""
    directory, path = get_backup_path(builder), get_backup_path(builder, name)
    return (
        f"(umask 077 && mkdir -p {directory} && echo '*' > {directory}/.gitignore && f={path} && "
        f'{command} > "$f.partial" && mv "$f.partial" "$f" && echo "Backed up to $f")'
    )
