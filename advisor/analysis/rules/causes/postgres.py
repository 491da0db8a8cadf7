"""Postgres is unreachable, out of connections, or blocked by a lock."""

from collections import Counter

from advisor.analysis.diagnosis.causes import CauseResult, RuledOut, register_cause
from advisor.analysis.diagnosis.context import MIN_SPAN_S, DiagnosisContext
from advisor.analysis.diagnosis.remediation import build_superuser_sql
from advisor.analysis.engine.finding import AlternativeCause, Finding, RemediationCommand
from advisor.analysis.engine.inconclusive import InconclusiveError, require_value
from advisor.analysis.fleet import list_n8n_sessions
from advisor.analysis.limits.connections import find_tightest_limit, get_usage_status
from advisor.common.formatting import format_count, format_duration
from advisor.models.database import Blocker, Postgres, Sessions
from advisor.models.safe_values import MASK
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import ConnectionLimitReached, Unavailable

_JOB_LOSS = "Workers drop the jobs that they take meanwhile, so look for lost jobs afterwards."
_LIST_SESSIONS = (
    "SELECT usename, datname, application_name, state, count(*) FROM pg_stat_activity "
    "WHERE datname IS NOT NULL GROUP BY 1, 2, 3, 4 ORDER BY 5 DESC"
)
_END_IDLE = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state = $$idle$$"


@register_cause(
    "postgres-unreachable",
    "n8n reaches Postgres",
    rank=50,
    masked_by=("postgres-connections", "postgres-blocked", "redis-readonly"),
    component="postgres",
)
def diagnose_unreachable(context: DiagnosisContext) -> CauseResult:
    database, builder, alternative = context.snapshot.database, context.builder, None
    # Main's readiness covers the database alone; a worker's covers Redis too.
    unready = context.list_processes("main", "webhook", ready=False)
    if context.has_queue and not context.list_processes("main", "webhook", ready=True):
        unready += context.list_processes("worker", ready=False)
    evidence = [f"{process.role} at {process.url} is not ready" for process in unready]
    if not isinstance(database, Unavailable):
        if not (unready and context.session_count == 0):
            return RuledOut("Postgres answers")
        summary = "Postgres answers here, but n8n has no connection to it"
    elif isinstance(database, ConnectionLimitReached):
        return RuledOut("Postgres answers, if only to say that it is full")
    elif not unready:
        if context.list_processes(ready=True):
            return RuledOut("n8n reports itself ready, so it reaches its database")
        if database.unseen in ("refused", "timed out"):
            raise InconclusiveError("nothing shows that n8n has lost it too: give --n8n")
        raise InconclusiveError(database.detail)
    elif database.unseen in ("refused", "timed out"):
        summary, evidence = "n8n cannot reach Postgres", [database.detail, *evidence]
    else:
        summary = "n8n seems to have lost its database"
        cause = "a full or locked Postgres, or n8n starting up"
        alternative = AlternativeCause(cause, "give --postgres")
    poll = builder.run_pg_tool("pg_isready")
    return Finding(
        message=summary,
        evidence=tuple(evidence),
        fix=f"Bring Postgres back, or the way to it; n8n reconnects by itself. {_JOB_LOSS}",
        steps=(
            builder.suggest_logs("main", "See n8n's own error"),
            *builder.suggest_start(builder.postgres_client.endpoint, "Start Postgres"),
            RemediationCommand("Repeat until it accepts connections", poll),
        ),
        avoid="Do not restart main or add workers: neither starts without its database.",
        alternative=alternative,
    )


@register_cause(
    "postgres-connections", "Postgres has connections left", rank=30, component="postgres"
)
def diagnose_connections(context: DiagnosisContext) -> CauseResult:
    database, builder, alternative = context.snapshot.database, context.builder, None
    if isinstance(database, ConnectionLimitReached):
        summary, evidence, server = "Postgres has no connection slot left", [database.detail], None
        if database.is_role_limit and not context.list_processes("main", "worker", ready=False):
            cause = "a limit on this tool's role alone"
            alternative = AlternativeCause(cause, "connect as another role")
    else:
        server = require_value(context.snapshot.postgres)
        usage = find_tightest_limit(require_value(database).connection_usages)
        used, limit, limit_name = usage
        if get_usage_status(usage) != "fail":
            return RuledOut(f"{used} of {limit} connections are in use")
        summary = f"Postgres is at {limit_name}: {used} of {limit} connections are in use"
        held: Counter[str] = Counter()
        for group in server.sessions:
            held[f"{_format_client(group)} on {group.database}"] += group.count
        evidence = [f"{number} held by {client}" for client, number in held.most_common(4)]
    command = build_superuser_sql(builder, _LIST_SESSIONS)
    steps = [RemediationCommand("See who holds them; a superuser still gets in", command)]
    if condition := _build_session_filter(context, server):
        command = build_superuser_sql(builder, f"{_END_IDLE} AND {condition}")
        steps.append(RemediationCommand("If they can go, end the idle ones", command))
    return Finding(
        message=summary,
        evidence=tuple(evidence),
        fix="End the sessions that are not needed, and stop whatever opens them. If they are "
        "n8n's own, lower its pools (a Postgres node can open 100) or raise max_connections.",
        steps=tuple(steps),
        avoid="Do not restart n8n or end its sessions: it would not get back in, and a worker "
        "without a database drops the jobs that it takes.",
        alternative=alternative,
    )


