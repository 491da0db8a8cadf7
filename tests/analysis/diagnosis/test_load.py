import random

import pytest

from advisor.models.snapshot import NO_DATABASE, NO_REDIS
from tests import snapshots as s
from tests.analysis.diagnosis.scenarios import (
    COMPOSE_PROJECT,
    make_active,
    make_stack,
    make_waiting,
    run_diagnosis,
    simulate_queue,
)

SOURCES = {
    "both": {},
    "redis": {"database": NO_DATABASE, "processes": ()},
    "postgres": {"redis": NO_REDIS, "processes": ()},
}
sources = pytest.mark.parametrize("without", SOURCES.values(), ids=SOURCES)


def make_arrivals(step, since=-120):
    return [since + number * step for number in range(int((4 - since) / step))]


@sources
@pytest.mark.parametrize("seed", range(10))
def test_random_load_at_two_thirds_is_healthy(without, seed):
    rng = random.Random(seed)
    arrivals = sorted(rng.uniform(-30, 4) for _ in range(34 * 7))
    assert (
        run_diagnosis(lambda now: simulate_queue(now, arrivals, 1) | without).verdict == "healthy"
    )


@sources
@pytest.mark.parametrize("run_s", [0.5, 2, 7])
def test_a_burst_and_its_time_to_drain(without, run_s):
    # It arrived 5 s before a batch of runs ends within the samples, and 20 batches remain.
    arrived = 2.5 - run_s * (1 + 5 // run_s)
    jobs = 10 * (22 + int(5 // run_s))
    [cause] = run_diagnosis(
        lambda now: simulate_queue(now, [arrived] * jobs, run_s) | without
    ).causes
    figure, unit = cause.message.split()[-2:]
    assert cause.rule == "burst"
    assert float(figure) * (60 if unit == "min" else 1) == pytest.approx(20 * run_s, rel=0.2)


@sources
def test_a_burst_on_top_of_light_load_is_no_overload(without):
    arrivals = sorted([-20] * 300 + make_arrivals(1))
    assert run_diagnosis(lambda now: simulate_queue(now, arrivals, 2) | without).verdict == "burst"


def test_overload_and_the_workers_that_it_takes():
    [cause] = run_diagnosis(lambda now: simulate_queue(now, make_arrivals(1 / 9), 2)).causes
    assert (cause.rule, cause.alternative) == ("overload", None)
    assert cause.message.endswith("5 workers")  # 18 slots busy, at 80%, five a worker


def test_no_more_workers_are_offered_than_postgres_can_take():
    def make_parts(now):
        parts = simulate_queue(now, make_arrivals(1 / 9), 2)
        server = s.make_postgres(max_connections=13)
        return parts | {"database": parts["database"].model_copy(update={"postgres": server})}

    [cause] = run_diagnosis(make_parts, deployment=COMPOSE_PROJECT).causes
    assert cause.steps[0].command.endswith("--no-recreate --scale jobs=3 jobs")


@pytest.mark.parametrize("limit_name", ["role_limit", "database_limit"])
@pytest.mark.parametrize(("limit", "scales"), [(9, []), (10, ["jobs=3"]), (100, ["jobs=5"])])
def test_added_workers_fit_the_role_and_database_connection_limits(limit_name, limit, scales):
    server = s.make_postgres(6, **{limit_name: limit})  # Each worker adds a pool of 2.

    def make_parts(now):
        parts = simulate_queue(now, make_arrivals(1 / 9), 2)
        return parts | {"database": parts["database"].model_copy(update={"postgres": server})}

    [cause] = run_diagnosis(make_parts, deployment=COMPOSE_PROJECT).causes
    assert cause.rule == "overload"
    assert [step.command.split()[-2] for step in cause.steps] == scales


@pytest.mark.parametrize("since", [-12, -13, -14, -15.5])
def test_a_slight_overload_shows_while_waits_are_still_short(since):
    assert (
        run_diagnosis(lambda now: simulate_queue(now, make_arrivals(0.25, since), 3)).verdict
        == "overload"
    )


def test_an_overload_that_has_just_begun_may_be_a_burst():
    [cause] = run_diagnosis(lambda now: simulate_queue(now, make_arrivals(0.1, since=-5), 2)).causes
    assert (cause.rule, cause.alternative.cause) == ("overload", "a burst that is still arriving")


def test_long_runs_are_named():
    [cause] = run_diagnosis(
        lambda now: make_stack(now, make_waiting([11]), make_active(range(1, 11), now))
    ).causes
    assert cause.message == "All 10 slots on 2 workers held by “Sync orders”"
    assert cause.alternative is None


def test_long_runs_with_nobody_waiting_are_healthy():
    assert (
        run_diagnosis(
            lambda now: make_stack(now, (), make_active(range(1, 11), now), busy=True)
        ).verdict
        == "healthy"
    )


def test_slots_held_comes_before_the_overload_of_the_few_left():
    def make_parts(now):
        queue = simulate_queue(now, make_arrivals(0.5, since=-40), 2, slots=2)["redis"].queues[0]
        active = [*make_active(range(901, 909), now), *queue.active_jobs]
        return make_stack(now, queue.waiting_jobs, active, queue={"last_job_id": queue.last_job_id})

    assert [cause.rule for cause in run_diagnosis(make_parts).causes] == ["slots-held", "overload"]


@pytest.mark.parametrize(("queued", "own"), [(-299.8, True), (-100, False)])
def test_calls_to_its_own_webhook(queued, own):
    calls = make_waiting(range(11, 21), queued, priority=50, workflow_id="quote")
    parts = {"database": NO_DATABASE}
    [cause] = run_diagnosis(
        lambda now: make_stack(now, calls, make_active(range(1, 11), now)) | parts
    ).causes
    assert ("own webhook" in cause.message) == own


def test_a_clock_that_runs_ahead_makes_no_backlog():
    def make_parts(now):
        queue = s.make_queue(
            [s.make_job(10 * now + 9, now - 60)],
            [s.make_job(10 * now + 8, now - 60, now - 60)],
            now,
        )
        return {
            "redis": s.make_redis(queue, workers=1, busy=True, now=now),
            "database": NO_DATABASE,
        }

    assert run_diagnosis(make_parts).verdict == "healthy"


def make_capped_stack(now, **server):
    rows = [
        s.make_row(1, "running", -90, -90),
        s.make_row(2, "running", -80, -80),
        s.make_row(3, "new", -70),
    ]
    return {
        "redis": NO_REDIS,
        "processes": (),
        "database": s.make_database(s.make_executions(*rows), now=now, **server),
    }


def test_a_cap_on_sqlite_is_certain():
    diagnosis = run_diagnosis(
        lambda now: make_capped_stack(now, sqlite=True) | {"processes": (s.make_process(),)}
    )
    [cause] = diagnosis.causes
    assert (diagnosis.mode, cause.rule, cause.alternative) == ("regular", "concurrency-cap", None)
    assert "no-worker" in diagnosis.ruled_out


def test_what_a_dead_main_left_behind_is_no_cap():
    dead = {"processes": (s.make_process(ready=s.REFUSED),)}
    assert (
        run_diagnosis(lambda now: make_capped_stack(now, sqlite=True) | dead).verdict == "unknown"
    )
    assert (
        run_diagnosis(lambda now: make_capped_stack(now, sqlite=True)).causes[0].alternative.test
        == "give --n8n"
    )


@pytest.mark.parametrize(("sessions", "expected"), [(2, "concurrency-cap"), (6, "slots-held")])
def test_postgres_alone_cannot_distinguish_a_cap_from_held_slots(sessions, expected):
    [cause] = run_diagnosis(
        lambda now: make_capped_stack(now, server=s.make_postgres(sessions))
    ).causes
    assert cause.rule == expected
    assert "mode" in cause.alternative.cause


def make_subworkflow_stack(now, running, cores, ended=0):
    rows = [s.make_row(n, "running", -1, -1, mode="integrated") for n in range(100, 100 + running)]
    rows += [
        s.make_row(500 + n, "success", 0, 0, now, mode="integrated") for n in range(ended * now)
    ]
    workers = [s.make_process("worker", n, cpu_s=now * usage) for n, usage in enumerate(cores)]
    return make_stack(now, (), make_active([1], now), rows=rows) | {
        "processes": (s.make_process(), *workers)
    }


@pytest.mark.parametrize(
    ("running", "ended", "cores", "verdict", "is_certain"),
    [
        (1, 20, (0.9, 0.05), "hot-worker", True),
        (200, 0, (), "hot-worker", False),
        (1, 20, (), "hot-worker", False),
        (1, 5, (), "healthy", True),
        (1, 20, (0.6, 0.5), "healthy", True),
        (0, 0, (0.9, 0.05), "healthy", True),
    ],
)
def test_a_hot_worker(running, ended, cores, verdict, is_certain):
    diagnosis = run_diagnosis(lambda now: make_subworkflow_stack(now, running, cores, ended))
    assert diagnosis.verdict == verdict
    assert all(cause.alternative is None for cause in diagnosis.causes) == is_certain


@pytest.mark.parametrize(("joined", "verdict"), [(3, "unknown"), (0, "slots-held")])
def test_no_rate_is_taken_across_a_workers_arrival(joined, verdict):
    def make_parts(now):
        active = make_active(range(1, 11), now, taken=joined) if now >= joined else []
        return make_stack(now, make_waiting(range(11, 60)), active, workers=2 * (now >= joined))

    assert run_diagnosis(make_parts).verdict == verdict
