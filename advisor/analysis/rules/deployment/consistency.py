"""Rules about what every process of one install must have in common."""

import re
from collections.abc import Iterator, Sequence

from advisor.analysis.deployment.rule_context import (
    RuleContext,
    WithheldValue,
    format_copy_fix,
    rule,
)
from advisor.analysis.engine.finding import Severity
from advisor.analysis.install import (
    DATABASE_SETTINGS,
    ENCRYPTION_KEY,
    POSTGRES_HOST,
    QUEUE_SETTINGS,
    REDIS_HOST,
    find_server,
    get_user_directory,
    normalize_host,
    resolve_shared_path,
)
from advisor.models.deployment import Process, split_image
from advisor.models.settings import NEWEST_TEXT, SettingValue

_KEY_FIX = f"{ENCRYPTION_KEY}=${{{ENCRYPTION_KEY}}}"
_IP_ADDRESS = re.compile(r"[\d.]+|.*:.*|host\.docker\.internal")


def iter_differences(
    context: RuleContext, names: Sequence[str], processes: Sequence[Process]
) -> Iterator[tuple[Process, str, SettingValue | WithheldValue, SettingValue | WithheldValue]]:
    """Yields each process's first differing setting: process, name, its value and main's."""
    for process in processes:
        for name in names:
            actual = context.get_comparable(process, name)
            expected = context.get_comparable(context.main, name)
            if actual is not None and expected is not None and actual != expected:
                yield process, name, actual, expected
                break


def _locate_settings_file(process: Process) -> str | None:
    return resolve_shared_path(process, f"{get_user_directory(process)}/config")


@rule(
    "key-missing",
    "error",
    "A worker or webhook processor has neither the encryption key nor main's settings file: it "
    "exits, or cannot read any credential.",
)
def _find_missing_keys(context: RuleContext) -> None:
    main, name = context.main, ENCRYPTION_KEY
    fix = f"{_KEY_FIX}  # the key that main already uses, never a new one"
    for process in context.install.processes:
        if process is main and process.role == "main":
            continue
        file = _locate_settings_file(process)
        is_shared = file and process is not main and file == _locate_settings_file(main)
        if context.get_value(process, name) != "" or is_shared:
            continue
        if context.platform == "host":
            impact = "it starts only if its own ~/.n8n/config holds the key"
            context.add_finding(process, name, f"{name} is not set, so {impact}.", fix, "warning")
        else:
            impact = "refuses to start" if process.role == "worker" else "makes up a key of its own"
            message = f"It has neither {name} nor main's settings folder, so it {impact}."
            severity: Severity = "warning" if file and not context.install.mains else "error"
            context.add_finding(process, name, message, fix, severity)


@rule(
    "key-differs",
    "error",
    "A process has another encryption key than main: on 2.x it exits, on 1.x every credential "
    "fails. Keys are compared, never shown.",
)
def _find_key_mismatches(context: RuleContext) -> None:
    install, main, main_file = context.install, context.main, _locate_settings_file(context.main)
    if not install.mains and not context.deployment.partial:
        context.add_inconclusive(main, f"no main is among the files to compare {main.name} with")
    differences = iter_differences(context, [ENCRYPTION_KEY], install.others)
    for process, name, actual, expected in differences:
        if actual and expected:
            message = (
                f"Its {name} is not the one on {main.name} ({main.locate_setting(name)}), so it "
                "exits at start or cannot read any credential."
            )
            context.add_finding(process, name, message, f"Give it {main.name}'s {name}.")
        elif actual and not (main_file and main_file == _locate_settings_file(process)):
            context.add_inconclusive(main, f"{main.name} keeps its key in its settings file")


@rule(
    "key-not-pinned",
    "error",
    "Main has no `N8N_ENCRYPTION_KEY`, so the key is whatever it once made up and saved in its "
    "settings file.",
)
def _find_unpinned_key(context: RuleContext) -> None:
    install, main, name = context.install, context.main, ENCRYPTION_KEY
    if not install.mains or context.get_value(main, name) != "":
        return
    file, path = _locate_settings_file(main), f"{get_user_directory(main)}/config"
    fix = f"{_KEY_FIX}  # copy `encryptionKey` from {path}; never make a new one"
    if file is None and context.platform != "host":
        message = (
            f"{name} is not set and no volume keeps {path}, so each new container makes up a new "
            "key and the saved credentials cannot be read."
        )
        context.add_finding(main, name, message, fix, None if install.uses_queue else "warning")
    elif all(file and _locate_settings_file(process) == file for process in install.others):
        message = f"{name} is not set: the only copy of the key is in {path}."
        context.add_finding(main, name, message, fix, "note")
    else:
        message = (
            f"{name} is not set, so it uses the key in {path}. Nothing shows that the other "
            "processes have the same one."
        )
        context.add_finding(main, name, message, fix, "warning")


@rule(
    "version-differs",
    "error",
    "A process runs another n8n version than main, though they share one schema and job format.",
)
def _find_version_mismatches(context: RuleContext) -> None:
    main = context.main
    main_repository, main_tag = split_image(main.image)
    for process in context.install.others:
        repository, tag = split_image(process.image)
        actual, expected = process.version or tag or "latest", main.version or main_tag or "latest"
        comparable = (process.version or process.floats) and (main.version or main.floats)
        if reason := process.image_unresolved or main.image_unresolved:
            context.add_inconclusive(process, reason)
        elif actual != expected and (comparable or repository == main_repository != ""):
            message = (
                f"It runs version {actual} and {main.name} runs {expected}. They share one "
                "database schema and job format, so jobs fail or stall."
            )
            fix = f"image: {main.image}" if main.image else f"Install n8n {expected} here too."
            is_certain = (process.version and main.version) or not (process.floats or main.floats)
            context.add_finding(process, "image", message, fix, None if is_certain else "warning")


