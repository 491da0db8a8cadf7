"""Lazy facts are loaded for the checks that require them, and are evaluated once."""

import tomllib
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from advisor.actions.demo import get_recording_path
from advisor.actions.drift import probe_drift
from advisor.actions.poller import Poller
from advisor.actions.stack import ReplayedStack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.deployment.rule_context import DEPLOYMENT_RULES
from advisor.analysis.engine.checks import run_check
from advisor.analysis.workflows.rule_context import WORKFLOW_RULES
from advisor.procedures.record import Record
from tests.lab.process import wait_until
from tests.tui.driver import run_app

SIGNED_RECORD = Path(__file__).parents[1] / "compatibility/0.2.0/signed-cutover.toml"
RECORDING = get_recording_path("switch")


@pytest.fixture
def loaded_facts(monkeypatch):
    names, load = set(), ReplayedStack.load_fact

    def trace_load(stack, name, *args):
        names.add(name)
        return load(stack, name, *args)

    monkeypatch.setattr(ReplayedStack, "load_fact", trace_load)
    return names


@pytest.fixture
def evaluation_counts(monkeypatch):
    counts = Counter()
    for family, rule_id in ((DEPLOYMENT_RULES, "sqlite"), (WORKFLOW_RULES, "no-error-workflow")):
        rule = replace(
            family.rules[rule_id], function=lambda *_, name=family.name: counts.update([name])
        )
        monkeypatch.setitem(family.rules, rule_id, rule)
    return counts


def wait_for_poll(poller):
    """The second poll that ends began after the call, and so has read the files again."""
    for _ in range(2):
        samples = poller.samples
        poller.poll_now()
        wait_until(lambda samples=samples: poller.samples is not samples, "a snapshot")


def test_deployment_rules_run_again_only_when_a_file_changes(evaluation_counts):
    path = Path("main.env")
    path.write_text("N8N_PORT=1\n")
    with closing(Poller(TargetOptions(from_paths=(path,)), lambda: None)) as poller:
        poller.start()
        run_check("deployment-sound", poller.get_context())
        count = evaluation_counts["deployment"]
        wait_for_poll(poller)
        run_check("stop-grace", replace(poller.get_context(), attempt_number=2))
        assert evaluation_counts["deployment"] == count > 0
        path.write_text("N8N_PORT=2\n")
        wait_for_poll(poller)
        run_check("deployment-sound", poller.get_context())
        assert evaluation_counts["deployment"] == 2 * count


def test_workflow_rules_run_once_when_the_workflows_are_loaded(evaluation_counts):
    with closing(Poller(TargetOptions(replay=RECORDING), lambda: None)) as poller:
        poller.request_facts("workflows")
        wait_until(lambda: not poller.progress, "the workflows")
        count = evaluation_counts["workflows"]
        for check_id in ("writes-idempotent", "retries-bounded"):
            context = replace(poller.get_context(), attempt_number=2)
            assert run_check(check_id, context).status != "unknown"
        assert evaluation_counts["workflows"] == count > 0


@pytest.mark.parametrize(
    ("check_id", "expected"), [("redis-usable", set()), ("pruning-on", {"storage"})]
)
def test_drift_loads_only_what_the_recorded_checks_require(loaded_facts, check_id, expected):
    document = tomllib.loads(SIGNED_RECORD.read_text())
    at = document["created_at"]
    evidence = {"title": "T", "status": "pass", "summary": "S", "stack": "production", "at": at}
    step = {"number": 1, "title": "T", "why": "W", "state": "done", "at": at}
    steps = {"only": step | {"evidence": {check_id: evidence}}}
    run = {"title": "T", "kind": "checklist", "current": "only", "steps": steps}
    record = Record(title="T", created_at=at, created_by="me", procedures={"operations": run})
    drift = probe_drift(record, TargetOptions(replay=RECORDING))
    assert check_id in [recheck.name for recheck in drift.rechecks]
    assert loaded_facts == expected


async def test_a_runbook_loads_only_what_its_open_step_requires(loaded_facts):
    async with run_app("--replay", RECORDING, screen_id="procedure:response-too-large") as ui:
        await ui.wait_for_jobs()
        assert loaded_facts == set()
        tracker = ui.app.screen.tracker
        while tracker.step.id != "shrink":
            tracker.skip_step("Only the step that reads the workflows matters", {})
        ui.app.screen.refresh_data()
        await ui.wait_until(lambda: loaded_facts, "a lazy fact")
        await ui.wait_for_jobs()
        assert loaded_facts == {"workflows"}


async def test_a_checklist_loads_what_any_of_its_steps_requires(loaded_facts):
    async with run_app("--replay", RECORDING, screen_id="procedure:design-before-scale") as ui:
        await ui.wait_until(lambda: len(loaded_facts) > 1, "the lazy facts")
        await ui.wait_for_jobs()
        assert loaded_facts == {"workflows", "storage"}
