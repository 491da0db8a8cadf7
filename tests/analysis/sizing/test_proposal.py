from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from advisor.analysis.sizing import forecast as forecast_module
from advisor.analysis.sizing.cpu import remove_contention
from advisor.analysis.sizing.inputs import get_user_inputs
from advisor.analysis.sizing.proposal import propose_fleet
from advisor.analysis.sizing.replay import Replay
from advisor.analysis.sizing.timeline import compute_percentiles
from advisor.models.database import Sessions
from advisor.models.history import Runs
from advisor.models.process import Pool
from tests import snapshots as fake
from tests.lab.history import generate_history, make_history

EMPTY_CONTEXT = fake.make_context(
    fake.make_snapshot(redis=fake.NO_REDIS, database=fake.REFUSED, processes=())
)


def make_proposal(history=None, context=EMPTY_CONTEXT, **user_values):
    return propose_fleet(replace(context, history=history) if history else context, user_values)


def make_hourly_bursts(size, seconds=10):
    return make_history(np.repeat(np.arange(48) * 3600, size), seconds)


@pytest.mark.parametrize(
    ("user_values", "fleet"),
    [
        ({}, (2, 10)),
        ({"vcpus": 1}, (2, 10)),
        ({"vcpus": 8, "workload": "io"}, (4, 15)),
        ({"vcpus": 7, "workload": "cpu"}, (3, 5)),
        ({"vcpus": 64, "ram_gib": 4}, (3, 10)),
        ({"vcpus": 64, "max_connections": 20}, (4, 10)),
    ],
)
def test_the_default_fleet_stays_within_the_host_limits(user_values, fleet):
    proposal = make_proposal(**user_values)
    assert (proposal.fleet, proposal.basis, proposal.fits) == (fleet, "rule of thumb", True)


def test_insufficient_history_is_replayed_but_does_not_choose_the_fleet():
    short = make_history([0] * 60, 10)
    assert (make_proposal(short, vcpus=8).fleet, make_proposal(short).basis) == (
        (4, 10),
        "rule of thumb",
    )
    assert make_proposal(make_history([0], 1)).status == "warn"
    assert make_proposal(short, workers=2, concurrency=5).replayed.prediction.waits.max == 50


@pytest.mark.parametrize(("seed", "target"), [(1, 5), (2, 1), (3, 0), (4, 0.5)])
def test_the_recommendation_is_the_smallest_that_holds_with_one_down(seed, target):
    history = generate_history(40_000, days=3, seed=seed)
    replay = Replay(make_proposal(history).forecast.runs)
    smallest = next(
        (workers, concurrency)
        for workers in range(2, 50)
        for concurrency in (10, 15, 20)
        if compute_percentiles(replay.compute_waits((workers - 1) * concurrency)).p95 <= target
    )
    assert make_proposal(history, target_wait=target).fleet == smallest


def test_a_run_holds_its_slot_while_it_is_loaded():
    proposal = make_proposal(make_history([0] * 101, 0.05, waited_s=0.01), workers=1, concurrency=1)
    assert proposal.replayed.prediction.waits.max == 6


def test_half_a_fleet_is_completed():
    assert make_proposal(make_hourly_bursts(60), workers=5).fleet == (5, 15)
    assert make_proposal(make_hourly_bursts(60), concurrency=30).fleet == (3, 30)


def test_a_host_that_is_too_small_fails_and_names_a_sufficient_fleet():
    proposal = make_proposal(make_hourly_bursts(100), vcpus=6)
    assert (proposal.fleet, proposal.status) == ((3, 20), "fail")
    assert proposal.findings["Wait"].fix == (
        "6 workers × 20 would hold with one down, given more CPU."
    )


def test_postgres_nodes_can_make_more_workers_at_lower_concurrency_the_fit():
    history = make_hourly_bursts(52)
    assert make_proposal(history, node_credentials=2, max_connections=200).fleet == (4, 20)
    assert make_proposal(history, node_credentials=2, max_connections=150).fleet == (6, 10)


