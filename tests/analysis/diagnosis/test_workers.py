import pytest

from advisor.models.deployment import Deployment, Origin, Process, Setting
from advisor.models.redis import SubscriberCounts
from advisor.models.snapshot import NO_DATABASE
from advisor.models.unavailable import Unavailable
from tests import snapshots as s
from tests.analysis.diagnosis.scenarios import (
    COMPOSE_PROJECT,
    make_active,
    make_stack,
    make_waiting,
    run_diagnosis,
)

REDIS_ONLY = {"database": NO_DATABASE, "processes": ()}
NO_CLIENT_LIST = {"consumers": Unavailable("denied", "no CLIENT LIST"), "clients_by_db": {}}


def list_cause_ids(diagnosis):
    return [cause.rule for cause in diagnosis.causes]


@pytest.mark.parametrize("jobs", [[], make_waiting([1])])
@pytest.mark.parametrize("limits", [{}, NO_CLIENT_LIST])
def test_no_worker(jobs, limits):
    assert list_cause_ids(
        run_diagnosis(lambda now: make_stack(now, jobs, workers=0, **limits) | REDIS_ONLY)
    ) == ["no-worker"]


@pytest.mark.parametrize(
    ("location", "setting"),
    [
        ({"db": 1}, "QUEUE_BULL_REDIS_DB=0"),
        ({"prefix": "other"}, "QUEUE_BULL_PREFIX=bull"),
        ({"queue": "jobs-bulk"}, "N8N_WORKER_POOL_NAME="),
    ],
)
def test_a_worker_elsewhere(location, setting):
    misrouted = [s.make_consumer(1, **location)]
    [cause] = run_diagnosis(
        lambda now: make_stack(now, make_waiting([1]), workers=0, consumers=misrouted)
    ).causes
    assert (cause.rule, cause.steps[0].command) == ("worker-elsewhere", setting)


def test_another_installs_workers_are_not_ours_to_move():
    staging = {"consumers": [s.make_consumer(1, db=1)], "mains_listening": 2}
    [cause] = run_diagnosis(
        lambda now: make_stack(now, make_waiting([1]), workers=0, **staging)
    ).causes
    assert (cause.rule, bool(cause.alternative)) == ("no-worker", True)


def test_a_worker_on_another_db_shows_without_client_list():
    subscribers = {
        "subscriber_counts": [SubscriberCounts(processes=2, workers=1)],
        **NO_CLIENT_LIST,
    }
    assert list_cause_ids(
        run_diagnosis(lambda now: make_stack(now, make_waiting([1]), workers=0, **subscribers))
    ) == ["worker-elsewhere"]


def test_no_fix_restarts_main_while_the_queue_is_paused():
    lost = [s.make_row(99, "new", -60)]
    paused = {"queue": {"paused": True}, "busy": False, "rows": lost}
    diagnosis = run_diagnosis(lambda now: make_stack(now, make_waiting([1]), **paused))
    assert list_cause_ids(diagnosis) == ["queue-paused", "lost-jobs"]
    assert not [
        step for cause in diagnosis.causes for step in cause.steps if "restart" in step.command
    ]


def make_overdue_stack(now, **redis):
    active = make_active(range(1, 6), now, holders="a") + make_active(
        range(6, 11), now, lock_s=30, holders="b"
    )
    return make_stack(now, make_waiting([11]), active, **redis)


def test_overdue_locks_with_a_connection_mean_frozen():
    silent = [
        s.make_instance("main"),
        s.make_instance("worker"),
        s.make_instance("worker", 2, heartbeat_age_s=40),
    ]
    diagnosis = run_diagnosis(
        lambda now: make_overdue_stack(now, instances=silent), deployment=COMPOSE_PROJECT
    )
    assert list_cause_ids(diagnosis) == ["worker-frozen"]
    assert not any("--force-recreate" in step.command for step in diagnosis.causes[0].steps)


def test_overdue_locks_with_no_connection_mean_dead():
    diagnosis = run_diagnosis(lambda now: make_overdue_stack(now, workers=1))
    assert list_cause_ids(diagnosis) == ["stalled-jobs"]
    assert "6, 7, 8, 9, 10" in diagnosis.causes[0].evidence[-1]


def test_short_locks_are_no_freeze_while_heartbeats_come():
    assert list_cause_ids(run_diagnosis(make_overdue_stack)) == ["slots-held"]