@rule(
    "floating-tag",
    "warning",
    "An image tag such as `latest` moves, so a pull on one machine changes its version alone.",
)
def _find_floating_tags(context: RuleContext) -> None:
    install = context.install
    pinned = next((process.version for process in install.processes if process.version), None)
    for process in (*install.processes, *context.deployment.runners):
        if process.image_unresolved:
            context.add_inconclusive(process, process.image_unresolved)
        elif process.floats:
            message = (
                "The image's tag floats: the next pull can migrate the database, and leave "
                "processes on different versions."
            )
            image = process.format_image(pinned or "VERSION  # as `n8n --version` prints it")
            severity: Severity = "warning" if install.uses_queue else "note"
            context.add_finding(process, "image", message, f"image: {image}", severity)


@rule("newer-version", "note", "The version is newer than any whose settings are known here.")
def _find_newer_version(context: RuleContext) -> None:
    main = context.main
    if main.is_newer_than_known:
        message = f"n8n {main.version} is newer than any known here: it is read as {NEWEST_TEXT}."
        context.add_finding(main, "image", message, "Update n8n-advisor.")


def _compare_endpoints(
    context: RuleContext, names: Sequence[str], processes: Sequence[Process], impact: str
) -> None:
    deployment, main = context.deployment, context.main
    for process in processes:
        remaining = list(names)
        while difference := next(iter_differences(context, remaining, [process]), None):
            _, name, actual, expected = difference
            remaining = remaining[remaining.index(name) + 1 :]
            if name in (REDIS_HOST, POSTGRES_HOST):
                hosts = {normalize_host(deployment, str(host)) for host in (actual, expected)}
                if len(hosts) == 1:
                    continue
                if _can_be_same_server(context, process, name, hosts):
                    remaining = remaining[1:]  # Each address has its own port setting.
                    continue
            default = "" if name in process.settings else ", the default,"
            message = f"{name} is `{actual}`{default} but `{expected}` on {main.name}, so {impact}."
            context.add_finding(process, name, message, format_copy_fix(name, expected, main))
            break


def _can_be_same_server(context: RuleContext, process: Process, name: str, hosts: set[str]) -> bool:
    """Whether `hosts` may be one server: with and without PgBouncer, or by name and by IP."""
    deployment = context.deployment
    servers = [find_server(other, name, deployment.servers) for other in (process, context.main)]
    if all(servers):
        return sum(server in deployment.poolers for server in servers) == 1
    by_address = sum(bool(_IP_ADDRESS.fullmatch(host)) for host in hosts) == 1
    is_remote = "localhost" in hosts and deployment.platform == "host"
    reachable = "localhost" not in hosts and all(server.published for server in servers if server)
    if is_remote or (by_address and reachable):
        context.add_inconclusive(process, f"{' and '.join(sorted(hosts))} may be the same machine")
        return True
    return False


@rule(
    "redis-differs",
    "error",
    "A process has another Redis host, port, db or prefix than main, so they never meet.",
)
def _find_redis_mismatches(context: RuleContext) -> None:
    main, nodes = context.main, QUEUE_SETTINGS[0]
    if context.install.mains and main.get_value("EXECUTIONS_MODE") == "regular":
        return
    is_cluster = main.get_value(nodes) != "" and nodes in main.settings
    queue_settings = (nodes, QUEUE_SETTINGS[-1]) if is_cluster else QUEUE_SETTINGS
    missed = "they miss each other's commands, such as the one to stop an execution"
    for names, impact in (
        (queue_settings, "they use different queues and executions stay Queued"),
        (["N8N_REDIS_KEY_PREFIX"], missed),
        (["QUEUE_BULL_REDIS_TLS"], "one of them cannot connect"),
    ):
        _compare_endpoints(context, names, context.install.others, impact)


@rule(
    "database-differs",
    "error",
    "A process has another Postgres host, database, schema or table prefix than main, so jobs "
    "fail for want of their execution.",
)
def _find_database_mismatches(context: RuleContext) -> None:
    if context.get_value(context.main, "DB_TYPE") == "postgresdb":
        others = context.install.others
        peers = [other for other in others if context.get_value(other, "DB_TYPE") == "postgresdb"]
        impact = "they use different data and jobs fail with `failed to find data for execution`"
        _compare_endpoints(context, DATABASE_SETTINGS, peers, impact)
        compare_passwords(context, "DB_POSTGRESDB", "USER", peers)


def compare_passwords(context: RuleContext, prefix: str, user: str, peers: list[Process]) -> None:
    """Reports `peers` that have main's host and user but a different password."""
    main = context.main
    for name in (f"{prefix}_HOST", f"{prefix}_{user}"):
        peers = [peer for peer in peers if peer.get_value(name) == main.get_value(name)]
    for process, name, *_ in iter_differences(context, [f"{prefix}_PASSWORD"], peers):
        message = f"{name} is not the one on {main.name}, so one of them cannot log in."
        context.add_finding(process, name, message, f"Give it {main.name}'s {name}.")


@rule(
    "timezone-differs",
    "warning",
    "A worker has another `GENERIC_TIMEZONE` than main, so dates in workflows shift.",
)
def _find_timezone_mismatches(context: RuleContext) -> None:
    workers, impact = context.install.workers, "`$now` shifts in production runs"
    for worker, name, actual, expected in iter_differences(context, ["GENERIC_TIMEZONE"], workers):
        message = f"{name} is {actual} here and {expected} on main, so {impact}."
        context.add_finding(worker, name, message, format_copy_fix(name, expected, context.main))
