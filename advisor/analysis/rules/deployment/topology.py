"""Rules about the roles and replica counts of the processes."""

from advisor.analysis.deployment.rule_context import RuleContext, rule
from advisor.analysis.install import POSTGRES_HOST, REDIS_HOST, count_replicas, find_server
from advisor.models.deployment import Process, Role
from advisor.models.settings import DEFAULT_CONCURRENCY

_MULTI_MAIN = "N8N_MULTI_MAIN_SETUP_ENABLED"


def format_start_command(context: RuleContext, role: Role, process: Process | None = None) -> str:
    """The command that starts a process of `role`, in the syntax of `context.platform`."""
    args = [{"main": "start"}.get(role, role)]
    if role == "worker":
        flag = (process and process.concurrency_flag) or ""
        args.append(f"--concurrency={flag if flag.isdecimal() else DEFAULT_CONCURRENCY}")
    if context.platform == "kubernetes":
        return f"command: [n8n]\nargs: [{', '.join(args)}]"
    return " ".join(["n8n" if context.platform == "host" else "command:", *args])


@rule(
    "wrong-command",
    "error",
    "A command that n8n does not have, such as `n8n worker` after the image's own entrypoint: "
    "the process exits at once.",
)
def _find_wrong_commands(context: RuleContext) -> None:
    for process in context.install.processes:
        if process.command_fault:
            fix = format_start_command(context, process.role, process)
            if process.needs_entrypoint and context.platform == "docker" and process.role != "main":
                fix += "\nand no entrypoint"
            context.add_finding(process, "command", process.command_fault, fix)


@rule(
    "worker-is-main",
    "error",
    "A service meant as a worker or webhook processor starts as one more main, which takes no "
    "jobs and fires every schedule again.",
)
def _find_unintended_mains(context: RuleContext) -> None:
    for process in context.install.processes:
        if role := process.meant_as:
            message = (
                f"It is not given the `{role}` command, so it starts as a second main: it does "
                f"no {role}'s work, and every schedule fires once more."
            )
            fix = format_start_command(context, role, process)
            context.add_finding(process, "command", message, fix)


@rule("no-worker", "error", "Main is in queue mode and nothing takes its jobs: they stay Queued.")
def _find_missing_worker(context: RuleContext) -> None:
    install, deployment, main = context.install, context.deployment, context.main
    is_intended = any(process.meant_as == "worker" for process in install.processes)
    if install.workers or is_intended or deployment.partial or not install.mains:
        return
    if context.get_value(main, "EXECUTIONS_MODE") != "queue":
        return
    if unknown := [other for other in install.others if not other.role_known]:
        context.add_inconclusive(unknown[0], f"the files do not show what {unknown[0].name} starts")
        return
    message = "Queue mode is on and no worker runs here, so every execution stays Queued."
    command = format_start_command(context, "worker")
    fix = f"Add a service with main's image and settings, and\n{command}"
    redis = find_server(main, REDIS_HOST, deployment.redis)
    is_private = redis is not None and not redis.published
    if stopped := [other for other in deployment.workers if other.replicas == 0]:
        fix = f"replicas: 2  # on {stopped[0].name}"
    elif deployment.dormant_workers:
        message += f" {deployment.dormant_workers[0]} is behind a profile that is not switched on."
        fix, is_private = "Take `profiles` off the worker, or set COMPOSE_PROFILES in .env.", False
    elif not is_private:
        message += " If workers run elsewhere, check their files together with these."
    context.add_finding(main, "EXECUTIONS_MODE", message, fix, None if is_private else "warning")


@rule("one-worker", "warning", "With a single worker, nothing runs while it restarts or is down.")
def _find_single_worker(context: RuleContext) -> None:
    install = context.install
    if count_replicas(install.workers) != 1 or context.deployment.partial or not install.mains:
        return
    worker = install.workers[0]
    if worker.replicas is None:
        context.add_inconclusive(worker, f"the files do not show how many of {worker.name} run")
    else:
        message = "This is the only worker: while it restarts or is down, nothing runs."
        is_singleton = worker.one_only or worker.get_value("N8N_RUNNERS_MODE") == "external"
        needs_service = is_singleton and context.platform != "kubernetes"
        fix = "Add a second worker service like it." if needs_service else "replicas: 2"
        context.add_finding(worker, "replicas", message, fix)


@rule(
    "main-not-queue",
    "error",
    "There are workers, but main or a webhook processor is in regular mode: main runs everything "
    "itself, and a webhook processor exits.",
)
def _find_mode_mismatches(context: RuleContext) -> None:
    install = context.install
    for process in [*install.mains, *install.webhooks] if install.uses_queue else ():
        if context.get_value(process, "EXECUTIONS_MODE") == "regular":
            impact = "this webhook processor exits at start"
            if process.role == "main":
                impact = "it runs every execution itself while the workers sit idle"
            message = f"EXECUTIONS_MODE is not `queue`, so {impact}."
            context.add_finding(process, "EXECUTIONS_MODE", message, "EXECUTIONS_MODE=queue")


