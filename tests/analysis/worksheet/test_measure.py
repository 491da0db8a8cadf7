from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from advisor.analysis.engine.context import Context
from advisor.analysis.sizing.replay import Replay
from advisor.analysis.worksheet.decide import evaluate_answers
from advisor.analysis.worksheet.measure import measure_answers
from advisor.analysis.worksheet.recommendations import list_recommendations
from advisor.common.formatting import MIB
from advisor.models.addresses import Addresses
from advisor.models.database import Database, Execution, Executions, Inventory
from advisor.models.history import Insights, to_datetime
from advisor.models.process import Health, Metrics, ProcessStatus
from advisor.models.snapshot import Snapshot
from tests.analysis.worksheet.cases import HEALTHY, make_answers, make_context, omit_answers
from tests.lab.history import generate_history, make_history

DAY_S = 86_400
NOW = datetime.now(UTC)


def measure_values(context):
    return {
        name: answer.value
        for name, answer in measure_answers(context).items()
        if answer.value is not None
    }


def make_hourly(days, **changes):
    """A history with one run per hour."""
    return replace(make_history(np.arange(0, days * DAY_S, 3600), 2), **changes)


def make_bursts(size, days=14):
    return make_history(np.repeat(np.arange(days + 1) * DAY_S, size), 10)


def replay_with_cap(history, cap):
    waited = Replay(history.runs).compute_waits(cap).astype(np.int32)
    return replace(history, runs=history.runs.replace_columns(waited=waited))


def make_samples(running, latency=0.01, cores=0.1, seconds=4, queued_for=None):
    queued = [Execution(id=1, status="new", created_at=NOW - timedelta(seconds=queued_for or 0))]
    rows = tuple(queued if queued_for else ())
    executions = Executions(running=running, queued=len(rows), queued_rows=rows)
    database = Database(
        engine="postgres", now=NOW, name="n8n", executions=executions, inventory=Inventory()
    )
    health = Health(ready=True, latency_s=latency)
    return tuple(
        Snapshot(
            taken_at=NOW + timedelta(seconds=second),
            database=database,
            processes=(
                ProcessStatus(
                    role="main", url="main", health=health, metrics=Metrics(cpu_s=cores * second)
                ),
            ),
        )
        for second in range(0, seconds + 1, 2)
    )


def get_verdict_id(history):
    measured = measure_answers(make_context(history=history))
    user_answers = make_answers(omit_answers(HEALTHY, "peak", "volume", "waits"))
    verdict = evaluate_answers({**measured, **user_answers}).verdict
    return verdict and verdict.id


def test_two_weeks_of_low_load_answer_the_load_questions():
    measured = measure_values(make_context(history=make_hourly(14)))
    assert measured.items() >= {"peak": 1, "volume": 24, "waits": False, "ingress": False}.items()
    assert get_verdict_id(make_hourly(14)) == "stay-regular"
    assert get_verdict_id(make_hourly(14, pruned=True)) == "stay-regular"


@pytest.mark.parametrize(
    ("history", "reason"),
    [
        (make_hourly(3), "the history spans 3 days"),
        (make_hourly(2, pruned=True), "pruning left 47 h"),
        (make_hourly(14, missing_ids=5000), "of the runs were saved"),
        (make_history(np.arange(0, DAY_S, 3600), 2, days_ago=20), "the history spans 23 h"),
        (make_history([], []), "no production execution is saved"),
    ],
    ids=["short", "pruned", "unsaved", "long stopped", "empty"],
)
def test_incomplete_history_never_rules_out_a_symptom(history, reason):
    measured = measure_answers(make_context(history=history))
    assert reason in measured["peak"].source
    assert False not in [
        answer.value for answer in measured.values() if isinstance(answer.value, bool)
    ]
    assert get_verdict_id(history) is None


def test_insights_give_the_volume_that_pruning_has_hidden():
    insights = Insights(NOW - timedelta(days=20), 200_000, {})
    volume = measure_answers(make_context(history=make_hourly(1, pruned=True, insights=insights)))[
        "volume"
    ]
    assert (volume.value, volume.is_lower_bound) == (pytest.approx(10_000, rel=0.01), False)


def test_symptoms_count_in_a_short_history():
    measured = measure_values(make_context(history=replay_with_cap(make_bursts(30, days=0), 6)))
    assert (measured["waits"], measured["cap"], measured["peak"]) == (True, 6, 6)


def test_a_cap_is_read_from_the_waits_of_a_mixed_load():
    assert (
        measure_values(make_context(history=replay_with_cap(generate_history(30_000), 7)))["cap"]
        == 7
    )


def test_runs_that_are_still_queued_do_not_hide_the_cap():
    history = replay_with_cap(make_bursts(60, days=0), 6)
    arrived = history.runs.arrived[0]
    cut = history.runs.replace_columns(waited=np.minimum(history.runs.waited, 45_000))
    measured = measure_values(
        make_context(history=replace(history, runs=cut, read_at=to_datetime(arrived + 45_000)))
    )
    assert (measured["cap"], measured["waits"]) == (6, True)


