"""Rules about webhook URLs, their routes and their responses."""

from collections import defaultdict
from collections.abc import Sequence

from advisor.analysis.deployment.rule_context import RuleContext, WithheldValue, rule
from advisor.analysis.install import get_url_setting
from advisor.analysis.rules.deployment.topology import format_start_command
from advisor.models.deployment import BINARY_MODE, Process, Route
from advisor.models.settings import PRODUCTION_PATHS, URLS, get_shared_binary_mode, is_supported

RESPONSE_OFFLOAD = "N8N_WEBHOOK_RESPONSE_RELAY_OFFLOAD_ENABLED"
_TEST_PATHS = ("N8N_ENDPOINT_WEBHOOK_TEST", "N8N_ENDPOINT_FORM_TEST", "N8N_ENDPOINT_REST")
_MAIN_OFF = "N8N_DISABLE_PRODUCTION_MAIN_PROCESS"


def _get_public_url(context: RuleContext, process: Process) -> str | WithheldValue | None:
    """Empty if n8n falls back to localhost; None if a setting is unavailable."""
    for name in URLS:
        url = context.get_comparable(process, name)
        if url is None or isinstance(url, WithheldValue):
            return url
        if url:
            return f"{str(url).rstrip('/')}/"
    names = ("N8N_PROTOCOL", "N8N_HOST", "N8N_PORT", "N8N_PATH")
    parts = [context.get_value(process, name) for name in names]
    if None in parts:
        return None
    protocol, host, port, path = parts
    address = host if (protocol, port) in (("http", 80), ("https", 443)) else f"{host}:{port}"
    return "" if host in ("localhost", "0.0.0.0") else f"{protocol}://{address}{path}"


@rule(
    "webhook-url-differs",
    "warning",
    "A worker or webhook processor lacks main's public URL, so resume, approval and form links "
    "point elsewhere.",
)
def _find_url_mismatches(context: RuleContext) -> None:
    install, main = context.install, context.main
    expected = _get_public_url(context, main) if install.others else None
    for process in install.others if expected is not None else ():
        actual, name = _get_public_url(context, process), get_url_setting(main)
        if actual in (None, expected) or (not actual and "//localhost:5678/" in str(expected)):
            continue
        message = (
            f"{name} gives {actual or 'localhost:5678'} here and {expected or 'localhost:5678'} on "
            f"{main.name}. Resume and approval links are built where a workflow runs, so they "
            "point to the wrong place."
        )
        url, owner = (expected, main) if expected else (actual, process)
        fix = f"{name}={url}  # on every process"
        if isinstance(url, WithheldValue):
            fix = f"Give every process the {name} of {owner.name}."
        context.add_finding(process, URLS, message, fix)


@rule("webhook-url-unset", "note", "No public URL is set, so n8n gives out links to localhost.")
def _find_missing_url(context: RuleContext) -> None:
    main = context.main
    if _get_public_url(context, main) == "":
        name = get_url_setting(main)
        message = f"{name} is not set, so webhook and resume links point to localhost."
        context.add_finding(main, URLS, message, f"{name}=https://n8n.example.com/")


@rule(
    "response-offload",
    "error",
    "Offloading large webhook responses is on where it cannot work: before n8n 2.34, with binary "
    "data in memory, or on main alone.",
)
def _find_ineffective_offload(context: RuleContext) -> None:
    install = context.install
    requesting = [
        process
        for process in install.processes
        if (setting := process.settings.get(RESPONSE_OFFLOAD))
        and (context.get_value(process, RESPONSE_OFFLOAD) or setting.text in ("true", "1"))
    ]
    for process in install.processes if requesting and install.uses_queue else ():
        if not is_supported(RESPONSE_OFFLOAD, process.release):
            impact = "a caller can get a reference to the stored body in place of the body"
            if process.role == "worker":
                impact = "it is ignored, and large responses still pass through Redis"
            message = f"{RESPONSE_OFFLOAD} needs n8n 2.34. On {process.version}, {impact}."
            fix = "Upgrade every process to 2.34 or later, main first."
            context.add_finding(process, RESPONSE_OFFLOAD, message, fix)
        elif process.role == "worker" and context.get_value(process, RESPONSE_OFFLOAD) is False:
            message = f"Workers do the offloading, and {RESPONSE_OFFLOAD} is off on this one."
            fix = f"{RESPONSE_OFFLOAD}=true"
            context.add_finding(process, RESPONSE_OFFLOAD, message, fix, "warning")
        elif process.role == "worker" and context.get_value(process, BINARY_MODE) == "default":
            message = (
                f"{RESPONSE_OFFLOAD} is on, but {BINARY_MODE} is `default` (memory): there is "
                "nowhere to put a large response, so it still fails."
            )
            fix = f"{BINARY_MODE}={get_shared_binary_mode(process.release)}"
            context.add_finding(process, BINARY_MODE, message, fix)


def _match_routes(routes: Sequence[Route], path: str) -> list[list[Route]]:
    """For each host, the routes with the longest prefix of `path`."""
    by_host: defaultdict[str, list[Route]] = defaultdict(list)
    for route in routes:
        prefix = f"{route.prefix.rstrip('/')}/" if route.whole_segments else route.prefix
        if path.startswith(prefix):
            by_host[route.host].append(route)
    return [
        [route for route in rules if len(route.prefix) == max(len(other.prefix) for other in rules)]
        for rules in by_host.values()
    ]


@rule(
    "webhook-routing",
    "error",
    "Production webhooks do not reach a process that serves them, or the editor's test URLs do "
    "not reach main.",
)
def _find_wrong_routes(context: RuleContext) -> None:
    install, main = context.install, context.main
    if not install.mains or not install.uses_queue:
        return
    is_main_disabled = context.get_value(main, _MAIN_OFF)
    is_intended = any(process.meant_as == "webhook" for process in install.processes)
    if is_main_disabled and not (install.webhooks or is_intended or context.deployment.partial):
        message = f"{_MAIN_OFF} is on and there is no webhook processor: every webhook gets 404."
        fix = f"{_MAIN_OFF}=false\nor add a service with {format_start_command(context, 'webhook')}"
        context.add_finding(main, _MAIN_OFF, message, fix)
    by_name = {process.name: process for process in install.processes}
    routes = [route for route in context.deployment.routes if route.service in by_name]
    for name in (*PRODUCTION_PATHS, *_TEST_PATHS) if routes else ():
        prefix = context.get_value(main, name) if is_supported(name, main.release) else None
        if prefix is None:
            continue
        path, production = f"/{prefix}/", name in PRODUCTION_PATHS
        expected = install.webhooks[0] if production and install.webhooks else main
        misrouted = [
            [route for route in rules if by_name[route.service].role != expected.role]
            for rules in _match_routes(routes, path)
        ]
        # With several hosts, callers may use one whose routes are correct.
        if not misrouted or not all(misrouted):
            continue
        route, actual = misrouted[0][0], by_name[misrouted[0][0].service]
        problem, fix = f"{path}* is routed to {actual.name}", f"Route {path}* to {expected.name}."
        if actual.role != "main" or is_main_disabled:
            reason = f" ({_MAIN_OFF})" * (actual.role == "main")
            message = f"{problem}, which does not serve it{reason}: 404."
            is_core = name in (PRODUCTION_PATHS[0], *_TEST_PATHS)
            context.add_finding(actual, route.origin, message, fix, None if is_core else "warning")
        elif name == PRODUCTION_PATHS[0]:
            message = f"{problem}, so the webhook processors spare it nothing."
            context.add_finding(expected, route.origin, message, fix, "warning")
