import pytest

from advisor.analysis.engine.checks import run_check
from advisor.models.snapshot import NO_DATABASE, NO_REDIS
from tests.recorded import make_backlog_snapshot
from tests.snapshots import (
    REFUSED,
    make_context,
    make_database,
    make_executions,
    make_job,
    make_process,
    make_queue,
    make_redis,
    make_regular_snapshot,
    make_row,
    make_snapshot,
)


def check_samples(name, *samples):
    return run_check(name, make_context(*samples))


def make_samples(jobs=None, rows=(), **parts):
    """Three samples of one state, over ten seconds."""
    return [
        make_snapshot(
            now,
            **{
                "redis": make_redis(jobs, now=now),
                "database": make_database(make_executions(*rows), now=now),
            }
            | parts,
        )
        for now in (100, 105, 110)
    ]


@pytest.mark.parametrize(
    ("samples", "status", "text"),
    [
        (make_samples(), "pass", "nothing waits"),
        (
            [make_backlog_snapshot(n, 90 - n, n) for n in range(0, 31, 5)],
            "fail",
            "empty in about 60 s",
        ),
        ([make_backlog_snapshot(n, 9) for n in range(0, 31, 5)], "fail", "no job was taken"),
        (make_samples(make_queue(paused=True)), "fail", "paused"),
        (
            make_samples(make_queue(active_jobs=[make_job(1, taken=1, lock_s=None)])),
            "fail",
            "no worker runs",
        ),
        (make_samples(redis=REFUSED), "unknown", "refused"),
        ([make_regular_snapshot(make_executions(make_row(1, "new")))], "fail", "1 waiting"),
        ([make_regular_snapshot()], "pass", "nothing waits"),
    ],
)
def test_queue_drains(samples, status, text):
    result = check_samples("queue-drains", *samples)
    assert result.status == status
    assert text in result.summary


def test_a_busy_queue_whose_jobs_start_at_once_has_drained():
    def make_busy_sample(now):
        jobs = make_queue(waiting=3, active=10, last_job_id=100 * now, oldest_waiting_s=0.3)
        return make_snapshot(now, redis=make_redis(jobs, now=now))

    assert check_samples("queue-drains", make_busy_sample(1), make_busy_sample(3)).status == "pass"


def test_queue_empty_counts_active_jobs_too():
    assert check_samples("queue-empty", make_snapshot()).status == "pass"
    assert check_samples("queue-empty", make_backlog_snapshot(0, 0)).status == "fail"


def test_unstarted_and_partly_run_executions_are_listed_separately():
    rows = [
        *(make_row(number, "new") for number in (1, 2, 3, 7)),
        make_row(4, "running", started=1),
        make_row(5, "crashed", started=1, stopped=50, workflow_name="Charge cards"),
        make_row(6, "new", started=1, workflow_name="Charge cards"),
        make_row(8, "new"),
        make_row(9, "error", started=1, stopped=2),
    ]
    result = check_samples("no-stranded-executions", *make_samples(make_queue([make_job(8)]), rows))
    assert result.status == "fail"
    assert result.evidence == (
        "Ran in part, Sync orders (it may still be running): 4",
        "Ran in part, Charge cards: 5-6",
        "Never started, Sync orders: 1-3, 7",
    )


@pytest.mark.parametrize(
    ("samples", "status"),
    [
        (
            make_samples(
                make_queue([make_job(1)]), [make_row(1, "new"), make_row(2, "error", 0, 1, 2)]
            ),
            "pass",
        ),
        (make_samples(rows=[make_row(1, "crashed", stopped=50)]), "warn"),
        (make_samples(rows=[make_row(1, "new")], redis=NO_REDIS), "unknown"),
        (make_samples(database=NO_DATABASE), "unknown"),
        (make_samples(make_queue([make_job(1)], waiting=900), [make_row(1, "new")]), "unknown"),
    ],
)
def test_no_stranded_executions(samples, status):
    assert check_samples("no-stranded-executions", *samples).status == status


@pytest.mark.parametrize(
    ("stalled", "status", "evidence"),
    [
        ({1: True}, "warn", ("Ran in part, Sync orders: 1",)),
        ({1: False}, "pass", ()),
        ({}, "unknown", ("May have stalled, Sync orders: 1",)),
    ],
)
def test_a_stalled_run_ran_in_part_though_n8n_calls_it_an_error(stalled, status, evidence):
    rows = make_executions(interrupted_rows=[make_row(1, "error", -100, -100, 0)], stalled=stalled)
    result = check_samples("no-stranded-executions", *make_samples(database=make_database(rows)))
    assert (result.status, result.evidence) == (status, evidence)


def make_main_samples(**per_second):
    return [
        make_snapshot(
            now, processes=(make_process(**{k: round(v * now) for k, v in per_second.items()}),)
        )
        for now in range(0, 31, 10)
    ]


MANUAL = make_row(1, "running", started=1, mode="manual")
NO_WORKER = [
    make_snapshot(n, redis=make_redis(make_queue([make_job(1)], now=n), workers=0, now=n))
    for n in (60, 65)
]


@pytest.mark.parametrize(
    ("name", "failing", "passing"),
    [
        ("main-has-room", make_main_samples(cpu_s=1), make_main_samples(cpu_s=0.2)),
        (
            "webhooks-skip-main",
            make_main_samples(webhook_calls=3),
            make_main_samples(webhook_calls=0),
        ),
        (
            "manual-runs-leave-main",
            make_samples(rows=[MANUAL]),
            make_samples(make_queue(active_jobs=[make_job(1, taken=1)]), [MANUAL]),
        ),
        ("uses-a-queue", [make_regular_snapshot(sqlite=True)], make_samples()),
        ("workers-listen", NO_WORKER, make_samples()),
        ("nothing-diagnosed", NO_WORKER, make_samples()),
    ],
)
def test_the_runbooks_questions(name, failing, passing):
    assert check_samples(name, *failing).status == "fail"
    assert check_samples(name, *passing).status == "pass"


@pytest.mark.parametrize(("version", "hint"), [("2.41.1", "=true"), ("1.123.81", "access log")])
def test_no_setting_is_advised_that_this_n8n_lacks(version, hint):
    result = check_samples(
        "webhooks-skip-main", make_snapshot(processes=(make_process(version=version),))
    )
    assert result.status == "unknown" and hint in result.summary


def test_a_question_about_several_causes_is_unknown_while_one_is():
    assert check_samples("postgres-serves", *make_samples(database=NO_DATABASE)).status == "unknown"
    assert check_samples("postgres-serves", *make_samples()).status == "pass"


@pytest.mark.parametrize(
    ("cores", "lag_s", "status"), [(0.7, 0.2, "fail"), (0.7, 0.01, "warn"), (0.2, 0.2, "pass")]
)
def test_a_main_that_gets_less_than_a_core_can_still_be_at_its_limit(cores, lag_s, status):
    samples = [
        make_snapshot(now, processes=(make_process(cpu_s=cores * now, event_loop_lag_p99_s=lag_s),))
        for now in (0, 10)
    ]
    assert check_samples("main-has-room", *samples).status == status


def test_a_short_sample_of_an_idle_main_is_unknown():
    samples = [make_snapshot(now, processes=(make_process(cpu_s=0.1 * now),)) for now in (0, 2)]
    assert check_samples("main-has-room", *samples).status == "unknown"
