"""Commands that several fixes share."""

from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.commands.endpoints import ServerBinding
from advisor.analysis.engine.finding import RemediationCommand
from advisor.analysis.engine.missing_value import MaybeCommand, MissingValue, catch_missing
from advisor.analysis.limits.redis import NO_EVICTION
from advisor.models.deployment import Role
from advisor.models.redis import RedisServer

# Bull's own resume operation, as one atomic script. A plain RENAME could overwrite jobs.
_RESUME_SCRIPT = (
    'local a, b = KEYS[1], KEYS[2] if redis.call("EXISTS", a) == 1 '
    'then redis.call("RENAMENX", a, b) end while redis.call("RPOPLPUSH", a, b) do end '
    'redis.call("HDEL", KEYS[4], "paused") return redis.call("DEL", KEYS[3])'
)


@catch_missing
def build_resume_command(builder: CommandBuilder, queue_name: str = "jobs") -> str:
    prefix = f"{builder.redis_client.get_prefix()}:{queue_name}"
    keys = [f"{prefix}:{key}" for key in ("paused", "wait", "meta-paused", "meta")]
    return builder.redis_client.build("EVAL", _RESUME_SCRIPT, str(len(keys)), *keys)


def build_superuser_sql(builder: CommandBuilder, sql: str) -> MaybeCommand:
    command = builder.run_pg_tool("psql", "-c", sql, as_superuser=True)
    if isinstance(command, MissingValue):
        return MissingValue(f"{command.reason}. The statement is {sql}")
    return command


class RemediationBuilder(CommandBuilder):
    def suggest_logs(self, role: Role, label: str) -> RemediationCommand:
        return RemediationCommand(label, self.read_logs(role))

    def suggest_settings(self, role: Role, *names: str) -> RemediationCommand:
        """`names` must not include a variable that holds a secret."""
        return RemediationCommand(f"See what {role} is set to", self.print_settings(role, *names))

    def suggest_start(self, endpoint: ServerBinding | None, label: str) -> list[RemediationCommand]:
        """Empty unless the server at `endpoint` is one of the deployment's containers."""
        if not (endpoint and endpoint.server) or self.form == "kubectl":
            return []
        command = catch_missing(self.platform.start_server)(endpoint.server)
        return [RemediationCommand(label, command)]

    def suggest_worker_start(self, min_count: int = 0) -> RemediationCommand:
        """As many as the deployment has or last had, unless `min_count` is more."""
        workers = self.deployment.workers
        existing = sum(len(worker.containers + worker.stopped_containers) for worker in workers)
        desired = sum(worker.replicas or 1 for worker in self.deployment.desired.workers)
        is_bare = self.form == "plain" and not existing
        if min_count > (existing or desired) or (is_bare and desired):
            return RemediationCommand("Start workers", self.scale_workers(max(min_count, desired)))
        return RemediationCommand("Start the workers", self.control("start", "worker"))

    def suggest_worker_restart(self, label: str = "Restart the workers") -> RemediationCommand:
        return RemediationCommand(label, self.control("restart", "worker"))

    def suggest_webhook_restart(self) -> list[RemediationCommand]:
        if not self.deployment.webhooks:
            return []
        command = self.control("restart", "webhook")
        return [RemediationCommand("Restart the webhook processors", command)]

    def suggest_no_eviction(self, server: RedisServer) -> list[RemediationCommand]:
        command = self.run_redis("CONFIG", "SET", "maxmemory-policy", NO_EVICTION)
        is_set = server.eviction_policy == NO_EVICTION
        return [] if is_set else [RemediationCommand("Stop evicting", command)]