def test_cap_is_detected_despite_idle_slots_between_runs():
    waves = make_history(np.zeros(18), 3, waited_s=np.arange(18) // 6 * 3.2)
    assert measure_values(make_context(history=waves))["cap"] == 6


def test_slow_starts_are_no_cap():
    blocked = make_history(np.arange(30) / 10, 60, waited_s=1 + np.arange(30) / 5)
    assert "cap" not in measure_values(make_context(history=blocked))
    assert "cap" not in measure_values(make_context(history=generate_history(30_000)))


def test_a_cap_that_has_been_lifted_is_not_reported_nor_are_its_waits():
    arrived = np.repeat([0, DAY_S], [30, 20])
    waited = np.concatenate([np.arange(30) // 6 * 10, np.zeros(20)])
    assert not {"cap", "waits"} & set(
        measure_values(make_context(history=make_history(arrived, 10, waited)))
    )


def test_a_peak_counts_as_everyday_traffic_only_when_it_recurs():
    assert measure_values(make_context(history=make_bursts(30)))["real-traffic"] is True
    once = make_history([*range(0, 14 * DAY_S, 3600), *[DAY_S] * 30], 10)
    assert "real-traffic" not in measure_values(make_context(history=once))


def test_one_workflow_is_the_cause_only_when_its_slow_runs_fill_the_peak():
    light = np.arange(0, 14 * DAY_S, 3600)

    def measure_heavy(count, seconds):
        arrived, ran = [*light, *[DAY_S] * count], [1] * len(light) + [seconds] * count
        history = make_history(arrived, ran, workflow=[0] * len(light) + [1] * count)
        return measure_answers(make_context(history=history))["one-workflow"]

    assert measure_heavy(20, 300).value is True
    assert '"Quote a price"' in measure_heavy(20, 300).source
    assert measure_heavy(2000, 1).value is None
    assert measure_values(make_context(history=generate_history(30_000)))["one-workflow"] is False


def test_the_caps_wait_is_replayed():
    context = make_context(history=make_bursts(30))
    answers = make_answers(HEALTHY | {"editor": "under-load", "peak": 30})
    first = list_recommendations(evaluate_answers(answers).verdict, answers, {}, context)[0]
    assert first.command.endswith("=15")
    assert "waits 10 s at p95" in first.text


@pytest.mark.parametrize(
    ("size", "days", "large"), [(9 * MIB, 1, True), (MIB, 14, False), (MIB, 1, None)]
)
def test_payload_sizes(size, days, large):
    history = make_hourly(days, largest_binary_bytes=size, largest_json_bytes=1000)
    assert measure_values(make_context(history=history)).get("large-payloads") is large


@pytest.mark.parametrize(
    ("samples", "history", "editor"),
    [
        (make_samples(20, latency=2), make_hourly(1), "under-load"),
        (make_samples(28), make_bursts(30), "fine"),
        (make_samples(3), make_bursts(30), None),
        (make_samples(30), make_bursts(30, days=1), None),
        (make_samples(0, latency=2), make_bursts(30), None),
        (make_samples(20, latency=2, seconds=0), make_bursts(30), None),
    ],
    ids=["slow", "fast at peak", "low load", "peak unknown", "idle", "one sample"],
)
def test_latency_answers_only_under_load(samples, history, editor):
    answer = measure_answers(Context(samples, history))["editor"]
    assert answer.value == editor
    assert "main answers in" in answer.source


@pytest.mark.parametrize(
    ("cores", "seconds", "cpu"),
    [(0.95, 60, "n8n"), (0.82, 60, "n8n"), (0.78, 60, None), (0.95, 10, None), (0.2, 60, None)],
)
def test_only_sustained_cpu_use_is_saturation(cores, seconds, cpu):
    assert measure_values(Context(make_samples(20, cores=cores, seconds=seconds))).get("cpu") == cpu


@pytest.mark.parametrize(
    ("running", "age", "waits"), [(2, 30, True), (2, 1, None), (0, 30, None), (2, DAY_S, None)]
)
def test_executions_queued_now(running, age, waits):
    assert measure_values(Context(make_samples(running, queued_for=age))).get("waits") is waits


@pytest.mark.parametrize(
    ("host", "hosting"), [("acme.app.n8n.cloud", "cloud"), ("app.n8n.cloud.example", None)]
)
def test_cloud_is_known_by_its_address(host, hosting):
    snapshot = Snapshot(taken_at=NOW, addresses=Addresses(n8n=f"https://{host}"))
    assert measure_values(Context((snapshot,))).get("hosting") == hosting


def test_with_no_source_nothing_is_measured():
    assert measure_answers(make_context()) == {}
