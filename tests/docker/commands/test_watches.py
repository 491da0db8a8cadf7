"""The `watch` commands run for hours, so each is interrupted once it has begun to watch."""

import socket
from pathlib import Path

import pytest

from advisor.actions.records import open_record
from advisor.procedures.store import read_record
from advisor.sources.recording import Recording
from tests.docker.commands.offered_commands import export_offers, interrupt_offer
from tests.docker.commands.queue_stack import RECORD
from tests.lab.docker_engine import BRIDGE_ADDRESS

pytestmark = pytest.mark.docker


def run_watch(stack, procedure_id, step_id, label, expected_message="watching"):
    offer = export_offers(procedure_id, "--docker", "--record", RECORD)[step_id, label]
    return interrupt_offer(stack.project, offer, expected_message)


def count_recorded_workers(name):
    return len(Recording(Path(name)).get_snapshot().redis.consumers)


def test_the_pager_watch(stack):
    label = "Exits 1 after 15 minutes of climbing, for any pager"
    assert "2 workers" in run_watch(stack, "operations", "owner", label)


@pytest.mark.parametrize(
    ("procedure_id", "step_id", "label", "recording"),
    [
        ("main-pegged", "elsewhere", "Record the busy hour", "main.n8nrec"),
        ("stuck-in-queued", "unexplained", "Record it for a colleague", "incident.n8nrec"),
    ],
)
def test_an_incident_is_recorded(stack, procedure_id, step_id, label, recording):
    run_watch(stack, procedure_id, step_id, label)
    assert count_recorded_workers(recording) == 2


def test_the_watch_after_the_switch_compares_with_the_baseline(stack):
    def get_evidence():
        (measurement,) = read_record(RECORD)[0].measurements.values()
        return measurement.model_dump_json()

    label = "Record a baseline to compare with, in a busy hour before the window"
    run_watch(stack, "switch", "recheck", label)
    assert count_recorded_workers("before.n8nrec") == 2

    run_watch(stack, "switch", "watch", "The same, with no baseline")
    assert "No baseline" in get_evidence()
    Path("after.n8nrec").unlink()

    label = "Run it under tmux or systemd; the same line resumes it"
    run_watch(stack, "switch", "watch", label)
    assert "No baseline" not in get_evidence()
    assert count_recorded_workers("after.n8nrec") == 2


def test_a_class_over_its_quota_is_flagged(stack):
    section = {
        "slots": {"interactive": 10, "bulk": 0},
        "workflows": {"bulk": {"hold": "Hold a slot"}},
    }
    open_record(RECORD).change(lambda record: record.sections.update(isolation=section))
    # The server never answers, so the execution holds its slot until the socket is closed.
    with socket.create_server((BRIDGE_ADDRESS, 0)) as server:
        url = f"http://{BRIDGE_ADDRESS}:{server.getsockname()[1]}/"
        execution_id = stack.call_webhook("hold", url=url)
        server.settimeout(60)
        with server.accept()[0]:
            label = "Flag a class that is over its allowance"
            summary = run_watch(stack, "isolation", "enforcement", label, "bulk work holds 1 slot")
    assert "Hold a slot" in summary
    stack.wait_for_status(execution_id, "error")
