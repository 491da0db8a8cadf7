"""Rules about health checks and port conflicts."""

from collections.abc import Iterator

from advisor.analysis.deployment.rule_context import RuleContext, rule
from advisor.analysis.engine.finding import Severity
from advisor.analysis.rules.deployment.runners import has_broker
from advisor.models.deployment import HOST_NETWORK, HealthProbe, Process
from advisor.models.settings import BROKER_PORT

_ACTIVE = "QUEUE_HEALTH_CHECK_ACTIVE"


def _get_port_setting(process: Process) -> str:
    return "QUEUE_HEALTH_CHECK_PORT" if process.role == "worker" else "N8N_PORT"


@rule(
    "worker-health-off",
    "error",
    "A worker serves no health endpoint, so nothing sees it lose Redis or Postgres, and a probe "
    "of it always fails.",
)
def _find_disabled_health(context: RuleContext) -> None:
    for worker in context.install.workers:
        if context.get_value(worker, _ACTIVE) is not False:
            continue
        message, fix = f"{_ACTIVE} is off, so it serves no health endpoint and", f"{_ACTIVE}=true"
        if any(probe.path != "/metrics" for probe in worker.probes):
            message += " its health check always fails."
            context.add_finding(worker, worker.probes[0].origin, message, fix)
        else:
            message += " nothing sees it lose Redis or Postgres."
            context.add_finding(worker, _ACTIVE, message, fix, "warning")


@rule(
    "health-endpoint",
    "error",
    "A health check asks a port or path where the process does not answer, or asks `/healthz`, "
    "which stays green without Redis and Postgres.",
)
def _find_bad_probes(context: RuleContext) -> None:
    for process in context.install.processes:
        if process.role == "worker" and process.get_value(_ACTIVE) is False:
            continue
        for probe in process.probes:
            _check_probe(context, process, probe)


def _check_probe(context: RuleContext, process: Process, probe: HealthProbe) -> None:
    name = _get_port_setting(process)
    port, base = context.get_value(process, name), context.get_value(process, "N8N_ENDPOINT_HEALTH")
    if port is None or base is None or probe.port is None or probe.path is None:
        return
    alive = "/" + str(base).strip("/")
    ready, path = f"{alive}/readiness", probe.path.partition("?")[0].rstrip("/") or "/"
    fix = f"http://127.0.0.1:{port}{alive if probe.purpose == 'liveness' else ready}"
    if probe.port != port:
        if probe.port != process.get_value(BROKER_PORT) and not process.has_neighbours:
            message = f"Its health check asks port {probe.port}, but {name} is {port}: it fails."
            context.add_finding(process, probe.origin, message, fix)
    elif process.role != "worker" or path == "/metrics":
        return  # Main responds on nearly every path.
    elif path not in (alive, ready):
        message = f"Its health check asks {path}; a worker serves only {alive} and {ready}."
        context.add_finding(process, probe.origin, message, fix)
    elif path == alive and probe.purpose in ("readiness", "health"):
        message = f"{alive} stays green when Redis or Postgres is lost; {ready} does not."
        severity: Severity = "warning" if probe.purpose == "readiness" else "note"
        context.add_finding(process, probe.origin, message, fix, severity)


def _iter_listeners(context: RuleContext, process: Process) -> Iterator[tuple[str, float]]:
    if has_broker(context, process) and (port := context.get_number(process, BROKER_PORT)):
        yield BROKER_PORT, port
    flags = (context.get_value(process, name) for name in (_ACTIVE, "N8N_METRICS"))
    has_server = process.role != "worker" or any(flags)
    if has_server and (port := context.get_number(process, _get_port_setting(process))):
        yield _get_port_setting(process), port


@rule(
    "health-port-clash",
    "error",
    "Two listeners want one port: a worker's health server and its task broker, or processes "
    "that share the host's network. The second one exits.",
)
def _find_port_conflicts(context: RuleContext) -> None:
    bound: dict[tuple[object, float], tuple[Process, str]] = {}
    install_ids = set(map(id, context.install.processes))
    # In a cluster, pods on the host's network can be on different hosts.
    one_host = context.platform != "kubernetes"
    for process in sorted(context.install.all_processes, key=lambda other: other.role != "main"):
        on_host = process.network == HOST_NETWORK
        network = process.network if process.network and (one_host or not on_host) else id(process)
        for name, port in _iter_listeners(context, process):
            holder, holder_setting = bound.setdefault((network, port), (process, name))
            if id(process) not in install_ids:
                continue
            if (holder, holder_setting) != (process, name):
                owner = "its own task broker" if holder is process else holder.name
                message = f"{name} is {port:g}, which {owner} already holds, so it exits at start."
                free_port = next(n for n in range(5680, 65536) if (network, n) not in bound)
                context.add_finding(process, (name, holder_setting), message, f"{name}={free_port}")
            elif on_host and one_host and (process.replicas or 1) > 1:
                message = f"On the host's network its replicas all want port {port:g} ({name})."
                fix = f"Take it off the host's network, or use one service for each {name}."
                context.add_finding(process, "replicas", message, fix)