def test_a_dead_lone_worker():
    def make_parts(now, jobs):
        return make_stack(now, jobs, make_active([1], now), workers=0) | REDIS_ONLY

    assert list_cause_ids(run_diagnosis(lambda now: make_parts(now, []))) == [
        "stalled-jobs",
        "no-worker",
    ]
    assert list_cause_ids(run_diagnosis(lambda now: make_parts(now, make_waiting([2])))) == [
        "no-worker",
        "stalled-jobs",
    ]


def test_a_crash_too_recent_to_confirm_is_not_healthy():
    registry = [s.make_instance("main"), s.make_instance("worker"), s.make_instance("worker", 2)]
    diagnosis = run_diagnosis(
        lambda now: make_stack(now, (), make_active([1], now), workers=1, instances=registry)
    )
    assert diagnosis.verdict == "unknown"
    assert "look again" in diagnosis.summary


def test_jobs_too_short_to_show_their_lock_are_no_freeze():
    def make_parts(now):
        gone = [s.make_job(100 * now + n, execution_id=None) for n in (1, 2)]
        return {"redis": s.make_redis(s.make_queue((), gone, now), busy=True, now=now)} | REDIS_ONLY

    assert run_diagnosis(make_parts).verdict == "healthy"


def test_a_worker_that_stopped_polling_is_frozen_before_any_job_arrives():
    connections = [s.make_consumer(1), s.make_consumer(2, blocked=False, idle_s=20)]
    assert list_cause_ids(run_diagnosis(lambda now: make_stack(now, consumers=connections))) == [
        "worker-frozen"
    ]


def test_a_silent_health_port_alone_proves_nothing():
    diagnosis = run_diagnosis(
        lambda _: {"processes": (s.make_process(), s.make_process("worker", ready=s.TIMED_OUT))}
    )
    assert (diagnosis.verdict, "worker-frozen" in diagnosis.unchecked) == ("unknown", True)


@pytest.mark.parametrize(
    ("role", "listening", "expected"),
    [("leader", 2, True), ("follower", 2, False), ("leader", 1, False)],
)
def test_a_second_main(role, listening, expected):
    redis = {
        "instances": [
            s.make_instance("main"),
            s.make_instance("main", 2, role=role),
            s.make_instance("worker"),
        ],
        "subscriber_counts": [SubscriberCounts(processes=listening + 1, workers=1)],
        "mains_listening": listening,
    }
    assert (
        list_cause_ids(run_diagnosis(lambda now: make_stack(now, workers=1, **redis)))
        == ["multiple-mains"] * expected
    )


@pytest.mark.parametrize("elected", [True, False])
def test_a_second_main_without_a_registry(elected):
    redis = {
        "instances": [],
        "subscriber_counts": [SubscriberCounts(processes=4, workers=2)],
        "mains_listening": 2,
    }
    cause_ids = list_cause_ids(
        run_diagnosis(lambda now: make_stack(now, leader_elected=elected, **redis))
    )
    assert cause_ids == ([] if elected else ["multiple-mains"])


def test_versions_by_metrics_where_there_is_no_registry():
    processes = (s.make_process(version="1.123.81"), s.make_process("worker", version="1.120.0"))
    [cause] = run_diagnosis(
        lambda now: make_stack(now, instances=[]) | {"processes": processes}
    ).causes
    assert (cause.rule, cause.alternative) == ("version-skew", None)
    assert "Main is on 1.123.81" in cause.fix


def test_a_frozen_worker_whose_connection_still_polls():
    handed_over = [s.make_job(1, -5), s.make_job(2, -5)]
    [cause] = run_diagnosis(lambda now: make_stack(now, (), handed_over) | REDIS_ONLY).causes
    assert (cause.rule, cause.alternative) == ("worker-frozen", None)


def test_replacing_a_dead_worker_never_scales_the_others_down():
    origin = Origin("worker.yaml")
    workers = Process(
        name="worker", origin=origin, role="worker", replicas=12, workload="deployment/worker"
    )
    deployment = Deployment(kind="kubernetes", files=(), processes=(workers,))
    [cause] = run_diagnosis(
        lambda now: make_overdue_stack(now, workers=1), deployment=deployment
    ).causes
    assert "--replicas=12" in cause.steps[-1].command


def test_the_deployment_explains_a_missing_worker():
    origin = Origin("compose.yaml", 3)
    main = Process(
        name="n8n",
        origin=origin,
        role="main",
        settings={"EXECUTIONS_MODE": Setting(origin, "queue")},
    )
    deployment = Deployment(kind="compose", files=("compose.yaml",), processes=(main,))
    [cause] = run_diagnosis(lambda now: make_stack(now, workers=0), deployment=deployment).causes
    assert cause.evidence[1].startswith("compose.yaml:3: ")