@rule("regular-mode", "note", "n8n is in regular mode, so the rules about the queue do not apply.")
def _find_regular_mode(context: RuleContext) -> None:
    main = context.main
    if not context.install.uses_queue and context.get_value(main, "EXECUTIONS_MODE") == "regular":
        message = "It is in regular mode, so the rules about workers and Redis do not apply."
        fix = "To see whether queue mode would help: n8n-advisor advise"
        context.add_finding(main, "EXECUTIONS_MODE", message, fix)


@rule(
    "sqlite",
    "error",
    "A process in queue mode uses SQLite, often because `DB_TYPE` is missing or is not exactly "
    "`postgresdb`.",
)
def _find_sqlite(context: RuleContext) -> None:
    for process in context.install.processes:
        if context.get_value(process, "DB_TYPE") != "sqlite":
            continue
        names, fix = ("DB_TYPE", POSTGRES_HOST), "DB_TYPE=postgresdb"
        if context.install.uses_queue:
            message = (
                "DB_TYPE is not `postgresdb`, so it uses a SQLite file. Queue mode does not "
                "support that: workers do not find the executions that main saves."
            )
            context.add_finding(process, names, message, fix)
        elif POSTGRES_HOST in process.settings:
            message = "Postgres is configured, but DB_TYPE is not `postgresdb`: it uses SQLite."
            fix += "  # after moving the data"
            context.add_finding(process, names, message, fix, "warning")
        else:
            message = "It uses SQLite, which must give way to Postgres before queue mode."
            fix = "Follow the SQLite to Postgres checklist."
            context.add_finding(process, names, message, fix, "note")


@rule(
    "several-mains",
    "error",
    "Several mains share a database without multi-main: each acts as leader, so schedules and "
    "polls fire once for each.",
)
def _find_multiple_mains(context: RuleContext) -> None:
    install = context.install
    mains = [main for main in install.mains if main.role_known] or install.mains[:1]
    # Two .env files are more often two versions of one main than two mains.
    count = count_replicas(mains[:1] if context.deployment.partial else mains)
    for main in install.mains:
        if main.replicas is None or main not in mains:
            reason = f"the files do not show how many mains {main.name} starts"
            context.add_inconclusive(main, reason)
    for main in mains if count > 1 else ():
        enabled = context.get_value(main, _MULTI_MAIN)
        if enabled is False or (enabled and main.get_value("EXECUTIONS_MODE") == "regular"):
            message = (
                f"{count} mains can run without multi-main. Each acts as leader, so every "
                f"schedule and poll fires {count} times."
            )
            fix = f"Run one main; or, in queue mode and with a licence for it,\n{_MULTI_MAIN}=true"
            if main is not context.main:
                command = format_start_command(context, "worker")
                fix += f"\nor, if this one is meant as a worker, {command}"
            context.add_finding(main, "replicas", message, fix)


@rule(
    "replicas-cannot-start",
    "error",
    "A Compose service has several replicas and also a `container_name` or a fixed host port, "
    "which only one of them can have.",
)
def _find_blocked_replicas(context: RuleContext) -> None:
    for process in context.install.processes:
        if process.one_only and (process.replicas or 1) > 1:
            message = f"It has {process.replicas} replicas and {process.one_only}: only one starts."
            fix = f"Remove {process.one_only} from this service."
            context.add_finding(process, "replicas", message, fix)


@rule(
    "two-installs-one-queue",
    "error",
    "Two installs with different databases use one Redis db and prefix, so each one's workers "
    "take and fail the other's jobs.",
)
def _find_shared_queue(context: RuleContext) -> None:
    main = context.main
    for other in context.install.queue_conflicts:
        if any(context.get_value(main, name) is None for name in (REDIS_HOST, POSTGRES_HOST)):
            return
        is_separate = other.deployment is not context.deployment
        label = other.first.name + f" in {other.first.origin.file}" * is_separate
        message = (
            f"It uses the same queue as {label}, with another database. Each one's workers take "
            "the other's jobs and fail them. Only QUEUE_BULL_PREFIX or QUEUE_BULL_REDIS_DB keeps "
            "queues apart."
        )
        fix = (
            f"On every process of this install:\nQUEUE_BULL_PREFIX=bull-{main.name}\n"
            f"N8N_REDIS_KEY_PREFIX={main.name}"
        )
        names = ("QUEUE_BULL_PREFIX", REDIS_HOST)
        context.add_finding(main, names, message, fix, "warning" if is_separate else None)
