"""Rules about external task runners. Each worker has a broker of its own, and needs a runner."""

from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from advisor.analysis.deployment.rule_context import RuleContext, rule
from advisor.analysis.engine.finding import Severity
from advisor.analysis.install import LOOPBACK, count_replicas, is_reachable_at
from advisor.models.deployment import N8nService, Process
from advisor.models.settings import BROKER_PORT, BROKER_URI, OFFLOAD, is_1x

_MODE = "N8N_RUNNERS_MODE"
_TOKEN = "N8N_RUNNERS_AUTH_TOKEN"
_ADDRESS = "N8N_RUNNERS_BROKER_LISTEN_ADDRESS"


class _BrokerLink(NamedTuple):
    runner: N8nService
    host: str
    port: int | None
    target: Process | None


def has_broker(context: RuleContext, process: Process) -> bool:
    if is_1x(process.release) and not context.get_value(process, "N8N_RUNNERS_ENABLED"):
        return False
    if process.role == "main" and process.get_value("EXECUTIONS_MODE") != "regular":
        return context.get_value(process, OFFLOAD) == "false"
    return process.role != "webhook"


def _needs_runner(context: RuleContext, process: Process) -> bool:
    return context.get_value(process, _MODE) == "external" and has_broker(context, process)


def _iter_links(context: RuleContext) -> Iterator[_BrokerLink]:
    processes = context.install.all_processes
    by_host = {host.lower(): process for process in processes for host in process.hosts}
    for runner in context.deployment.runners:
        if runner.replicas == 0 or (uri := context.get_value(runner, BROKER_URI)) is None:
            continue
        try:
            parts = urlsplit(str(uri) if "//" in str(uri) else f"//{uri}")
            host, port = parts.hostname or "", parts.port
        except ValueError:
            host, port = "", None
        local = (process for process in processes if is_reachable_at(process, host, runner))
        target = next(local, None) if host in LOOPBACK else by_host.get(host)
        yield _BrokerLink(runner, host, port, target)


def _iter_install_links(context: RuleContext) -> Iterator[tuple[_BrokerLink, Process]]:
    install_ids = set(map(id, context.install.processes))
    for link in _iter_links(context):
        if link.target and id(link.target) in install_ids:
            yield link, link.target


def _list_unserved(context: RuleContext) -> list[Process]:
    """Processes that need a runner and have none. Empty if any runner's URI is unavailable."""
    links = list(_iter_links(context))
    if len(links) < sum(runner.replicas != 0 for runner in context.deployment.runners):
        return []
    served = {id(link.target) for link in links}
    unlinked = [process for process in context.install.processes if id(process) not in served]
    return [process for process in unlinked if _needs_runner(context, process)]


def _format_uri(context: RuleContext, process: Process) -> str:
    host = "127.0.0.1" if context.platform == "kubernetes" else process.name
    return f"{BROKER_URI}=http://{host}:{context.get_value(process, BROKER_PORT) or 5679}"


@rule(
    "runner-wrong-broker",
    "error",
    "A task runner dials main, itself, or a port or address where its worker's broker does not "
    "listen: Code nodes time out.",
)
def _find_wrong_brokers(context: RuleContext) -> None:
    unserved = _list_unserved(context)
    if context.install.uses_queue:
        unserved = [process for process in unserved if process.role == "worker"]
    impact = f"Code nodes on {unserved[0].name} time out" if unserved else ""
    for runner, host, _, target in _iter_links(context):
        if target is None and unserved and (host in LOOPBACK or "." not in host):
            message = f"{BROKER_URI} names `{host}`, where no n8n runs, so {impact}."
            context.add_finding(runner, BROKER_URI, message, _format_uri(context, unserved[0]))
    connected: set[int] = set()
    for (runner, host, port, _), target in _iter_install_links(context):
        is_duplicate = id(target) in connected
        connected.add(id(target))
        prefix = f"{BROKER_URI} names {target.name}"
        idle = not has_broker(context, target) and target.role != "worker"
        is_misdirected = idle or is_duplicate or "worker" in runner.name
        if unserved and target.role != "worker" and is_misdirected:
            message = f"{prefix}, not a worker, so {impact}."
            context.add_finding(runner, BROKER_URI, message, _format_uri(context, unserved[0]))
        elif idle and not target.unread:
            message = f"{prefix}, which runs no Code nodes and so no broker."
            context.add_finding(runner, BROKER_URI, message, "Remove this runner.", "note")
        elif context.get_value(target, _MODE) == "internal":
            message = f"{_MODE} is not `external`, so {runner.name} is never used."
            context.add_finding(target, _MODE, message, f"{_MODE}=external", "warning")
        elif context.get_value(target, BROKER_PORT) not in (port, None):
            problem = f"{BROKER_URI} does not have the broker's port"
            message = f"{problem}, so Code nodes on {target.name} time out."
            context.add_finding(runner, BROKER_URI, message, _format_uri(context, target))
        elif host not in LOOPBACK and context.get_value(target, _ADDRESS) in LOOPBACK:
            message = f"{_ADDRESS} is loopback, so {runner.name} cannot reach its broker."
            context.add_finding(target, _ADDRESS, message, f"{_ADDRESS}=0.0.0.0")


