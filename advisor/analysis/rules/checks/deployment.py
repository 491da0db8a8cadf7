"""Named checks that the deployment's files or containers decide, built on the deployment rules."""

from collections.abc import Callable
from dataclasses import replace

from advisor.analysis.deployment import runner
from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.checks import check
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.inconclusive import require_value
from advisor.analysis.install import ENCRYPTION_KEY
from advisor.analysis.rules.deployment.webhooks import RESPONSE_OFFLOAD
from advisor.common.formatting import format_count
from advisor.models.deployment import BINARY_MODE, Deployment, Origin

type _Conclusion = Callable[[Deployment], CheckResult]
type _Decorator = Callable[[_Conclusion], _Conclusion]

_NO_WORKER = CheckResult("unknown", "the deployment shows no worker yet")
_SHOW_WORKERS = "Give the workers' variables too, as --from worker.env. It can be a copy of main's."


def _drop_stopped(deployment: Deployment) -> Deployment:
    """The rules skip a stopped container, so nothing may be concluded about it."""
    running = tuple(process for process in deployment.processes if not process.is_stopped)
    is_complete = len(running) == len(deployment.processes)
    return deployment if is_complete else replace(deployment, processes=running)


def _lint_running(deployment: Deployment) -> runner.DeploymentResult:
    return runner.run_deployment_rules(_drop_stopped(deployment))


def _evaluate_rules(
    context: Context, rules: tuple[str, ...], conclude: _Conclusion, strict: bool
) -> CheckResult:
    deployment = _drop_stopped(require_value(context.deployment))
    if not deployment.processes:
        return CheckResult("unknown", "no container of n8n is running")
    lint = context.cache.get(_lint_running, require_value(context.deployment))
    rule_ids = rules or runner.get_deployment_rules()
    findings = [finding for finding in lint.findings if finding.rule in rule_ids]
    findings = [finding for finding in findings if strict or finding.severity != "note"]
    unwaived = [finding for finding in findings if not finding.waived]
    reasons = [error.reason for error in lint.inconclusive if error.rule in rule_ids]
    if reasons and not unwaived:
        return CheckResult("unknown", reasons[0], tuple(dict.fromkeys(reasons))[1:])
    if not findings:
        result = conclude(deployment)
        by_files = result is _NO_WORKER and deployment.platform == "host"
        return replace(result, fix=_SHOW_WORKERS) if by_files else result
    first = (unwaived or findings)[0]
    evidence = tuple(
        f"{Origin(finding.file, finding.line)}  {finding.subject}: "
        + (f"{finding.rule} is waived: {finding.waived}" if finding.waived else finding.rule)
        for finding in findings[:8]
    )
    # A warning fails a check that names its rule, but not the check over all rules.
    fails = unwaived and (rules or first.severity == "error")
    summary = f"{first.subject}: {first.message}"
    return CheckResult("fail" if fails else "warn", summary, evidence, first.fix)


def _check_rules(name: str, title: str, *rules: str, strict: bool = False) -> _Decorator:
    """The decorated function runs when `rules` report nothing. `strict` counts notes too."""
    assert set(rules) <= runner.get_deployment_rules().keys()

    def register_check(conclude: _Conclusion) -> _Conclusion:
        check(name, title)(lambda context: _evaluate_rules(context, rules, conclude, strict))
        return conclude

    return register_check


def _conclude_shared(deployment: Deployment, description: str) -> CheckResult:
    if not deployment.workers:
        return _NO_WORKER
    if not deployment.mains:
        return CheckResult("unknown", "the deployment shows no main to compare with")
    names = ", ".join(process.name for process in deployment.processes[:6])
    return CheckResult("pass", f"{names}: {description}")


@_check_rules("same-key", "Every process has main's encryption key", "key-missing", "key-differs")
def _check_same_key(deployment: Deployment) -> CheckResult:
    return _conclude_shared(deployment, "one key (compared, not shown)")


def _conclude_key_pinned(deployment: Deployment) -> CheckResult:
    if not deployment.mains:
        return CheckResult("unknown", "the deployment shows no main")
    return CheckResult("pass", f"set at {deployment.mains[0].locate_setting(ENCRYPTION_KEY)}")


@check("key-pinned", "The encryption key is set, not made up")
def check_key_pinned(context: Context) -> CheckResult:
    """In regular mode the env file is enough: the queue overlay passes it to every process."""
    desired = require_value(context.deployment).desired
    unset = [main for main in desired.mains if main.get_value(ENCRYPTION_KEY) == ""]
    if unset and ENCRYPTION_KEY in desired.env_file_secrets and not desired.workers:
        summary = f"set in {desired.env_file}, for `write` to give to every process"
        return CheckResult("pass", summary)
    return _evaluate_rules(context, ("key-not-pinned",), _conclude_key_pinned, strict=True)


@_check_rules(
    "same-version-pinned",
    "Every process is pinned to one version",
    *("version-differs", "floating-tag", "runner-version"),
    strict=True,
)
def _check_same_version(deployment: Deployment) -> CheckResult:
    processes = deployment.processes
    if len(pins := {process.version or process.image for process in processes}) == 1 and all(pins):
        return CheckResult("pass", f"pinned to {pins.pop()}")
    unknown = next((process for process in processes if not process.version), processes[0])
    return CheckResult("unknown", f"the deployment does not show one version for {unknown.name}")


@_check_rules(
    "same-redis",
    "Every process uses main's queue",
    *("redis-differs", "main-not-queue", "redis-password-differs", "two-installs-one-queue"),
    *("server-on-loopback", "server-not-there"),
)
def _check_same_redis(deployment: Deployment) -> CheckResult:
    return _conclude_shared(deployment, "one Redis host, db and prefix")


