from dataclasses import replace

import pytest

from advisor.analysis.diagnosis.runner import diagnose
from advisor.analysis.engine.checks import run_check
from advisor.analysis.mode import detect_mode
from advisor.analysis.worksheet.measure import measure_answers
from advisor.models.deployment import Deployment, Origin, Process, Setting
from advisor.models.redis import SubscriberCounts
from advisor.reports.diagnosis import build_diagnosis_report
from advisor.reports.sources import list_source_statuses
from advisor.reports.text import render_text
from tests import snapshots as s

ORIGIN = Origin("compose.yaml", 7)


def make_deployment(mode):
    settings = {"EXECUTIONS_MODE": Setting(ORIGIN, mode)} if mode else {}
    main = Process(name="n8n", origin=ORIGIN, role="main", settings=settings)
    return Deployment(kind="compose", files=("compose.yaml",), processes=(main,))


@pytest.mark.parametrize(
    ("configured", "mode"), [("queue", "queue"), (None, "regular"), ("Queue", "regular")]
)
def test_the_deployment_gives_the_mode_when_the_servers_do_not(configured, mode):
    actual = detect_mode(
        s.make_context(s.make_regular_snapshot(), deployment=make_deployment(configured))
    )
    assert (actual.name, "compose.yaml:7" in actual.evidence) == (mode, True)


def test_the_running_mode_overrides_the_configured_mode():
    assert detect_mode(s.make_context(deployment=make_deployment("regular"))).name == "queue"


@pytest.mark.parametrize(
    ("sessions", "stopped", "mode"), [(1, -1, "regular"), (1, -600, "unknown"), (4, -1, "unknown")]
)
def test_a_run_with_no_worker_on_postgres_means_regular(sessions, stopped, mode):
    rows = s.make_executions(s.make_row(1, "success", stopped, stopped, stopped))
    snapshot = s.make_regular_snapshot(
        database=s.make_database(rows, server=s.make_postgres(sessions))
    )
    assert detect_mode(s.make_context(snapshot)).name == mode


def test_the_registry_entry_of_a_killed_main_is_ignored():
    stale = s.make_redis(
        workers=0, subscriber_counts=[SubscriberCounts(processes=0, workers=0)], clients_by_db={}
    )
    assert detect_mode(s.make_context(s.make_regular_snapshot(redis=stale))).name == "unknown"


def build_containers(mode, configured, is_stopped=False):
    field = "stopped_containers" if is_stopped else "containers"
    main = replace(make_deployment(mode).mains[0], **{field: ("n8n-1",)})
    files = make_deployment(configured) if configured else None
    return Deployment(kind="docker", files=(), processes=(main,), configured=files)


@pytest.mark.parametrize(
    ("source", "running", "configured", "status"),
    [
        (make_deployment("regular"), "unknown", "regular", "unknown"),
        (make_deployment("queue"), "unknown", "queue", "fail"),
        (build_containers("regular", "regular"), "regular", "regular", "pass"),
        (build_containers("regular", None), "regular", "unknown", "pass"),
        (build_containers("regular", "queue"), "regular", "queue", "warn"),
        (build_containers("queue", "regular"), "queue", "regular", "fail"),
        (build_containers("regular", "regular", is_stopped=True), "unknown", "regular", "fail"),
    ],
)
def test_only_a_live_main_gives_the_running_mode(source, running, configured, status):
    context = s.make_context(s.make_regular_snapshot(), deployment=source)
    mode = detect_mode(context)
    assert (mode.running, mode.configured) == (running, configured)
    assert run_check("regular-mode", context).status == status


@pytest.mark.parametrize(
    "source", [make_deployment("regular"), build_containers("regular", "regular")]
)
def test_regular_mode_fails_while_main_does_not_answer(source):
    snapshot = s.make_regular_snapshot(sqlite=True, processes=(s.make_process(ready=s.REFUSED),))
    assert run_check("regular-mode", s.make_context(snapshot, deployment=source)).status == "fail"


@pytest.mark.parametrize(("configured", "status"), [("queue", "pass"), ("regular", "warn")])
def test_queue_mode_warns_when_the_next_restart_would_end_it(configured, status):
    context = s.make_context(deployment=build_containers("queue", configured))
    assert run_check("queue-mode", context).status == status


@pytest.mark.parametrize(("configured", "is_pending"), [("queue", True), ("regular", False)])
def test_sources_and_diagnose_show_a_pending_restart(configured, is_pending):
    context = s.make_context(
        s.make_regular_snapshot(), deployment=build_containers("regular", configured)
    )
    report = build_diagnosis_report(diagnose(context))
    keys = ("mode", "running_mode", "configured_mode", "restart_pending")
    assert [report.data[key] for key in keys] == ["regular", "regular", configured, is_pending]
    for text in (render_text(report), list_source_statuses(context)[0].summary):
        assert ("running regular, configured queue: restart pending" in text) == is_pending


def test_files_alone_are_reported_as_configured():
    context = s.make_context(s.make_regular_snapshot(), deployment=make_deployment("queue"))
    assert "configured queue, running mode unknown" in list_source_statuses(context)[0].summary
    assert build_diagnosis_report(diagnose(context)).data["mode"] == "unknown"
    assert run_check("uses-a-queue", context).status == "unknown"


@pytest.mark.parametrize(("base_mode", "answer"), [("regular", None), ("", "queue")])
def test_an_overlay_on_disk_does_not_answer_the_worksheet(base_mode, answer):
    files = replace(make_deployment("queue"), base_mode=base_mode)
    assert (
        measure_answers(s.make_context(s.make_regular_snapshot(), deployment=files))["mode"].value
        == answer
    )