def test_a_provided_fleet_is_evaluated_with_its_neighbors():
    proposal = make_proposal(make_hourly_bursts(40), workers=2, concurrency=20)
    assert "but 10 s with a worker down" in proposal.findings["Wait"].summary
    assert [
        (str(candidate.fleet), candidate.prediction.peak_queue)
        for candidate in proposal.list_neighbors()
    ] == [
        ("1 × 20", 20),
        ("2 × 15", 10),
        ("2 × 20", 0),
        ("2 × 25", 0),
        ("3 × 20", 0),
    ]


def test_the_overall_p95_does_not_hide_the_worst_hour():
    history = make_history([*range(0, 400_000, 100), *[200_000] * 150], 10)
    proposal = make_proposal(history)
    assert proposal.status == "warn"
    assert "in the worst hour" in proposal.findings["Wait"].summary


@pytest.mark.parametrize(
    ("user_values", "limit", "fix"),
    [
        ({"pool_size": 20}, "Postgres", "lower DB_POSTGRESDB_POOL_SIZE to 13"),
        ({"node_credentials": 2}, "Postgres", "Raise max_connections to 200"),
        ({"vcpus": 4}, "CPU", "Run 2 workers"),
        ({"ram_gib": 4}, "RAM", "8 GiB"),
        ({"ram_gib": 8, "response_mib": 60, "responses": 40}, "RAM", "11 GiB"),
    ],
)
def test_a_plan_that_does_not_fit_says_what_to_change(user_values, limit, fix):
    proposal = make_proposal(workers=4, concurrency=20, **user_values)
    assert (proposal.status, proposal.limits[limit].status) == ("fail", "fail")
    assert fix in proposal.limits[limit].fix


@pytest.mark.parametrize(
    ("user_values", "warning"),
    [
        ({"workers": 1}, "unattended"),
        ({"workers": 5}, "look at the workflows"),
        ({"concurrency": 20, "workload": "cpu"}, "do not speed up"),
    ],
)
def test_an_unusual_fleet_is_a_warning(user_values, warning):
    assert warning in make_proposal(**user_values).findings["Fleet"].summary
    assert make_proposal(workers=4, concurrency=20).findings == {}


def test_the_stack_fills_in_what_it_shows():
    others = [Sessions(role="grafana", database="n8n", count=30)]
    server = fake.make_postgres(others=others, max_connections=60, role_limit=25)
    sample = fake.make_snapshot(
        database=fake.make_database(server=server),
        redis=fake.make_redis(
            instances=[fake.make_instance("main"), fake.make_instance("webhook")]
        ),
        processes=(fake.make_process(pool=Pool(size=4, active=0, pending=0)),),
    )
    proposal = make_proposal(context=fake.make_context(sample))
    budget = proposal.requirements.connections
    assert (budget.n8n, budget.needed, budget.available) == (16, 55, 57)
    assert proposal.status == "warn"
    assert (
        "role"
        in make_proposal(context=fake.make_context(sample), workers=4).limits["Postgres"].summary
    )


def test_sqlites_pool_is_not_taken_for_the_postgres_pool():
    main = fake.make_process(pool=Pool(size=4, active=0, pending=0))
    sample = fake.make_regular_snapshot(sqlite=True, processes=(main,))
    assert make_proposal(context=fake.make_context(sample)).requirements.plan.pool_size == 2


def test_ram_that_the_processes_alone_nearly_fill_is_a_warning():
    assert [make_proposal(workers=9, ram_gib=gib).limits["RAM"].status for gib in (8, 10)] == [
        "warn",
        "pass",
    ]


def test_responses_must_fit_redis():
    sample = fake.make_snapshot(
        redis=fake.make_redis(server=fake.make_redis_server(max_memory=100 << 20))
    )
    statuses = [
        make_proposal(None, fake.make_context(sample), response_mib=mib).status for mib in (8, 20)
    ]
    assert statuses == ["pass", "fail"]


