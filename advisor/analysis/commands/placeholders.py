"""Resolves each `{{name}}` in a procedure's command."""

import re
import shlex
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

import tomli_w

from advisor.analysis.commands import backups, migration, mode_switch
from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.commands.compose_platform import ComposePlatform
from advisor.analysis.commands.kubernetes_platform import KubernetesPlatform
from advisor.analysis.commands.platform import NO_DEPLOYMENT, ControlVerb
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.missing_value import MissingValueError, require_command
from advisor.analysis.fleet import get_n8n_version
from advisor.models.addresses import Addresses, format_address
from advisor.models.deployment import Role
from advisor.models.generated_names import POSTGRES_PASSWORD, QUEUE_OVERLAY, RUNNERS_TOKEN
from advisor.models.safe_urls import add_user
from advisor.models.safe_values import MASK

type Resolver = Callable[[CommandBuilder], str]

_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}")
_DRILL_DUMP = "drill.dump"
_NO_REDIS = "the address of the Redis for this stack: give --redis"
_LIST_KEYS = {"worker": "workers", "webhook": "webhooks", "from": "from", "env-file": "env_files"}


def fill_template(builder: CommandBuilder, template: str) -> str:
    """Raises `MissingValueError` for the first value that is not known."""
    return _PLACEHOLDER.sub(lambda match: PLACEHOLDERS[match[1]](builder), template).strip()


def find_unknown_placeholders(template: str) -> list[str]:
    return [name for name in _PLACEHOLDER.findall(template) if name not in PLACEHOLDERS]


def _quote_value(get_value: Callable[[CommandBuilder], object], description: str = "") -> Resolver:
    def build(builder: CommandBuilder) -> str:
        if (value := get_value(builder)) is None:
            raise MissingValueError(description)
        return shlex.quote(str(value))

    return build


def _build_control(verb: ControlVerb, role: Role) -> Resolver:
    return lambda builder: builder.platform.control(verb, role)


def _build_exec(role: Role, builder: CommandBuilder) -> str:
    return builder.platform.execute(builder.platform.get_processes(role)[0], stdin=True)


def _get_compose(builder: CommandBuilder) -> ComposePlatform:
    if not isinstance(builder.platform, ComposePlatform):
        raise MissingValueError("a Compose project: give --docker or --from")
    return builder.platform


def _get_kubernetes(builder: CommandBuilder) -> KubernetesPlatform:
    if not isinstance(builder.platform, KubernetesPlatform):
        raise MissingValueError("Kubernetes manifests: give --from")
    return builder.platform


def _build_target(builder: CommandBuilder) -> str:
    """With no arguments, n8n's variables in the environment may name the servers."""
    if not builder.context.target and builder.addresses == Addresses():
        raise MissingValueError("a target: give --docker, --from or the servers' URLs")
    return shlex.join(_list_target_args(builder.context))


def _list_target_args(context: Context) -> list[str]:
    args = list(context.target)
    address = context.snapshot.addresses.redis
    if "--redis" in args and address and address.user:
        index = args.index("--redis") + 1
        args[index] = add_user(args[index], address.user)
    if any(MASK in arg for arg in args):
        raise MissingValueError("a part of the target's URL, which may be a secret")
    return args


def _get_watch_recording(builder: CommandBuilder) -> str:
    """A watch resumes its file, which must not hold an earlier attempt's samples."""
    number = builder.context.attempt_number
    return "after.n8nrec" if number == 1 else f"after-attempt-{number}.n8nrec"


def _get_env_file(builder: CommandBuilder) -> str:
    desired = builder.deployment.desired
    if desired.kind not in ("compose", "env") or not desired.files:
        raise MissingValueError("the file that holds main's variables: give --from")
    return desired.env_file


def _get_config_directory(builder: CommandBuilder) -> PurePath:
    deployment = builder.deployment
    if not deployment.files:
        raise MissingValueError(NO_DEPLOYMENT)
    return PurePath(deployment.kustomization or PurePath(deployment.files[0]).parent)


def _build_scratch_url(builder: CommandBuilder) -> str | None:
    if (address := builder.addresses.postgres) is None:
        return None
    user = quote(builder.postgres_client.get_role(), safe="")
    host = quote(address.host, safe="") if address.host.startswith("/") else address.host
    return f"postgres://{user}@{format_address(host, address.port)}/n8n_scratch"


def _build_production_stack(builder: CommandBuilder) -> str:
    """Production's target, as a table of advisor.toml."""
    args = _list_target_args(builder.context.production or builder.context)
    if "--stack" in args:
        return ""
    table: dict[str, Any] = {}
    while args:
        key = args.pop(0).removeprefix("--")
        if key == "docker":
            table[key] = True
        elif key in _LIST_KEYS:
            table.setdefault(_LIST_KEYS[key], []).append(args.pop(0))
        else:
            table[key] = args.pop(0)
    table.pop("profile", None)
    if not table:
        raise MissingValueError("production's target: give --docker, --from or the servers' URLs")
    return tomli_w.dumps({"stacks": {"production": table}})


def _get_image(builder: CommandBuilder) -> str | None:
    for main in builder.deployment.mains:
        if main.version:
            return main.format_image(main.version) if main.floats else main.image
    version = get_n8n_version(builder.context.snapshot)
    return version and f"n8nio/n8n:{version}"