@rule(
    "runner-missing",
    "error",
    "A process expects an external task runner and none dials it, or replicas share one: Code "
    "nodes time out.",
)
def _find_missing_runners(context: RuleContext) -> None:
    links = list(_iter_links(context))
    unknown_hosts = {link.host for link in links if link.target is None} - {*LOOPBACK, "0.0.0.0"}
    is_partial = context.deployment.partial or any("." in host for host in unknown_hosts)
    for process in () if is_partial else _list_unserved(context):
        message = f"{_MODE} is `external` and no runner dials its broker, so Code nodes time out"
        if process.role == "main" and context.install.uses_queue:
            message += " in manual runs."
            context.add_finding(process, _MODE, message, f"{OFFLOAD}=true", "warning")
        else:
            fix = f"Add a runner for it, with\n{_format_uri(context, process)}"
            context.add_finding(process, _MODE, f"{message}.", fix, None if links else "warning")
    for link, target in _iter_install_links(context):
        replicas = count_replicas([target])
        if link.host in LOOPBACK or replicas <= 1 or not _needs_runner(context, target):
            continue
        if link.host not in target.containers:
            runner_count = count_replicas(other.runner for other in links if other.target is target)
            message = (
                f"Its {replicas} replicas share one name in {BROKER_URI}, and a runner connects to "
                "just one of them: Code nodes time out on any that is left out."
            )
            fix = "Give each worker a runner of its own: a sidecar, or one service for each pair."
            severity: Severity = "error" if runner_count < replicas else "warning"
            context.add_finding(target, "replicas", message, fix, severity)


@rule(
    "runner-token",
    "error",
    "The token between a broker and its external runner is missing or differs: n8n exits, or "
    "refuses the runner.",
)
def _find_token_mismatches(context: RuleContext) -> None:
    fix = f"{_TOKEN}=${{RUNNERS_TOKEN}}  # one value on both sides"
    for process in context.install.processes:
        if _needs_runner(context, process) and context.get_value(process, _TOKEN) == "":
            message = f"Runners are external and {_TOKEN} is not set, so it exits at start."
            context.add_finding(process, (_TOKEN, _MODE), message, fix)
    for (runner, *_), target in _iter_install_links(context):
        actual, expected = context.get_value(runner, _TOKEN), context.get_value(target, _TOKEN)
        if expected and actual not in (None, expected) and _needs_runner(context, target):
            problem = f"is not the one on {target.name}" if actual else "is not set"
            message = f"{_TOKEN} {problem}, so it is refused and Code nodes time out."
            context.add_finding(runner, _TOKEN, message, fix)


@rule("runner-version", "warning", "A task runner's image is not of its n8n's version.")
def _find_version_mismatches(context: RuleContext) -> None:
    for (runner, *_), target in _iter_install_links(context):
        if runner.version and target.version and runner.version != target.version:
            versions = f"It is version {runner.version} and {target.name} is {target.version}"
            message = f"{versions}; n8n requires them to match."
            context.add_finding(runner, "image", message, f"image: n8nio/runners:{target.version}")
