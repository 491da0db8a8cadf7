"""n8n's own export and import, run with main's image, volumes and settings."""

import posixpath
import shlex
from pathlib import PurePath

from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.commands.compose_platform import ComposePlatform
from advisor.analysis.commands.endpoints import find_postgres
from advisor.analysis.commands.kubernetes_platform import KubernetesPlatform, get_workload
from advisor.analysis.engine.missing_value import MissingValueError, NotApplicableError
from advisor.analysis.install import get_user_directory, resolve_shared_path
from advisor.models.deployment import Process, is_under
from advisor.models.generated_names import EXPORT_DIRECTORY, OVERLAYS, QUEUE_OVERLAY

_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


def get_export_directory(builder: CommandBuilder) -> str:
    """The quoted directory, which must outlive the container that writes it."""
    main = builder.get_main()
    if builder.deployment.platform == "host":
        return '"$HOME/n8n-export"'
    directory = posixpath.join(get_user_directory(main), EXPORT_DIRECTORY)
    claims = [mount.target for mount in main.mounts if mount.source.startswith("claim ")]
    is_claimed = any(is_under(directory, target) for target in claims)
    if not (resolve_shared_path(main, directory) or is_claimed):
        raise MissingValueError(
            f"a volume for {get_user_directory(main)} of {main.name}: a new container would "
            "not see its SQLite file. Copy that folder out, and mount the copy"
        )
    return shlex.quote(directory)


def build_n8n_command(builder: CommandBuilder, database_type: str = "") -> str:
    """n8n's command line while main is stopped, forced onto `database_type` if that is given."""
    platform, main = builder.platform, builder.get_main()
    setting = [f"DB_TYPE={database_type}"] if database_type else []
    if isinstance(platform, ComposePlatform):
        platform.require_creatable([main])
        excluded = OVERLAYS if database_type == "sqlite" else (QUEUE_OVERLAY,)
        options = ["--rm", "--no-deps", "-T", *(["-e", *setting] if setting else [])]
        # A custom entrypoint may ignore its arguments, and start the server.
        args = ["run", *options, "--entrypoint", "n8n", main.name]
        return platform.build(*args, files=_list_files(builder, excluded))
    if builder.deployment.is_live:
        raise MissingValueError(f"the `docker run` command of {main.name}, to repeat its settings")
    return platform.execute(main, *(["env", *setting] if setting else []), "n8n")


def stop_n8n(builder: CommandBuilder) -> str:
    """On Kubernetes the pod stays, without n8n, since only it has the volume and the settings."""
    platform = builder.platform
    if not isinstance(platform, KubernetesPlatform):
        return platform.control("stop", "main")
    get_export_directory(builder)  # Without a volume, the new pod would have no SQLite file.
    platform.get_manifest_args()  # Only an apply restores main's command and probes.
    main = builder.get_main()
    platform.execute(main)  # Raises if the export could not run in its pod.
    return f"{platform.stop([main])} && {_start_idle_pod(platform, main)}"


def create_postgres(builder: CommandBuilder) -> str:
    """Pulls the image before the downtime. The container starts only for the import."""
    return _build_for_postgres(builder, "up", "--no-start", "--no-deps", "--no-recreate")


def prepare_import(builder: CommandBuilder) -> str:
    platform = builder.platform
    if isinstance(platform, KubernetesPlatform):
        _require_postgres_settings(builder)
        # The apply restores main's command, so no pod may exist until it is replaced again.
        main = builder.get_main()
        apply = platform.apply_stopped([platform.stop([main])])
        return f"{apply} && {_start_idle_pod(platform, main)}"
    return _build_for_postgres(builder, "up", "-d", "--no-deps", "--no-recreate", "--wait")


def import_entities(builder: CommandBuilder) -> str:
    """The import empties its target, so it runs only on a database that holds no workflow."""
    _require_postgres_settings(builder)
    table = builder.get_table("workflow_entity")
    guard = (
        f"DO $do$ BEGIN IF EXISTS (SELECT FROM {table}) THEN "
        "RAISE $$this database holds workflows, so nothing is imported$$; END IF; "
        "EXCEPTION WHEN undefined_table OR invalid_schema_name THEN END $do$"
    )
    return (
        f"{builder.postgres_client.build('psql', '-q', '-c', guard)} && "
        f"{build_n8n_command(builder, 'postgresdb')} import:entities "
        f"--inputDir={get_export_directory(builder)} --truncateTables"
    )


def start_on_postgres(builder: CommandBuilder) -> str:
    """Still in regular mode: the queue overlay is left out."""
    _require_postgres_settings(builder)
    platform, main = builder.platform, builder.get_main()
    if isinstance(platform, KubernetesPlatform):
        # An apply does not reset a field that the manifests have never set.
        reset = [platform.stop([main]), platform.patch_container(main, {"command": None})]
        return f"{platform.apply_stopped(reset)} && {platform.scale(main, 1)}"
    if not isinstance(platform, ComposePlatform):
        raise MissingValueError(f"how {main.name} is started with its new settings")
    platform.require_creatable([main])
    files = _list_files(builder, (QUEUE_OVERLAY,))
    return platform.build("up", "-d", "--no-deps", main.name, files=files)


def _list_files(builder: CommandBuilder, excluded: tuple[str, ...]) -> list[str]:
    first, *others = builder.deployment.files
    return [first, *(file for file in others if PurePath(file).name not in excluded)]


def _require_postgres_settings(builder: CommandBuilder) -> None:
    main = builder.get_main()
    if main.get_value("DB_TYPE") != "postgresdb":
        raise MissingValueError(f"Postgres in the settings of {main.name}: write them first")
    if PurePath(main.locate_setting("DB_TYPE").file).name == QUEUE_OVERLAY:
        raise MissingValueError(
            f"database settings outside {QUEUE_OVERLAY}: run `n8n-advisor write` with --to again"
        )


def _build_for_postgres(builder: CommandBuilder, *args: str) -> str:
    _require_postgres_settings(builder)
    platform = builder.platform
    if not isinstance(platform, ComposePlatform):
        raise MissingValueError("a Compose project")
    endpoint = find_postgres(builder.deployment.desired)
    if not (server := endpoint and endpoint.server):
        raise NotApplicableError("n8n's Postgres is not part of the project")
    platform.require_creatable([server])
    return platform.build(*args, server.name, files=_list_files(builder, (QUEUE_OVERLAY,)))


def _start_idle_pod(platform: KubernetesPlatform, main: Process) -> str:
    # As PID 1, a bare `sleep` would ignore SIGTERM for the whole grace period.
    command = ["sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]
    idle = {"command": command, "args": None, **dict.fromkeys(_PROBES)}
    rollout = platform.build("rollout", "status", "--timeout=10m", get_workload(main))
    return " && ".join([platform.patch_container(main, idle), platform.scale(main, 1), rollout])
