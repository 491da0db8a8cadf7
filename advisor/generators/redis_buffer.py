"""Redis's pubsub output buffer, through which a worker's webhook response reaches its caller."""

from datetime import UTC, datetime

from advisor.analysis.commands.clients import RedisClient
from advisor.analysis.commands.compose_platform import ComposePlatform
from advisor.analysis.engine.missing_value import MissingValueError
from advisor.analysis.install import REDIS_HOST, find_server
from advisor.analysis.limits import redis
from advisor.analysis.limits.redis import BUFFER_OPTION, DEFAULT_BUFFER_MIB, format_buffer_limit
from advisor.generators.overlay import Overlay
from advisor.models.snapshot import Snapshot


def build_buffer_arguments(response_mib: float) -> tuple[str, ...]:
    return (f"--{BUFFER_OPTION}", *format_buffer_limit(response_mib).split())


def describe_buffer(server_name: str, response_mib: float) -> str:
    buffer_mib = redis.compute_buffer_mib(response_mib)
    return (
        f"{server_name} allows each subscriber {buffer_mib} MiB of output, "
        f"for webhook responses of up to {response_mib:g} MiB. At Redis's default of "
        f"{DEFAULT_BUFFER_MIB} MiB, the caller of a larger response hangs."
    )


def resize_existing_buffer(overlay: Overlay) -> None:
    """For a Redis that main already uses."""
    deployment = overlay.base.deployment
    response_mib = redis.get_response_limit_mib(deployment.processes)
    server = find_server(overlay.base.main, REDIS_HOST, deployment.redis)
    if redis.is_buffer_sufficient(server, response_mib):
        return
    limit = format_buffer_limit(response_mib)
    if server is None:
        overlay.steps.append((describe_external_buffer(response_mib), ""))
        return
    overlay.add_change("redis-output-buffer", describe_buffer(server.name, response_mib))
    command = overlay.base.services[server.name].redis_command
    # A new command recreates the container, which empties a Redis that has no volume.
    if command is not None and server.has_volume:
        arguments = build_buffer_arguments(response_mib)
        overlay.services[server.name] = {"command": (*command, *arguments)}
        text = f"Raise the output buffer of {server.name} now, before it is next recreated."
    else:
        text = (
            f"Raise the output buffer of {server.name} now. To outlast a restart, also add "
            f"`--{BUFFER_OPTION} {limit}` to its command at {server.locate_key('command')}."
        )
    # A client in the server's container needs no probe results.
    snapshot = Snapshot(taken_at=datetime.fromtimestamp(0, UTC))
    client = RedisClient(ComposePlatform(deployment), snapshot)
    try:
        overlay.steps.append((text, client.build("CONFIG", "SET", BUFFER_OPTION, limit)))
    except MissingValueError:
        overlay.steps.append((text, ""))


def describe_external_buffer(response_mib: float) -> str:
    return (
        f"In your Redis's configuration, set `{BUFFER_OPTION} {format_buffer_limit(response_mib)}`"
        f". At the default, a webhook response above {DEFAULT_BUFFER_MIB} MiB hangs its caller."
    )