def _build_session_filter(context: DiagnosisContext, server: Postgres | None) -> str | None:
    """SQL for the largest client other than n8n; with no `server`, for all that cannot be n8n."""
    if server is None:
        if (address := context.snapshot.addresses.postgres) is None or address.database == MASK:
            return None
        return f"(datname <> {_quote_sql(address.database)} OR application_name !~* $$^$|n8n$$)"
    own = list_n8n_sessions(context.snapshot)
    others = (group for group in server.sessions if group not in own)
    top = max(others, key=lambda group: group.count, default=None)
    if top is None or (server.pooled and top.database == server.database):
        return None
    names = ", ".join(map(_quote_sql, (top.role, top.database, top.application)))
    return f"(usename, datname, application_name) = ({names})"


def _quote_sql(text: str) -> str:
    """Dollar-quoted where possible, since single quotes are unreadable after shell quoting."""
    return "'" + text.replace("'", "''") + "'" if "$" in text else f"$${text}$$"


def _format_client(session: Sessions | Blocker) -> str:
    program = f" ({session.application})" if session.application else ""
    origin = f" from {session.client}" if session.client else ""
    return f"role {session.role or 'unknown'}{program}{origin}"


@register_cause("postgres-blocked", "No lock holds up n8n", rank=40, component="postgres")
def diagnose_blocked(context: DiagnosisContext) -> CauseResult:
    if not require_value(_get_blockers(context.snapshot)):
        return RuledOut("no session waits for a lock")
    samples = context.list_recent(_get_blockers)
    earlier = {blocker.pid for blocker in samples[0]}
    persistent = [
        blocker
        for blocker in samples[-1]
        if blocker.pid in earlier or (blocker.longest_wait_s or 0) >= MIN_SPAN_S
        if blocker.exclusive or blocker.n8n_waiters
    ]
    if not persistent:
        return RuledOut("no lock holds up n8n for long")
    head, builder = persistent[0], context.builder
    tables = ", ".join(head.tables) or "the executions table"
    sql = f"SELECT state, xact_start, left(query, 200) FROM pg_stat_activity WHERE pid = {head.pid}"
    # A prepared transaction has pid 0, and no session to terminate.
    command = build_superuser_sql(builder, sql if head.pid else "SELECT * FROM pg_prepared_xacts")
    steps = [RemediationCommand("See what it is doing", command)]
    if head.pid:
        command = build_superuser_sql(builder, f"SELECT pg_terminate_backend({head.pid})")
        steps.append(RemediationCommand("End it, unless it is a migration", command))
    return Finding(
        message=f"Session {head.pid} of {_format_client(head)} holds a lock on {tables}",
        evidence=tuple(map(_format_blocker, persistent[:4])),
        fix=f"Have its owner commit, or end the session, which rolls it back. {_JOB_LOSS}",
        steps=tuple(steps),
        avoid="Do not add or restart workers: they would wait for the same lock.",
    )


def _get_blockers(snapshot: Snapshot) -> tuple[Blocker, ...] | Unavailable:
    server = snapshot.postgres
    return server if isinstance(server, Unavailable) else server.blockers


def _format_blocker(blocker: Blocker) -> str:
    parts = [f"{format_count(blocker.waiters, 'session')} waiting for {blocker.pid}"]
    if blocker.longest_wait_s:
        parts.append(f"for up to {format_duration(blocker.longest_wait_s)}")
    if blocker.state and blocker.transaction_s is not None:
        age = format_duration(blocker.transaction_s)
        parts.append(f"which is {blocker.state}, {age} after its BEGIN")
    if blocker.exclusive:
        parts.append("and no execution can be written")
    return ", ".join(parts)
