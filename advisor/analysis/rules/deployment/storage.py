"""Rules about files that processes must, or must not, share."""

from collections import defaultdict

from advisor.analysis.deployment.rule_context import RuleContext, format_copy_fix, rule
from advisor.analysis.engine.finding import Severity
from advisor.analysis.install import count_replicas, get_user_directory, resolve_shared_path
from advisor.analysis.rules.deployment.consistency import iter_differences
from advisor.models.deployment import BINARY_MODE, Process
from advisor.models.settings import LOG_PATH, get_shared_binary_mode, is_1x, is_supported

_EXECUTION_MODE = "N8N_EXECUTION_DATA_STORAGE_MODE"
_STORES = ("N8N_EXTERNAL_STORAGE_S3_BUCKET_NAME", "N8N_EXTERNAL_STORAGE_AZURE_CONTAINER_NAME")
_LOG_NAME = "N8N_EVENTBUS_LOGWRITER_LOGBASENAME"


@rule(
    "binary-mode-differs",
    "error",
    "A process keeps binary or execution data in another place than main, so files go missing.",
)
def _find_storage_mismatches(context: RuleContext) -> None:
    install, main = context.install, context.main
    if main.role == "main" and main.get_value("EXECUTIONS_MODE") == "regular":
        return
    # 1.x and 2.x have different defaults; `version-differs` reports that.
    peers = [other for other in install.others if is_1x(other.release) == is_1x(main.release)]
    names = [BINARY_MODE, _EXECUTION_MODE]
    if {main.get_value(name) for name in names} & {"s3", "azure"}:
        names += _STORES
    for process, name, actual, expected in iter_differences(context, names, peers):
        impact = "what one saves the other may not find or prune"
        message = f"{name} is `{actual}` but `{expected}` on {main.name}, so {impact}."
        value = get_shared_binary_mode(main.release) if expected == "filesystem" else expected
        fix = f"{format_copy_fix(name, value, main)}  # on every process"
        context.add_finding(process, name, message, fix)


def _locate_storage(context: RuleContext, process: Process) -> str | None:
    for name in ("N8N_BINARY_DATA_STORAGE_PATH", "N8N_STORAGE_PATH"):
        if path := context.get_value(process, name):
            return resolve_shared_path(process, str(path))
    directory = get_user_directory(process)
    names = ("binaryData",) if is_1x(process.release) else ("storage", "binaryData")
    paths = (resolve_shared_path(process, f"{directory}/{name}") for name in names)
    return next(filter(None, paths), None)


@rule(
    "binary-not-shared",
    "error",
    "Binary data goes to a disk that main and the workers do not share, so uploads are not found.",
)
def _find_unshared_storage(context: RuleContext) -> None:
    install, main = context.install, context.main
    if not (install.uses_queue and install.mains) or main.get_value("EXECUTIONS_MODE") == "regular":
        return
    shared_modes = {BINARY_MODE: get_shared_binary_mode(main.release), _EXECUTION_MODE: "database"}
    for name, shared_mode in shared_modes.items():
        if context.get_value(main, name) != "filesystem":
            continue
        fix = f"{name}={shared_mode}"
        if context.platform == "host":
            message = f"{name} is `filesystem`, which works only if every process has that disk."
            context.add_finding(main, name, message, fix, "warning")
            continue
        unshared = install.others
        if location := _locate_storage(context, main):
            unshared = [other for other in unshared if _locate_storage(context, other) != location]
        for process in unshared:
            if not (process.unread or main.unread):
                message = (
                    f"{name} is `filesystem`, and no volume shares that folder with {main.name}: "
                    "a file that one saves, the other cannot find."
                )
                context.add_finding(process, name, message, f"{fix}  # on every process")
        if not unshared:
            message = f"{name} is `filesystem`: every process must keep sharing that one disk."
            context.add_finding(main, name, message, fix, "note")


@rule(
    "secret-not-mounted",
    "error",
    "A `_FILE` variable names a file that the service is not given, so n8n exits at start.",
)
def _find_unmounted_secrets(context: RuleContext) -> None:
    for process in context.install.processes:
        for name in process.absent_files:
            message = f"{name}_FILE names a path where nothing is mounted, so it exits at start."
            fix = "List that secret under this service's `secrets:`, or mount the file."
            context.add_finding(process, name, message, fix)


@rule(
    "event-log-shared",
    "warning",
    "Several processes write one event log, which corrupts it and misleads crash recovery.",
)
def _find_shared_event_logs(context: RuleContext) -> None:
    writers: defaultdict[str, list[Process]] = defaultdict(list)
    for process in context.install.processes:
        if not any(mount.shared for mount in process.mounts):
            continue
        path, name = context.get_value(process, LOG_PATH), context.get_value(process, _LOG_NAME)
        if path is None or name is None:
            continue
        # n8n puts the role into the default name.
        file = str(path or f"{get_user_directory(process)}/{name}-{process.role}.log")
        if location := resolve_shared_path(process, file):
            writers[location].append(process)
    for processes in writers.values():
        count = count_replicas(processes)
        has_worker = any(process.role == "worker" for process in processes)
        severity: Severity = "warning" if has_worker else "note"
        for process in processes if count > 1 else ():
            message = (
                f"{count} processes write the same event log on a shared volume, which corrupts "
                "it; after a crash, one may mark another's executions as crashed."
            )
            if count_replicas([process]) > 1:
                fix = f"Give these replicas no shared volume at {get_user_directory(process)}."
                if is_supported(LOG_PATH, process.release) and process.version:
                    fix = f"{LOG_PATH}=/tmp/n8nEventLog.log  # on no shared volume"
            else:
                fix = f"{_LOG_NAME}=n8nEventLog-{process.name}"
                if process.get_value(LOG_PATH):
                    fix = f"{LOG_PATH}={get_user_directory(process)}/{process.name}.log"
            context.add_finding(process, (LOG_PATH, _LOG_NAME), message, fix, severity)
