"""Whether a stack runs in regular mode or in queue mode."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from advisor.analysis import fleet
from advisor.analysis.engine.context import Context
from advisor.models.deployment import Process
from advisor.models.snapshot import NO_REDIS, Snapshot
from advisor.models.unavailable import get_or_none

type ModeName = Literal["regular", "queue", "unknown"]

_RECENT_WINDOW = timedelta(seconds=3)


@dataclass(frozen=True, slots=True)
class Mode:
    name: ModeName
    """The mode for advice to assume: `running`, or else `configured`, or else an inference."""
    evidence: str
    """The evidence for `name`. For `unknown`, the input that would determine it."""
    running: ModeName = "unknown"
    """The mode of a live main. Files never set it."""
    configured: ModeName = "unknown"
    """The mode that the files set for main's next start."""
    configured_evidence: str = ""

    @property
    def is_restart_pending(self) -> bool:
        return {self.running, self.configured} == {"regular", "queue"}

    @property
    def is_only_configured(self) -> bool:
        return self.running == "unknown" and self.configured != "unknown"

    @property
    def summary(self) -> str:
        """Both values where they differ. Empty if neither is known."""
        if self.is_restart_pending:
            return f"running {self.running}, configured {self.configured}: restart pending"
        if self.is_only_configured:
            return f"configured {self.configured}, running mode unknown"
        return "" if self.name == "unknown" else f"{self.name} mode"


def detect_mode(context: Context) -> Mode:
    """The running mode takes precedence over the configured one, and that over leftover state."""
    configured = _read_configured_mode(context)
    running = _detect_running_mode(context, configured)
    flags = f"{'--redis, ' if context.snapshot.redis == NO_REDIS else ''}--from or --docker"
    unknown = Mode("unknown", f"give {flags}, or read EXECUTIONS_MODE on main")
    assumed = running or configured or _infer_mode(context.snapshot) or unknown
    return Mode(
        assumed.name,
        assumed.evidence,
        running=running.name if running else "unknown",
        configured=configured.name if configured else "unknown",
        configured_evidence=configured.evidence if configured else "",
    )


def is_main_stopped(context: Context) -> bool:
    """Whether Docker shows main's containers, and none of them running."""
    deployment = get_or_none(context.deployment)
    mains = deployment.mains if deployment and deployment.is_live else ()
    return bool(mains) and all(main.is_stopped for main in mains)


def _detect_running_mode(context: Context, configured: Mode | None) -> Mode | None:
    snapshot, deployment = context.snapshot, get_or_none(context.deployment)
    if is_main_stopped(context):
        return None
    if deployment and deployment.is_live:
        for main in deployment.mains:
            if not main.is_stopped and (mode := _read_setting(main)):
                return mode
    if mode := _detect_queue_mode(snapshot):
        return mode
    process = get_or_none(snapshot.main)
    if process and not get_or_none(process.health):
        return None
    if mode := _infer_from_sessions(snapshot):
        return mode
    has_no_main = (redis := get_or_none(snapshot.redis)) and redis.mains_listening == 0
    if process and configured and configured.name == "regular" and has_no_main:
        return Mode("regular", "main answers, and is not connected to Redis")
    # Jobs and a SQLite file outlast main, so they count only while nothing contradicts them.
    mode = _infer_mode(snapshot)
    if mode is None or (configured and configured.name != mode.name):
        return None
    if mode.name == "regular":
        return mode if process else None
    return None if fleet.has_no_producer(snapshot.redis) else mode


def _detect_queue_mode(snapshot: Snapshot) -> Mode | None:
    redis = get_or_none(snapshot.redis)
    if (metrics := fleet.get_main_metrics(snapshot)) and metrics.queue_waiting is not None:
        return Mode("queue", "main reports the queue's metrics")
    if redis is None or fleet.has_no_producer(redis):
        return None  # A main that was killed stays in the registry for a minute.
    if fleet.list_instances(redis, "main"):
        return Mode("queue", "main is registered in Redis")
    if redis.is_single_db and redis.subscriber_counts:
        return Mode("queue", "main listens on the queue's channel in Redis")
    return None


def _read_configured_mode(context: Context) -> Mode | None:
    if (deployment := get_or_none(context.deployment)) is None:
        return None
    desired = deployment.desired
    if desired.is_live and not is_main_stopped(context):
        return None  # Without its files, a running container shows the running mode only.
    return _read_setting(desired.mains[0]) if desired.mains else None


def _read_setting(main: Process) -> Mode | None:
    value = main.get_value("EXECUTIONS_MODE")
    if value not in ("regular", "queue"):
        return None
    verb = "is" if "EXECUTIONS_MODE" in main.settings else "is not set, so"
    evidence = f"EXECUTIONS_MODE {verb} {value} ({main.locate_setting('EXECUTIONS_MODE')})"
    return Mode("queue" if value == "queue" else "regular", evidence)


def _infer_mode(snapshot: Snapshot) -> Mode | None:
    if _has_jobs(snapshot):
        return Mode("queue", "Redis holds jobs")
    if (database := get_or_none(snapshot.database)) and database.engine == "sqlite":
        return Mode("regular", "the database is SQLite, which queue mode does not support")
    return _infer_from_sessions(snapshot)


def _infer_from_sessions(snapshot: Snapshot) -> Mode | None:
    database, redis = get_or_none(snapshot.database), get_or_none(snapshot.redis)
    if database and not _has_jobs(snapshot) and fleet.is_only_main_connected(snapshot):
        executions = get_or_none(database.executions)
        stuck = executions and executions.queued and not executions.running
        if redis and get_or_none(redis.consumers) == () and not (redis.clients_by_db or stuck):
            return Mode("regular", "one n8n process is on Postgres, and none on Redis")
        last = executions and executions.last_success.get("webhook")
        if last and last.stopped_at and database.now - last.stopped_at < _RECENT_WINDOW:
            return Mode("regular", "executions run with only one n8n process on Postgres")
    return None


def _has_jobs(snapshot: Snapshot) -> bool:
    return any(queue.waiting or queue.active for queue in fleet.list_queues(snapshot))