@pytest.mark.parametrize("times", [0.5, 2.5, 10])
def test_growth_scales_the_volume_and_keeps_bursts(times):
    runs = make_hourly_bursts(100).runs
    scaled = forecast_module.scale_runs(runs, times)
    assert len(scaled) == pytest.approx(times * len(runs), rel=0.03)
    assert Replay(scaled).demand == pytest.approx(times * 100, rel=0.25)
    assert (np.diff(scaled.arrived) >= 0).all()


def test_growth_past_the_limit_replays_the_busiest_window(monkeypatch):
    monkeypatch.setattr(forecast_module, "MAX_RUNS", 5000)
    history = make_history([*range(0, 400_000, 100), *[200_000] * 150], 10)
    forecast = make_proposal(history, growth=10).forecast
    assert len(forecast.runs) <= 5000
    assert forecast.window_s < 50_000
    assert forecast.count_sufficient_workers(1) >= 1490


def test_slots_do_not_replace_cores():
    history = make_hourly_bursts(20, seconds=2)
    assert make_proposal(history, workload="io").fleet == (2, 10)
    # Three rounds of 2 s take seven cores, and one worker is down.
    assert make_proposal(history, workload="cpu").fleet == (8, 5)
    wide = make_proposal(history, workload="cpu", workers=2, concurrency=50)
    assert (wide.replayed.prediction.waits.p95, wide.status) == (0, "fail")


def test_runs_that_shared_a_core_are_not_slowed_twice():
    contended = Runs.from_columns([0, 0, 0, 0, 9000], [8000, 8000, 8000, 8000, 2000])
    assert remove_contention(contended, workers=1, share=1).ran.tolist() == [2000] * 5


def test_runs_that_had_the_core_one_after_another_come_out_alike():
    # Each computed for a second, in order of arrival, while the queue grew.
    arrived = np.arange(20) * 100
    runs = Runs.from_columns(arrived, 1000 * np.arange(1, 21) - arrived)
    alone = remove_contention(runs, workers=1, share=1).ran
    assert alone.sum() == pytest.approx(20_000, abs=20)
    assert alone[1:].tolist() == pytest.approx([1000] * 19, rel=0.05)


def test_contention_is_computed_per_worker():
    # Round-robin: the first and the third run shared a worker, while the other had ended.
    runs = Runs.from_columns([0, 1, 2], [4000, 100, 4000])
    assert remove_contention(runs, workers=2, share=1).ran.tolist() == [2001, 100, 2001]
    history = make_hourly_bursts(20, seconds=40)
    assert make_proposal(history, workload="cpu", past_workers=1).fleet == (8, 5)


@pytest.mark.parametrize(("cores_used", "every_s", "share"), [(0.205, 5, 0.2), (0.02, 500, None)])
def test_the_cpu_share_comes_from_metrics_when_there_was_enough_work(cores_used, every_s, share):
    history = make_history(np.arange(0, 100_000, every_s), 10, days_ago=100_000 / 86_400)
    started = history.read_at - timedelta(seconds=50_000)
    workers = [
        fake.make_process("worker", n, started_at=started, cpu_s=cores_used * 50_000) for n in "12"
    ]
    inputs = make_proposal(history, fake.make_context(fake.make_snapshot(processes=workers))).inputs
    assert inputs["cpu_share"] == (share and pytest.approx(share, abs=0.02))
    assert ("/metrics" in inputs.cpu_share.source) == bool(share)


def test_only_user_values_are_read_back_from_the_record():
    section = make_proposal(vcpus=8, workload="io", growth=2.5, mains=2).inputs.to_section() | {
        "mains": "two"
    }
    assert get_user_inputs({"sizing": section}) == {"vcpus": 8, "workload": "io", "growth": 2.5}
    assert get_user_inputs({}) == {}