@_check_rules("same-database", "Every process uses main's database", "database-differs", "sqlite")
def _check_same_database(deployment: Deployment) -> CheckResult:
    return _conclude_shared(deployment, "one Postgres database and schema")


@_check_rules(
    "worker-health-on",
    "Workers serve their health endpoints",
    *("worker-health-off", "health-endpoint", "health-port-clash"),
)
def _check_worker_health(deployment: Deployment) -> CheckResult:
    passed = CheckResult("pass", "QUEUE_HEALTH_CHECK_ACTIVE is on for every worker")
    return passed if deployment.workers else _NO_WORKER


@_check_rules("stop-grace", "A stop waits for n8n's shutdown timeout", "short-stop-grace")
def _check_stop_grace(deployment: Deployment) -> CheckResult:
    processes = deployment.workers or deployment.processes
    if any(process.stop_grace_s is None for process in processes):
        return CheckResult("unknown", "a .env file does not show how long its supervisor waits")
    periods = [(process.stop_grace_s or 0) - (process.stop_delay_s or 0) for process in processes]
    return CheckResult("pass", f"a stop waits {min(periods):g} s or more")


@_check_rules("event-logs-apart", "Each process has its own event log", "event-log-shared")
def _check_event_logs(deployment: Deployment) -> CheckResult:
    prefix = "N8N_EVENTBUS_LOGWRITER_LOG"
    names = ("N8N_USER_FOLDER", f"{prefix}FULLPATH", f"{prefix}BASENAME")
    workers = deployment.workers
    if deployment.platform == "host":
        paths = {tuple(worker.get_value(name) for name in names) for worker in workers}
        if len(paths) < sum(worker.replicas or 2 for worker in workers):
            return CheckResult("unknown", "the .env files do not show whether workers share a disk")
    return CheckResult("pass", "no two workers write one file") if workers else _NO_WORKER


@_check_rules(
    "one-concurrency-source",
    "A worker's concurrency is set in one place",
    *("concurrency-overridden", "concurrency-zero"),
    strict=True,
)
def _check_concurrency_source(deployment: Deployment) -> CheckResult:
    passed = CheckResult("pass", "no worker has both the flag and N8N_CONCURRENCY_PRODUCTION_LIMIT")
    return passed if deployment.workers else _NO_WORKER


@_check_rules(
    "binary-mode-shared",
    "Every process can read the others' binary data",
    *("binary-mode-differs", "binary-not-shared"),
)
def _check_binary_mode(deployment: Deployment) -> CheckResult:
    mode = require_value(deployment.processes[0].get_value(BINARY_MODE))
    return _conclude_shared(deployment, f"mode `{mode}`")


@check("response-offload", "Large responses can be offloaded")
def check_response_offload(context: Context) -> CheckResult:
    def conclude_offload(deployment: Deployment) -> CheckResult:
        if not deployment.workers:
            return _NO_WORKER
        for finding in context.cache.get(_lint_running, require_value(context.deployment)).findings:
            if finding.rule == "redis-drops-responses":
                return CheckResult("warn", finding.message, fix=finding.fix)
        if all(require_value(worker.get_value(RESPONSE_OFFLOAD)) for worker in deployment.workers):
            return CheckResult("pass", "offload is on for every worker, with a store behind it")
        summary = "offload is off, so every response passes through Redis"
        fix = f"On n8n 2.34 or later, set {RESPONSE_OFFLOAD}=true on every worker."
        return CheckResult("warn", summary, fix=fix)

    return _evaluate_rules(context, ("response-offload",), conclude_offload, strict=False)


@_check_rules(
    "webhook-url-set",
    "Every process knows the public URL",
    *("webhook-url-unset", "webhook-url-differs"),
    strict=True,
)
def _check_webhook_url(deployment: Deployment) -> CheckResult:
    origin = deployment.processes[0].locate_setting("N8N_WEBHOOK_URL", "WEBHOOK_URL", "N8N_HOST")
    return CheckResult("pass", f"set at {origin}, and the same on every process")


@_check_rules("webhook-routing", "Production webhooks go to the processors", "webhook-routing")
def _check_routing(deployment: Deployment) -> CheckResult:
    processors = {process.name for process in deployment.webhooks}
    if not processors:
        return CheckResult("unknown", "the deployment shows no webhook processor")
    if not (routes := [route for route in deployment.routes if route.service in processors]):
        return CheckResult("unknown", "the deployment does not show the load balancer's routes")
    return CheckResult("pass", f"routed to {routes[0].service} at {routes[0].origin}")


@_check_rules(
    "multi-main-configured",
    "Every main has multi-main on",
    *("several-mains", "main-not-queue", "version-differs", "sqlite"),
)
def _check_multi_main(deployment: Deployment) -> CheckResult:
    name = "N8N_MULTI_MAIN_SETUP_ENABLED"
    if not deployment.mains:
        return CheckResult("unknown", "the deployment shows no main")
    for main in deployment.mains:
        is_enabled = require_value(main.get_value(name))
        if not is_enabled or require_value(main.get_value("EXECUTIONS_MODE")) != "queue":
            fix = f"Set EXECUTIONS_MODE=queue and {name}=true on every main."
            return CheckResult("fail", f"multi-main is off on {main.name}", fix=fix)
    return CheckResult("pass", f"{name} is on for every main")


@_check_rules("deployment-sound", "The deployment has no known fault")
def _check_all_rules(deployment: Deployment) -> CheckResult:
    rule_count = len(runner.get_deployment_rules())
    services = format_count(len(deployment.processes), "n8n service")
    return CheckResult("pass", f"no error or warning from {rule_count} rules on {services}")
