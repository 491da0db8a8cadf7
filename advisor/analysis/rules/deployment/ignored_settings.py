"""Rules about settings that n8n ignores with little or no warning."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from advisor.analysis.deployment.rule_context import RuleContext, rule
from advisor.analysis.install import POSTGRES_HOST, QUEUE_SETTINGS, REDIS_HOST
from advisor.analysis.rules.deployment.setting_typos import FLAG, suggest_setting
from advisor.analysis.rules.deployment.webhooks import RESPONSE_OFFLOAD
from advisor.models.deployment import Process, Setting
from advisor.models.safe_names import MISSING_EQUALS
from advisor.models.safe_values import MASK, describe_mismatch
from advisor.models.settings import (
    LOG_PATH,
    NEWEST,
    OFFLOAD,
    get_default,
    get_kind,
    is_added_later,
    is_removed,
    is_supported,
    load_specs,
    parse_value,
)

_N8N_PREFIXES = ("N8N_", "QUEUE_", "EXECUTIONS_", "DB_POSTGRESDB_")
# Variables that n8n reads by prefix, and those that Kubernetes and the images set.
_NOT_SETTINGS = re.compile(r"N8N_ENV_FEAT_|N8N_RUNNERS_LAUNCHER_|N8N_\w*SERVICE_(HOST|PORT)")
_REMOVAL_IMPACTS = {
    "QUEUE_WORKER_MAX_STALLED_COUNT": "a stalled job now fails and is not run again",
    "N8N_BASIC_AUTH_ACTIVE": "it protects nothing",
    "N8N_CONFIG_FILES": "the settings in those files may not apply",
    "DB_MYSQLDB_HOST": "MySQL and MariaDB are no longer supported",
}
_SAFE_TO_REMOVE = re.compile(
    r"N8N_(RUNNERS_ENABLED|NATIVE_PYTHON_RUNNER|AVAILABLE_BINARY_DATA_MODES|BASIC_AUTH_\w+"
    r"|(PERSISTED_)?BINARY_DATA_TTL|SKIP_WEBHOOK_\w+|EXPRESSION_\w+|COMMUNITY_PACKAGES_\w+"
    r"|ONBOARDING_\w+|USER_MANAGEMENT_DISABLED)|EXECUTIONS_DATA_PRUNE_TIMEOUT|DB_(MYSQLDB|SQLITE)_\w+"
)
_ADDRESSES = (REDIS_HOST, POSTGRES_HOST, QUEUE_SETTINGS[0])
_RENAMED = {
    "QUEUE_WORKER_TIMEOUT": "N8N_GRACEFUL_SHUTDOWN_TIMEOUT",
    "N8N_BINARY_DATA_STORAGE_PATH": "N8N_STORAGE_PATH",
    "WEBHOOK_URL": "N8N_WEBHOOK_URL",
}


def _iter_settings(context: RuleContext, known: bool) -> Iterator[tuple[Process, str, Setting]]:
    for process in context.install.processes:
        for name, setting in process.settings.items():
            if (name in load_specs()) == known:
                yield process, name, setting


@rule(
    "unknown-setting",
    "warning",
    "n8n reads no variable or flag of this name. A likely slip is a warning that suggests the "
    "right name.",
)
def _find_unknown_settings(context: RuleContext) -> None:
    for worker in context.install.workers:
        if flag := worker.misspelt_flag:
            message = f"n8n ignores `{flag}`, so the default applies. Did you mean {FLAG}?"
            context.add_finding(worker, "command", message, f"Rename it to {FLAG}.")
    for process, name, setting in _iter_settings(context, known=False):
        if _NOT_SETTINGS.match(name) or name.endswith(MISSING_EQUALS):
            continue
        intended = suggest_setting(name.removesuffix(MASK))
        if intended == FLAG and process.role == "worker":
            requested, slots = setting.text, process.concurrency
            is_mismatch = bool(requested and slots is not None and int(requested) != slots)
            impact = f", so it runs {slots} jobs at a time, not {requested}" if is_mismatch else ""
            message = f"n8n does not read {name}: a worker's slots come from {FLAG}{impact}."
            fix = f"Remove it, and start the worker with {FLAG}={requested or 'N'}."
            harmless = process.concurrency_flag is not None and not is_mismatch
        elif intended and intended != FLAG and intended not in process.settings:
            message = f"n8n does not read {name}, so the default applies. Did you mean {intended}?"
            fix, harmless = f"Rename it to {intended}.", bool(process.unread)
        elif name.startswith(_N8N_PREFIXES):
            message = f"n8n does not read {name}."
            fix, harmless = "Remove it, unless a workflow or a script uses it.", True
        else:
            continue
        harmless = harmless or process.is_newer_than_known
        context.add_finding(process, setting.origin, message, fix, "note" if harmless else None)


@rule(
    "setting-not-in-version",
    "warning",
    "This version of n8n no longer reads the variable, or does not read it yet.",
)
def _find_unsupported_settings(context: RuleContext) -> None:
    for process, name, setting in _iter_settings(context, known=True):
        version = f"n8n {process.version}" if process.version else "Today's n8n"
        if is_added_later(name, process.release) and name != RESPONSE_OFFLOAD:
            older = next((old for old, new in _RENAMED.items() if new == name), None)
            fix = f"Rename it to {older}." if older else "Upgrade n8n, or remove it."
            message = f"{version} does not read {name} yet, so it has no effect."
            is_covered = older in process.settings
            context.add_finding(process, name, message, fix, "note" if is_covered else None)
        elif is_removed(name, process.release):
            impact = _REMOVAL_IMPACTS.get(name) if setting.text not in ("", "false", "0") else None
            message = f"{version} no longer reads {name}{f': {impact}' if impact else ''}."
            is_safe = name in _REMOVAL_IMPACTS or _SAFE_TO_REMOVE.fullmatch(name)
            serious = (process.version or process.floats) and (impact or not is_safe)
            context.add_finding(process, name, message, "Remove it.", None if serious else "note")


def _suggest_value(name: str, text: str, process: Process) -> str:
    kind, normalized = get_kind(name, process.release), text.strip().strip("\"'").lower()
    if kind in ("boolean", "true|false"):
        return "false" if normalized in ("false", "no", "off", "n", "disabled") else "true"
    if kind in ("number", "quantity"):
        digits = re.match(r"-?\d+", normalized.replace(",", "").replace("_", ""))
        return digits[0] if digits else str(get_default(name, process.release))
    choices = kind.split("|")
    return next(iter(get_close_matches(normalized, choices, 1)), " or ".join(filter(None, choices)))


@rule(
    "invalid-value",
    "error",
    "n8n cannot parse the value and uses the default, as with `yes`, `30s`, literal quotes or "
    "`DB_TYPE=postgres`; or the entry lacks its `=`; or the value stops it from starting.",
)
def _find_invalid_values(context: RuleContext) -> None:
    for process, name, setting in _iter_settings(context, known=False):
        if name.endswith(MISSING_EQUALS):
            name = name.removesuffix(MISSING_EQUALS)
            message = f"Other text follows {name} in this entry's name, so it does not set {name}."
            fix = f"Put `=` between {name} and its value, or `: ` in a mapping."
            if context.platform == "kubernetes":
                fix = f"Leave only {name} in `name`, and move the rest to `value`."
            context.add_finding(process, setting.origin, message, fix)
    for process, name, setting in _iter_settings(context, known=True):
        text = setting.text
        if setting.mismatch == "malformed" and name in _ADDRESSES:
            message = (
                f"{name} {describe_mismatch(name, setting.mismatch)}, so it cannot connect. The "
                "value is withheld, since it may hold a password."
            )
            fix = "Leave only the address in it: the user and password have settings of their own."
            context.add_finding(process, setting.origin, message, fix)
        if not text or not is_supported(name, process.release):
            continue
        if name == "EXECUTIONS_PROCESS" and text == "own":
            message = "EXECUTIONS_PROCESS is `own`, with which n8n refuses to start."
            context.add_finding(process, setting.origin, message, "Remove it.")
        elif name == LOG_PATH and not (text.startswith("/") and text.endswith(".log")):
            message = f"{name} must be absolute and end in .log, or n8n refuses to start."
            context.add_finding(process, setting.origin, message, f"{name}=/tmp/n8nEventLog.log")
        elif name in (REDIS_HOST, POSTGRES_HOST) and re.fullmatch(r"\w+://.*|[\w.-]+:\d+", text):
            message = f"{name} takes a bare host name, with no scheme or port: it cannot connect."
            host = re.split("[:/]", text.rpartition("://")[2])[0]
            context.add_finding(process, setting.origin, message, f"{name}={host}")
        elif parse_value(name, text, process.release) is None:
            if name == OFFLOAD and text.lower() in ("false", "0"):
                continue
            default = str(process.get_value(name)).lower()
            message = f"n8n does not accept `{text}` for {name}, and uses `{default}` instead."
            fix = f"{name}={_suggest_value(name, text, process)}"
            fatal = name in ("DB_TYPE", "EXECUTIONS_MODE")
            context.add_finding(process, setting.origin, message, fix, None if fatal else "warning")


@rule("deprecated", "note", "The setting still works, but a later n8n will drop it.")
def _find_deprecated_settings(context: RuleContext) -> None:
    for process, name, setting in _iter_settings(context, known=True):
        new = _RENAMED.get(name)
        if name == "WEBHOOK_URL" and (process.release or NEWEST) < (2, 34):
            continue
        if new and is_supported(new, process.release):
            message = f"{name} still works, but is deprecated."
            context.add_finding(process, setting.origin, message, f"Rename it to {new}.")
        elif name == "EXECUTIONS_PROCESS" and setting.text != "own":
            context.add_finding(process, name, f"{name} no longer does anything.", "Remove it.")
    for main in context.install.mains if context.install.workers else ():
        if is_supported(OFFLOAD, main.release) and main.get_value(OFFLOAD) == "false":
            message = "Manual executions still run on main, which is deprecated in queue mode."
            context.add_finding(main, OFFLOAD, message, f"{OFFLOAD}=true")