def test_without_client_list_a_freeze_shows_by_the_jobs_that_wait():
    silent = [
        s.make_instance("main"),
        s.make_instance("worker"),
        s.make_instance("worker", 2, heartbeat_age_s=25),
    ]
    assert list_cause_ids(
        run_diagnosis(lambda now: make_overdue_stack(now, instances=silent, **NO_CLIENT_LIST))
    ) == ["worker-frozen"]


def test_a_registry_that_is_filling_again_loses_no_worker():
    refilling = {"instances": [s.make_instance("main")], **NO_CLIENT_LIST}
    assert run_diagnosis(lambda now: make_stack(now, **refilling)).verdict == "healthy"


def test_a_silent_worker_that_is_handed_a_job_while_we_watch():
    silent = {"processes": (s.make_process(), s.make_process("worker", ready=s.TIMED_OUT))}
    [cause] = run_diagnosis(
        lambda now: make_stack(now, (), [s.make_job(1, 2)] * (now == 3)) | silent
    ).causes
    assert (cause.rule, bool(cause.alternative)) == ("worker-frozen", True)


EVICTED = s.make_redis_server(eviction_policy="volatile-lru", evicted_keys=20)
NO_LOCK = {"lock_s": None, "holder": None}


def make_lockless_stack(now, **redis):
    return make_stack(
        now, make_waiting([11]), [s.make_job(n, -9, -9, **NO_LOCK) for n in range(1, 11)], **redis
    )


def test_evicted_locks_do_not_get_busy_workers_restarted():
    (cause,) = run_diagnosis(lambda now: make_lockless_stack(now, server=EVICTED)).causes
    assert (cause.rule, cause.alternative.cause) == ("stalled-jobs", "a worker that died or hangs")
    assert "evicted" in cause.message
    assert [step.label for step in cause.steps][1:] == ["Stop evicting"]
    assert list_cause_ids(run_diagnosis(make_lockless_stack)) == ["worker-frozen"]


def test_an_old_eviction_does_not_mask_a_hung_or_dead_worker():
    hung = {"processes": (s.make_process(), s.make_process("worker", ready=s.TIMED_OUT))}
    assert list_cause_ids(
        run_diagnosis(lambda now: make_lockless_stack(now, server=EVICTED) | hung)
    ) == ["worker-frozen"]
    registry = [s.make_instance("main"), *(s.make_instance("worker", n) for n in (1, 2, 3))]
    gone = run_diagnosis(
        lambda now: make_lockless_stack(now, server=EVICTED, instances=registry, busy=False)
    )
    assert (gone.summary, gone.causes[0].alternative) == (
        "A worker died while it ran 10 jobs",
        None,
    )


def make_stale_job_stack(now, job, row, **queue):
    named = {row.id: row} if job.execution_id else {}
    return {
        "redis": s.make_redis(s.make_queue((), [job], now, **queue), now=now),
        "database": s.make_database(s.make_executions(row, job_rows=named), now=now),
    }


@pytest.mark.parametrize(
    "job",
    [
        s.make_job(1, -9, -9, **NO_LOCK),
        s.make_job(1, None, execution_id=None),
        s.make_job(1, None, execution_id=None, lock_s=20, holder="a"),
    ],
    ids=["no lock", "no lock or data", "no data"],
)
def test_a_job_left_over_from_a_run_that_ended_is_no_dead_worker(job):
    diagnosis = run_diagnosis(
        lambda now: make_stale_job_stack(now, job, s.make_row(1, "success", -9, -9, -5))
    )
    assert diagnosis.summary == "Nothing is stuck: idle, 2 workers"
    assert diagnosis.notes == ("Redis still shows 1 job as active whose run has ended.",)


def test_left_over_jobs_are_not_counted_when_bulls_counter_is_gone_too():
    job, row = s.make_job(1, -9, -9, **NO_LOCK), s.make_row(1, "success", -9, -9, -5)
    diagnosis = run_diagnosis(lambda now: make_stale_job_stack(now, job, row, last_job_id=0))
    assert diagnosis.summary == "Nothing is stuck: idle, 2 workers"


@pytest.mark.parametrize("named", ["1", None])
def test_a_job_with_no_lock_whose_run_has_not_ended_is_stalled(named):
    job = s.make_job(1, -9, -9, execution_id=named, **NO_LOCK)
    diagnosis = run_diagnosis(
        lambda now: make_stale_job_stack(now, job, s.make_row(1, "running", -9, -9))
    )
    assert diagnosis.verdict == "stalled-jobs"
