"""Builds copyable shell commands for the stack in a context."""

from advisor.analysis.commands.clients import PostgresClient, RedisClient
from advisor.analysis.commands.compose_platform import ComposePlatform
from advisor.analysis.commands.kubernetes_platform import KubernetesPlatform
from advisor.analysis.commands.platform import ControlVerb, Platform
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.missing_value import MissingValueError, catch_missing
from advisor.models.deployment import Deployment, Process, Role
from advisor.models.plan import Plan
from advisor.models.settings import DEFAULT_CONCURRENCY
from advisor.models.unavailable import get_or_none


class CommandBuilder:
    """Each command is complete and quoted for a POSIX shell, or else a `MissingValue`."""

    def __init__(self, context: Context) -> None:
        self.context, self.addresses = context, context.snapshot.addresses
        self.deployment = get_or_none(context.deployment) or Deployment(kind="env", files=())
        self.platform = _select_platform(self.deployment)
        self.form = self.platform.form
        self.redis_client = RedisClient(self.platform, context.snapshot)
        self.postgres_client = PostgresClient(self.platform, context.snapshot)
        self.plan = context.plan or Plan(workers=0, concurrency=DEFAULT_CONCURRENCY)
        """Without an accepted plan, n8n's defaults for a process."""

    @catch_missing
    def control(self, verb: ControlVerb, role: Role) -> str:
        return self.platform.control(verb, role)

    @catch_missing
    def scale_workers(self, total: int, *, recreate: bool = False) -> str:
        if self.deployment.platform == "host" and self.deployment.processes:
            flag = f" --concurrency={self.plan.concurrency}" if self.context.plan else ""
            return f"n8n worker{flag}  # with main's settings, until there are {total}"
        return self.platform.scale_workers(total, recreate=recreate)

    @catch_missing
    def read_logs(self, role: Role) -> str:
        return self.platform.read_logs(role)

    @catch_missing
    def print_settings(self, role: Role, *names: str) -> str:
        """`names` must not include a secret variable."""
        process = self.platform.get_processes(role)[0]
        if self.deployment.platform == "host":
            raise MissingValueError(f"the running process's variables: read {process.origin.file}")
        return self.platform.execute(process, "printenv", *names)

    @catch_missing
    def run_redis(self, *args: str) -> str:
        return self.redis_client.build(*args)

    @catch_missing
    def run_pg_tool(self, tool: str, *args: str, as_superuser: bool = False) -> str:
        return self.postgres_client.build(tool, *args, as_superuser=as_superuser)

    @catch_missing
    def run_psql(self, sql: str) -> str:
        return self.postgres_client.build("psql", "-c", sql)

    def get_main(self) -> Process:
        return self.platform.get_processes("main")[0]

    def get_table(self, name: str) -> str:
        return self.postgres_client.get_table(name)


def _select_platform(deployment: Deployment) -> Platform:
    if deployment.platform == "kubernetes":
        return KubernetesPlatform(deployment)
    if deployment.platform == "docker" and (deployment.name or not deployment.is_live):
        return ComposePlatform(deployment)
    return Platform(deployment)
