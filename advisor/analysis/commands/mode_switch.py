"""Switches between regular mode and queue mode. Neither direction changes the database."""

import shlex
from dataclasses import replace
from pathlib import PurePath

from advisor.analysis.commands import compose
from advisor.analysis.commands.backups import get_archive_name, get_backup_path
from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.commands.compose_platform import ComposePlatform
from advisor.analysis.commands.kubernetes_platform import KubernetesPlatform
from advisor.analysis.engine.missing_value import (
    MissingValueError,
    NotApplicableError,
    require_command,
)
from advisor.analysis.install import ENCRYPTION_KEY, count_replicas
from advisor.models.deployment import Process
from advisor.models.generated_names import QUEUE_OVERLAY, REDIS_PASSWORD


def save_key(builder: CommandBuilder) -> str:
    """Copies the key from main's settings file to the env file or a Secret, without output."""
    platform, main = builder.platform, builder.get_main()
    setting = main.settings.get(ENCRYPTION_KEY)
    if setting and setting.text != "" and not setting.unresolved:
        raise NotApplicableError(f"{ENCRYPTION_KEY} is set")
    read = platform.execute(main, *compose.READ_KEY)
    if isinstance(platform, KubernetesPlatform):
        source = f"--from-file={ENCRYPTION_KEY}=/dev/stdin"
        create = platform.build("create", "secret", "generic", "n8n-encryption-key", source)
        return f'(v=$({read}) && printf %s "$v" | {create})'
    if builder.deployment.desired.is_live:
        raise MissingValueError("the file that holds main's variables: give --from")
    if isinstance(platform, ComposePlatform):
        return compose.build_key_command(builder.deployment, main.name)
    return compose.build_key_append(read, builder.deployment.env_file)


def add_secret(builder: CommandBuilder, name: str) -> str:
    desired = builder.deployment.desired
    if not desired.is_compose_files:
        raise MissingValueError("the project's Compose files: give --from")
    return compose.build_secret_command(name, desired.env_file)


def add_redis_password(builder: CommandBuilder) -> str:
    endpoint = builder.redis_client.endpoint
    is_generated = REDIS_PASSWORD in builder.deployment.desired.env_file_secrets
    if endpoint and (is_generated or not _is_in_overlay(endpoint.client, "QUEUE_BULL_REDIS_HOST")):
        raise NotApplicableError("n8n's settings name a Redis")
    return add_secret(builder, REDIS_PASSWORD)


def write_redis(builder: CommandBuilder) -> str:
    if builder.redis_client.endpoint:
        raise NotApplicableError("n8n's settings name a Redis")
    return "n8n-advisor write --only redis"


def start_redis(builder: CommandBuilder) -> str:
    endpoint = builder.redis_client.endpoint
    if endpoint is None:
        raise MissingValueError("a Redis service: write it first")
    if endpoint.server is None:
        raise NotApplicableError("n8n's Redis is not part of the deployment")
    return builder.platform.start_server(endpoint.server)


def switch_main(builder: CommandBuilder) -> str:
    platform = builder.platform
    mains = platform.get_processes("main")
    if mains[0].get_value("EXECUTIONS_MODE") == "regular":
        raise MissingValueError(
            f"EXECUTIONS_MODE=queue for {mains[0].name}: put the new configuration in place first"
        )
    if isinstance(platform, KubernetesPlatform):
        # The version is unchanged, so no migration runs, and workers may start with main.
        apply = platform.build("apply", *platform.get_manifest_args())
        # A rolling update would run two mains, and a changed ConfigMap would restart none.
        stop = platform.stop(mains)
        # A rollback's `set env` would outlive the apply, and override a ConfigMap.
        unset = platform.set_env(mains, "EXECUTIONS_MODE-")
        start = platform.control("start", "main")
        return " && ".join([f"{apply} --dry-run=client", stop, unset, apply, start])
    commands, endpoint = [platform.control("restart", "main")], builder.redis_client.endpoint
    if isinstance(platform, ComposePlatform) and (server := endpoint and endpoint.server):
        # The overlay may add or change Redis, and main exits after 10 s without it.
        platform.require_creatable([server])
        commands.insert(0, platform.build("up", "-d", "--no-deps", "--wait", server.name))
    return " && ".join(commands)


def start_planned_workers(builder: CommandBuilder) -> str:
    if plan := builder.context.plan:
        return require_command(builder.scale_workers(plan.workers, recreate=True))
    return start_same_workers(builder)


def start_same_workers(builder: CommandBuilder) -> str:
    """Starts the number of workers that the deployment has, or last had."""
    deployment = builder.deployment
    if deployment.platform == "host" and deployment.processes:
        return require_command(builder.scale_workers(max(1, count_replicas(deployment.workers))))
    return builder.platform.control("start", "worker")


def restore_regular_mode(builder: CommandBuilder) -> str:
    platform, desired = builder.platform, builder.deployment.desired
    mains = platform.get_processes("main")
    if isinstance(platform, KubernetesPlatform):
        return platform.set_env(mains, "EXECUTIONS_MODE=regular")
    if desired.is_live:
        raise MissingValueError("the deployment's files: give --from")
    commands = []
    if (desired.base_mode or mains[0].get_value("EXECUTIONS_MODE")) != "regular":
        commands.append(f"tar -xPf {get_backup_path(builder, get_archive_name(mains[0]))}")
    if overlay := _find_removable_overlay(builder):
        commands.append(shlex.join(["mv", overlay, f"{overlay}.off"]))
    if not commands:
        raise NotApplicableError("the files say regular mode")
    return " && ".join(commands)


def start_regular_main(builder: CommandBuilder) -> str:
    """The same command before and after the overlay is renamed."""
    platform, deployment = builder.platform, builder.deployment
    if isinstance(platform, KubernetesPlatform):
        return platform.scale(builder.get_main(), 1)
    if not (overlay := _find_removable_overlay(builder)):
        return platform.control("start", "main")
    desired = deployment.desired
    runners = tuple(runner for runner in desired.runners if runner.origin.file != overlay)
    files = tuple(file for file in deployment.files if file != overlay)
    reduced = replace(desired, files=files, runners=runners)
    if deployment.configured:
        reduced = replace(deployment, files=files, configured=reduced)
    return ComposePlatform(reduced).control("start", "main")


def start_upgraded_main(builder: CommandBuilder) -> str:
    platform = builder.platform
    if not isinstance(platform, KubernetesPlatform):
        return platform.control("start", "main")
    return f"{platform.apply_stopped()} && {platform.control('start', 'main')}"


def _is_in_overlay(process: Process, name: str) -> bool:
    setting = process.settings.get(name)
    return setting is not None and PurePath(process.locate_setting(name).file).name == QUEUE_OVERLAY


def _find_removable_overlay(builder: CommandBuilder) -> str | None:
    files = builder.deployment.desired.files if builder.form == "compose" else ()
    overlay = next((file for file in files[1:] if PurePath(file).name == QUEUE_OVERLAY), None)
    main = builder.get_main()
    if overlay and any(_is_in_overlay(main, name) for name in ("DB_TYPE", "DB_POSTGRESDB_HOST")):
        raise MissingValueError(
            f"main's database settings outside {QUEUE_OVERLAY}: without that file, main would "
            "go back to its old database. Run `n8n-advisor write` with --to again, "
            "which moves them out"
        )
    return overlay