def _get_redis_setting(builder: CommandBuilder, name: str) -> object:
    """n8n's own setting, which may differ from the address that this tool uses."""
    if endpoint := builder.redis_client.endpoint:
        setting = f"QUEUE_BULL_REDIS_{name.upper()}"
        return endpoint.get_text(setting) if name == "host" else endpoint.get_number(setting)
    return getattr(builder.addresses.redis, name, None)


PLACEHOLDERS: Mapping[str, Resolver] = {
    # Command prefixes
    "compose": lambda builder: _get_compose(builder).build(),
    "kubectl": lambda builder: _get_kubernetes(builder).build(),
    "redis_cli": lambda builder: builder.redis_client.build(),
    "psql": lambda builder: builder.postgres_client.build("psql"),
    "pg_dump": lambda builder: builder.postgres_client.build("pg_dump"),
    "in_main": partial(_build_exec, "main"),
    "in_worker": partial(_build_exec, "worker"),
    "printenv_main": lambda builder: require_command(builder.print_settings("main")),
    "n8n_command": migration.build_n8n_command,
    "n8n_on_sqlite": partial(migration.build_n8n_command, database_type="sqlite"),
    "write_redis": mode_switch.write_redis,
    # Complete commands
    "start_main": _build_control("start", "main"),
    "stop_main": _build_control("stop", "main"),
    "restart_main": _build_control("restart", "main"),
    "start_workers": mode_switch.start_planned_workers,
    "start_same_workers": mode_switch.start_same_workers,
    "stop_workers": _build_control("stop", "worker"),
    "restart_workers": _build_control("restart", "worker"),
    "start_webhooks": _build_control("start", "webhook"),
    "stop_webhooks": _build_control("stop", "webhook"),
    "restart_webhooks": _build_control("restart", "webhook"),
    "main_logs": lambda builder: builder.platform.read_logs("main"),
    "worker_logs": lambda builder: builder.platform.read_logs("worker"),
    "back_up_database": backups.dump_database,
    "dump_for_drill": partial(backups.dump_database, name=_DRILL_DUMP),
    "back_up_configuration": backups.copy_configuration,
    "back_up_user_folder": backups.copy_user_directory,
    "save_key": mode_switch.save_key,
    "add_redis_password": mode_switch.add_redis_password,
    "add_postgres_password": partial(mode_switch.add_secret, name=POSTGRES_PASSWORD),
    "add_runners_token": partial(mode_switch.add_secret, name=RUNNERS_TOKEN),
    "start_redis": mode_switch.start_redis,
    "switch_main": mode_switch.switch_main,
    "restore_regular_mode": mode_switch.restore_regular_mode,
    "start_regular_main": mode_switch.start_regular_main,
    "start_upgraded_main": mode_switch.start_upgraded_main,
    "create_postgres": migration.create_postgres,
    "stop_for_export": migration.stop_n8n,
    "prepare_import": migration.prepare_import,
    "import_entities": migration.import_entities,
    "start_on_postgres": migration.start_on_postgres,
    # Arguments
    "target": _build_target,
    "config_files": backups.list_configuration_files,
    "manifests": lambda builder: shlex.join(_get_kubernetes(builder).get_manifest_args()),
    "export_folder": migration.get_export_directory,
    "watch_recording": _get_watch_recording,
    "drill_dump": partial(backups.get_backup_path, name=_DRILL_DUMP),
    "production_stack": _build_production_stack,
    "env_file": _quote_value(_get_env_file),
    "record": _quote_value(lambda builder: builder.context.record_path, "a record: give --record"),
    "config_folder": _quote_value(_get_config_directory),
    "addition": _quote_value(lambda builder: _get_config_directory(builder) / QUEUE_OVERLAY),
    "scratch_url": _quote_value(
        _build_scratch_url, "an address of n8n's Postgres from here: give --docker or --postgres"
    ),
    "main": _quote_value(lambda builder: builder.get_main().name),
    "worker": _quote_value(lambda builder: builder.platform.get_processes("worker")[0].name),
    "image": _quote_value(_get_image, "production's n8n version: give --docker or --n8n"),
    "n8n_url": _quote_value(lambda builder: builder.addresses.n8n, "main's URL: give --n8n"),
    "sqlite": _quote_value(
        lambda builder: builder.addresses.sqlite, "the SQLite file: give --sqlite"
    ),
    "redis_host": _quote_value(partial(_get_redis_setting, name="host"), _NO_REDIS),
    "redis_port": _quote_value(partial(_get_redis_setting, name="port"), _NO_REDIS),
    "queue": _quote_value(lambda builder: f"{builder.redis_client.get_prefix()}:jobs"),
    "executions": _quote_value(lambda builder: builder.get_table("execution_entity")),
    "execution_data": _quote_value(lambda builder: builder.get_table("execution_data")),
    "workers": _quote_value(
        lambda builder: builder.context.plan and builder.context.plan.workers,
        "an accepted fleet plan",
    ),
    "concurrency": _quote_value(lambda builder: builder.plan.concurrency),
    "pool_size": _quote_value(lambda builder: builder.plan.pool_size),
}
