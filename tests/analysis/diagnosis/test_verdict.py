import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from advisor.analysis.diagnosis.causes import CAUSES
from advisor.analysis.diagnosis.runner import diagnose
from advisor.analysis.engine.checks import run_check
from advisor.models.redis import SubscriberCounts
from advisor.models.snapshot import NO_DATABASE, NO_REDIS
from advisor.reports.diagnosis import build_diagnosis_report
from advisor.reports.markdown import render_markdown
from tests import snapshots as s
from tests.analysis.diagnosis.scenarios import (
    SECONDS,
    make_active,
    make_stack,
    make_waiting,
    run_diagnosis,
    simulate_queue,
)

NO_N8N = {
    "workers": 0,
    "instances": [],
    "subscriber_counts": [SubscriberCounts(processes=0, workers=0)],
    "mains_listening": 0,
    "clients_by_db": {},
}


def test_a_healthy_stack():
    diagnosis = run_diagnosis(lambda _: {})
    assert (diagnosis.verdict, diagnosis.summary) == (
        "healthy",
        "Nothing is stuck: idle, 2 workers",
    )
    assert list(diagnosis.unchecked) == ["pool-starved"]


def test_no_source_rules_nothing_out():
    diagnosis = run_diagnosis(
        lambda _: {"redis": NO_REDIS, "database": NO_DATABASE, "processes": ()}
    )
    assert (diagnosis.verdict, diagnosis.ruled_out) == ("unknown", {})


def test_one_sample_is_too_few_to_call_waiting_jobs_healthy():
    once = s.make_snapshot(**make_stack(0, make_waiting([11]), make_active(range(1, 11), 0)))
    assert diagnose(s.make_context(once)).verdict == "unknown"


@pytest.mark.parametrize(
    ("redis", "text"),
    [
        ({}, "no job and no n8n connected"),
        (
            {
                "subscriber_counts": [
                    SubscriberCounts(processes=0, workers=0),
                    SubscriberCounts(prefix="acme", processes=3, workers=2),
                ]
            },
            "?prefix=acme",
        ),
        (
            {
                "subscriber_counts": [SubscriberCounts(processes=3, workers=2)],
                "clients_by_db": {2: 18},
                "consumers": [s.make_consumer(1, db=2)],
            },
            "with /2",
        ),
        (
            {"server": s.make_redis_server(replica=True, primary="cache-0:6379")},
            "its primary, cache-0:6379",
        ),
    ],
)
def test_the_wrong_redis_is_not_a_fault_of_n8n(redis, text):
    rows = [s.make_row(1, "new", -60)]
    diagnosis = run_diagnosis(
        lambda now: make_stack(now, rows=rows, **NO_N8N | redis) | {"processes": ()}
    )
    assert diagnosis.verdict == "unknown"
    assert text in " ".join([diagnosis.summary, *diagnosis.unknowns])


def test_workers_without_a_main_are_not_healthy():
    alone = {"subscriber_counts": [SubscriberCounts(processes=2, workers=2)], "mains_listening": 0}
    assert run_diagnosis(
        lambda now: make_stack(now, **alone) | {"processes": ()}
    ).summary.startswith("No main")


def test_a_newer_n8n_is_diagnosed_with_a_note():
    newer = [s.make_instance(kind, version="9.0.0") for kind in ("main", "worker")]
    diagnosis = run_diagnosis(
        lambda now: make_stack(now, workers=1, instances=newer) | {"processes": ()}
    )
    assert (diagnosis.verdict, "9.0.0 is newer" in diagnosis.notes[0]) == ("healthy", True)


def test_each_cause_is_a_named_check():
    context = s.make_context(
        *(s.make_snapshot(now, **make_stack(now, make_waiting([1]), workers=0)) for now in SECONDS)
    )
    results = {name: run_check(name, context) for name in CAUSES.rules}
    statuses = [results[name].status for name in ("no-worker", "queue-paused", "pool-starved")]
    assert statuses == ["fail", "pass", "unknown"]
    assert results["no-worker"].commands


STATES = [
    lambda now: make_stack(now),
    lambda now: make_stack(now, make_waiting([1, 2]), workers=0),
    lambda now: make_stack(
        now, make_waiting([11]), make_active(range(1, 11), now, lock_s=30), instances=[]
    ),
    lambda now: make_stack(
        now, make_waiting([1]), [s.make_job(2, None)], consumers=s.REFUSED, subscriber_counts=[]
    ),
    lambda now: make_stack(
        now, queue={"paused": True}, postgres=s.make_postgres(0, blockers=s.TIMED_OUT)
    ),
    lambda now: make_stack(
        now, rows=[s.make_row(1, "new", None), s.make_row(2, "running", None)], **NO_N8N
    ),
    lambda now: simulate_queue(now, [-9] * 60, 2),
    lambda now: {"redis": s.TIMED_OUT, "database": s.REFUSED},
    lambda now: {
        "redis": s.make_redis(queues=s.TIMED_OUT, server=s.TIMED_OUT),
        "database": s.make_database(executions=s.TIMED_OUT),
    },
]
sample_specs = st.tuples(
    st.sampled_from(STATES), st.sampled_from(STATES), st.sampled_from([True, False, s.TIMED_OUT])
)


@settings(max_examples=400)
@given(st.lists(sample_specs, min_size=1, max_size=4), st.sampled_from([0, 1, 30]))
def test_any_sample_sequence_accounts_for_every_cause_once(specs, step):
    samples = [
        s.make_snapshot(
            step * number,
            redis=redis(number)["redis"],
            database=database(number)["database"],
            processes=(s.make_process(), s.make_process("worker", ready=ready)),
        )
        for number, (redis, database, ready) in enumerate(specs)
    ]
    diagnosis = diagnose(s.make_context(*samples))
    named = [
        *(cause.rule for cause in diagnosis.causes),
        *diagnosis.ruled_out,
        *diagnosis.unchecked,
    ]
    assert sorted(named) == sorted(CAUSES.rules)
    assert render_markdown(build_diagnosis_report(diagnosis))
