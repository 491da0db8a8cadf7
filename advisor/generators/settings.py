"""Generates only the variables, for a deployment that Compose does not run."""

from advisor.analysis.install import ENCRYPTION_KEY, REDIS_HOST, find_server
from advisor.analysis.limits.redis import get_response_limit_mib, is_buffer_sufficient
from advisor.analysis.limits.shutdown import SHUTDOWN_TIMEOUT, compute_grace_period, compute_timeout
from advisor.common.formatting import format_count
from advisor.generators.checksum import add_checksum
from advisor.generators.compose import QueueOptions, build_queue_settings, describe_queue_settings
from advisor.generators.generated_files import GeneratedFiles, add_routes, format_fleet
from advisor.generators.overlay import BehaviorChange
from advisor.generators.redis_buffer import describe_external_buffer
from advisor.generators.routes import PROXY_HOPS, PROXY_HOPS_CHANGE
from advisor.generators.shutdown import describe_timeout
from advisor.models.addresses import RedisAddress
from advisor.models.deployment import BINARY_MODE, Deployment
from advisor.models.generated_names import ENV_FRAGMENT
from advisor.models.settings import CAP_SETTING, get_shared_binary_mode


def generate_settings(
    deployment: Deployment | None, options: QueueOptions, redis: RedisAddress | None
) -> GeneratedFiles:
    plan, processes = options.plan, deployment.processes if deployment else ()
    main = processes[0] if processes else None
    fleet = format_fleet(plan)
    generated = GeneratedFiles(plan, changes=describe_queue_settings(main, plan), subject=fleet)
    timeout = compute_timeout(options.longest_run_s, processes)
    generated.changes.append(describe_timeout(timeout, options.longest_run))
    settings = build_queue_settings(plan) | {CAP_SETTING: "-1", SHUTDOWN_TIMEOUT: str(timeout)}
    had_files = main is not None and main.get_value(BINARY_MODE) == "filesystem"
    if main and had_files:
        mode = settings[BINARY_MODE] = get_shared_binary_mode(main.release)
        text = f"{BINARY_MODE} changes from `filesystem` to `{mode}`: new files go to Postgres."
        generated.changes.append(BehaviorChange("binary-data-mode", text))
    has_routes = options.proxy or plan.webhook_processors or (deployment and deployment.routes)
    if has_routes and (main is None or main.get_value(PROXY_HOPS) == 0):
        settings[PROXY_HOPS] = "1"
        generated.changes.append(PROXY_HOPS_CHANGE)

    lines = [f"# Queue mode for n8n: {fleet}.", "# For every n8n process."]
    lines += [f"{name}={value}" for name, value in settings.items()]
    if main is None or REDIS_HOST not in main.settings:
        lines += _format_redis_lines(redis)
        generated.add_step(f"Complete the lines for Redis in {ENV_FRAGMENT}, and remove their #.")
    generated.files[ENV_FRAGMENT] = add_checksum("\n".join([*lines, ""]))
    generated.add_step(f"Add the lines of {ENV_FRAGMENT} to main's settings.")
    if main and main.get_value("DB_TYPE") == "sqlite":
        generated.add_step("Main uses SQLite: follow the SQLite to Postgres checklist first.")
    server = find_server(main, REDIS_HOST, deployment.redis) if main and deployment else None
    response_mib = get_response_limit_mib(processes)
    if not is_buffer_sufficient(server, response_mib):
        generated.add_step(describe_external_buffer(response_mib))
    grace_period = compute_grace_period(timeout)
    step = (
        f"Run {format_count(plan.workers, 'worker')} with main's version and settings, its "
        f"existing {ENCRYPTION_KEY} among them, and a stop grace period of {grace_period} s. "
        "On one machine, each needs its own QUEUE_HEALTH_CHECK_PORT, N8N_RUNNERS_BROKER_PORT and "
        "N8N_USER_FOLDER."
    )
    if had_files:
        step += (
            " For binary files from before the switch, set their N8N_BINARY_DATA_STORAGE_PATH to "
            "main's storage directory."
        )
    generated.add_step(step, f"n8n worker --concurrency={plan.concurrency}")
    if count := plan.webhook_processors:
        generated.add_step(f"Likewise {format_count(count, 'webhook processor')}.", "n8n webhook")
    add_routes(generated, main, ["n8n-webhook"] * bool(count), options.proxy)
    return generated


def _format_redis_lines(redis: RedisAddress | None) -> list[str]:
    """Commented out, since this tool may reach Redis through a tunnel that n8n does not have."""
    if redis is None or redis.host.startswith("/"):
        return ["# Fill in your Redis:", f"# {REDIS_HOST}=", "# QUEUE_BULL_REDIS_PASSWORD="]
    values = {"HOST": redis.host, "PORT": redis.port, "DB": redis.db, "TLS": redis.tls and "true"}
    return [
        "# The Redis that you gave. Change the address if n8n reaches it by another.",
        *(f"# QUEUE_BULL_REDIS_{name}={value}" for name, value in values.items() if value),
        "# QUEUE_BULL_REDIS_PASSWORD=",
    ]
