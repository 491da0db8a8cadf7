"""The recent samples of a stack, and the values that several causes derive from them."""

from collections.abc import Callable
from functools import cached_property

from advisor.analysis.diagnosis.remediation import RemediationBuilder
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.inconclusive import InconclusiveError, require_value
from advisor.analysis.fleet import count_n8n_sessions, count_workers, has_no_producer
from advisor.analysis.mode import detect_mode
from advisor.models.database import Execution, Executions
from advisor.models.deployment import Role
from advisor.models.process import ProcessStatus
from advisor.models.redis import Queue, Redis
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none

MIN_SPAN_S = 1.9
"""A state that lasts this long is not a race between two reads."""
JOB_MODES = ("webhook", "trigger", "chat", "error", "retry")
"""Executions of these modes always go through the queue."""
_RECENT_S = 4.5
# Even one idle n8n process keeps this many connections.
_MIN_CLIENTS = 3


class DiagnosisContext:
    def __init__(self, facts: Context) -> None:
        self.facts = facts
        self.snapshot = facts.snapshot
        self.mode = detect_mode(facts)
        self.builder = RemediationBuilder(facts)
        recent = [sample for sample in facts.samples if self.get_age_s(sample) <= _RECENT_S]
        if self.get_age_s(recent[0]) < MIN_SPAN_S:
            recent = list(facts.samples[-len(recent) - 1 :])
        self.recent = tuple(recent)
        self.span_s = self.get_age_s(recent[0])
        self.n8n_redis = self._get_n8n_redis()
        self.has_queue = not isinstance(self.n8n_redis, Unavailable)
        self.has_rows = not isinstance(self.snapshot.executions, Unavailable)
        self.worker_count = get_or_none(count_workers(self.snapshot))
        self.session_count = count_n8n_sessions(self.snapshot)

    def get_age_s(self, sample: Snapshot) -> float:
        return (self.snapshot.taken_at - sample.taken_at).total_seconds()

    def list_recent[T](self, select: Callable[[Snapshot], T | Unavailable]) -> list[T]:
        """`select`'s value for each recent sample where it is available, oldest first."""
        require_value(select(self.snapshot))
        samples = [sample for sample in self.recent if not isinstance(select(sample), Unavailable)]
        if self.get_age_s(samples[0]) < MIN_SPAN_S:
            raise InconclusiveError("Watching: this takes two looks, 2 s apart", suspect=True)
        return [require_value(select(sample)) for sample in samples]

    def _get_n8n_redis(self) -> Redis | Unavailable:
        """Unavailable also when the configured Redis responds, but n8n does not use it."""
        redis, address = self.snapshot.redis, self.snapshot.addresses.redis
        if isinstance(redis, Unavailable):
            return redis
        if isinstance(redis.queues, Unavailable):
            return redis.queues
        reason = _explain_unused_redis(redis, redis.queues, self.is_main_up)
        subject = f"Redis at {address}" if address else "Redis"
        return Unavailable("missing", f"{subject} {reason}") if reason else redis

    @property
    def redis(self) -> Redis:
        return require_value(self.n8n_redis)

    @property
    def queues(self) -> tuple[Queue, ...]:
        return require_value(self.redis.queues)

    @property
    def executions(self) -> Executions:
        return require_value(self.snapshot.executions)

    @property
    def recent_executions(self) -> list[Executions]:
        return self.list_recent(lambda sample: sample.executions)

    @property
    def is_main_up(self) -> bool:
        return any(get_or_none(main.health) for main in self.snapshot.list_processes("main"))

    def require_primary(self) -> None:
        server = require_value(self.snapshot.database).postgres
        if server and server.read_only:
            raise InconclusiveError("this Postgres is a standby, which may lag: give the primary")

    def list_still_queued(self) -> list[Execution]:
        """Rows that are queued in both the first and the last recent sample."""
        first, *_, last = self.recent_executions
        before = {row.id for row in first.queued_rows}
        return [row for row in last.queued_rows if row.id in before and row.mode in JOB_MODES]

    def get_row_age_s(self, row: Execution) -> float:
        now = require_value(self.snapshot.database).now
        return max(0, (now - (row.created_at or now)).total_seconds())

    def format_workflow(self, workflow_id: str | None) -> str:
        name = self._workflow_names.get(workflow_id)
        return f"“{name}”" if name else f"workflow {workflow_id or 'unknown'}"

    @cached_property
    def _workflow_names(self) -> dict[str | None, str]:
        executions = get_or_none(self.snapshot.executions) or Executions()
        rows = (*executions.queued_rows, *executions.running_rows, *executions.job_rows.values())
        return {row.workflow_id: row.workflow_name for row in rows if row and row.workflow_name}

    def list_processes(self, *roles: Role, ready: bool) -> list[ProcessStatus]:
        """Those whose health check reports `ready`. With no `roles`, of any role."""
        return [
            process
            for process in self.snapshot.processes
            if not roles or process.role in roles
            if (health := get_or_none(process.health)) and health.ready == ready
        ]


def is_timeout(fact: object) -> bool:
    return isinstance(fact, Unavailable) and fact.unseen == "timed out"


def _explain_unused_redis(redis: Redis, queues: tuple[Queue, ...], is_main_up: bool) -> str | None:
    consumers, server = get_or_none(redis.consumers), get_or_none(redis.server)
    serving = any((item.db, item.prefix) == (redis.db, redis.prefix) for item in consumers or ())
    listening = redis.subscriber_counts[0].processes if redis.subscriber_counts else None
    if server and server.replica:
        if serving or listening or server.errors.get("READONLY"):
            return None
        return f"is a replica that n8n does not use: give its primary, {server.primary}"
    if any(queue.waiting or queue.active or queue.paused for queue in queues):
        return None
    others = [item.prefix for item in redis.subscriber_counts[1:] if item.prefix != redis.prefix]
    if others and listening == 0:
        return f"has no n8n on the prefix {redis.prefix}: add ?prefix={others[0]} to its URL"
    if is_main_up and has_no_producer(redis):
        return "is not used by main: main is in regular mode, or on another Redis"
    connected = consumers is None or redis.clients_by_db.get(redis.db, 0) >= _MIN_CLIENTS
    registered = get_or_none(redis.instances)
    if serving or (listening != 0 and connected and (registered or redis.is_single_db)):
        return None
    if listening and consumers is None and queues[0].last_job_id:
        return None
    busiest = max(redis.clients_by_db, key=redis.clients_by_db.__getitem__, default=redis.db)
    if listening and busiest != redis.db:
        return f"has no n8n on db {redis.db}: end its URL with /{busiest}"
    return "has no job and no n8n connected: n8n is stopped, in regular mode, or on another Redis"
