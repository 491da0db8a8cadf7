"""`diagnose`, `watch`, the load drill and the named checks give one answer for a snapshot."""

from hypothesis import example, given
from hypothesis import strategies as st

from advisor.analysis.diagnosis.runner import diagnose
from advisor.analysis.drills.load import evaluate_load
from advisor.analysis.drills.metrics import LoadExpectations, compute_metrics
from advisor.analysis.engine.checks import run_check
from advisor.analysis.watch.evaluation import WatchContext, evaluate_metrics
from advisor.analysis.watch.time_series import TimeSeries
from advisor.common.formatting import GIB
from advisor.execution.peak_usage import UsageTracker
from advisor.models.database import Sessions
from advisor.models.metric_sample import build_metric_samples
from tests import snapshots
from tests.analysis.drills.test_verdicts import make_result

MAX_MEMORY = 100 * GIB


def build_samples(postgres=None, redis=None):
    return [
        snapshots.make_snapshot(
            now,
            database=snapshots.make_database(server=postgres, now=now),
            redis=snapshots.make_redis(server=redis or snapshots.make_redis_server(), now=now),
        )
        for now in range(4)
    ]


def get_watch_status(samples, metric_id):
    results = evaluate_metrics(WatchContext(TimeSeries(build_metric_samples(samples)), samples[-1]))
    return next(evaluated.result.status for metric, evaluated in results if metric.id == metric_id)


def get_drill_status(samples):
    load = make_result(usage=UsageTracker(samples[0], lambda _: 2, lambda _: 6).usage)
    expected = LoadExpectations(concurrency=10)
    return evaluate_load(load, compute_metrics(load, expected), expected)["load-drill"].status


def assert_commands_agree(samples, metric_id, cause_id):
    status, context = get_watch_status(samples, metric_id), snapshots.make_context(*samples)
    is_cause = cause_id in [cause.rule for cause in diagnose(context).causes]
    assert is_cause == (status == "fail")
    assert run_check(cause_id, context).status == ("fail" if is_cause else "pass")
    # A drill fails only for lost or late calls.
    assert get_drill_status(samples) == ("pass" if status == "pass" else "warn")
    return status


def test_watch_applies_the_role_limit():
    def get_status(n8n_sessions):
        samples = build_samples(snapshots.make_postgres(n8n_sessions, role_limit=40))
        return get_watch_status(samples, "connections")

    assert [get_status(used) for used in (36, 37, 39)] == ["pass", "warn", "fail"]


def test_watch_reports_an_earlier_peak_at_the_role_limit():
    peak, later = (build_samples(snapshots.make_postgres(used, role_limit=40)) for used in (39, 6))
    assert get_watch_status(later, "connections") == "pass"
    assert get_watch_status([*peak[:2], *later[2:]], "connections") == "warn"


@given(
    n8n_sessions=st.integers(1, 50),
    other_sessions=st.integers(1, 47),
    role_limit=st.none() | st.integers(1, 60),
    database_limit=st.none() | st.integers(1, 100),
)
@example(n8n_sessions=6, other_sessions=1, role_limit=6, database_limit=None)
@example(n8n_sessions=40, other_sessions=42, role_limit=None, database_limit=None)
@example(n8n_sessions=50, other_sessions=47, role_limit=None, database_limit=None)
def test_connection_usage_agrees(n8n_sessions, other_sessions, role_limit, database_limit):
    others = [Sessions(role="bi", database="n8n", application="bi", count=other_sessions)]
    server = snapshots.make_postgres(
        n8n_sessions, others, role_limit=role_limit, database_limit=database_limit
    )
    assert_commands_agree(build_samples(server), "connections", "postgres-connections")


@given(
    percent=st.integers(70, 102),
    policy=st.sampled_from(["noeviction", "volatile-lru", "allkeys-lru"]),
    has_hit_limit=st.booleans(),
)
@example(percent=85, policy="noeviction", has_hit_limit=False)
@example(percent=92, policy="noeviction", has_hit_limit=False)
@example(percent=96, policy="allkeys-lru", has_hit_limit=True)
def test_redis_memory_agrees(percent, policy, has_hit_limit):
    counters = {"errors": {"OOM": 4}} if policy == "noeviction" else {"evicted_keys": 4}
    server = snapshots.make_redis_server(
        used_memory=MAX_MEMORY * percent // 100,
        max_memory=MAX_MEMORY,
        eviction_policy=policy,
        **(counters if has_hit_limit else {}),
    )
    samples = build_samples(redis=server)
    status = assert_commands_agree(samples, "redis-memory", "redis-memory")
    assert run_check("redis-has-room", snapshots.make_context(*samples)).status == status
    assert (status == "pass") == (percent <= 90)
