import os
import subprocess
from pathlib import Path

import pytest

from advisor.actions.demo import get_recording_path
from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.engine.context import Context
from advisor.procedures.library import find_unknown_names, load_procedures
from advisor.procedures.schema import END
from advisor.procedures.step_evaluation import evaluate_step
from tests.cli.run import run_cli
from tests.lab.postgres import PASSWORD
from tests.lab.process import require_program
from tests.lab.tables import create_tables
from tests.recorded import write_recording
from tests.snapshots import NO_REDIS, make_snapshot
from tests.tui.driver import run_app

LIBRARY = load_procedures()
RUNBOOKS = [
    procedure
    for procedure in LIBRARY.values()
    if procedure.kind == "runbook" and procedure.id != "rollback"
]
STUCK = "procedure:stuck-in-queued"


@pytest.mark.parametrize("runbook", RUNBOOKS, ids=lambda runbook: runbook.id)
def test_every_step_can_be_reached_and_leads_to_the_end(runbook):
    assert find_unknown_names(runbook, LIBRARY) == []
    ids = [step.id for step in runbook.steps]
    reached = {ids[0]}
    for step, next_id in zip(runbook.steps, [*ids[1:], END], strict=True):
        assert step.id in reached
        targets = {step.branch.yes, step.branch.no} if step.branch else {step.next or next_id}
        # Targets only point forward, so that no step's evidence is overwritten.
        assert targets <= {END, *ids[ids.index(step.id) + 1 :]}
        reached |= targets


def test_the_queries_run_on_real_servers(redis_server, database):
    create_tables(database, schema="Odd one", prefix="x_")
    stack = open_stack(TargetOptions(redis=redis_server.url, postgres=database.url))
    context = Context((stack.take_snapshot(),))
    stack.close()
    commands = {
        text
        for runbook in RUNBOOKS
        for step in runbook.steps
        for _, text in evaluate_step(step, context, {}).commands
        if text.startswith(("psql", "redis-cli"))
    }
    assert len(commands) >= 8
    path = f"{Path(require_program('psql')).parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "PGPASSWORD": PASSWORD}
    for command in commands:
        result = subprocess.run(command, shell=True, env=env, capture_output=True, text=True)
        assert not result.stderr and "ERR" not in result.stdout, command


@pytest.mark.parametrize(
    ("scenario", "step"),
    [
        ("switch", "Wait, or raise the cap"),
        ("no-worker", "Put a worker on this queue"),
        ("burst", "See the queue drain"),
        ("overload", "Add workers, or shed load"),
        ("slots-held", "Free the slots"),
        ("postgres-blocked", "Free Postgres"),
        ("lost-jobs", "Account for the lost jobs"),
        ("healthy", "No cause found"),
    ],
)
async def test_stuck_in_queued_selects_its_branches_on_a_recorded_incident(scenario, step):
    async with run_app("--replay", get_recording_path(scenario), screen_id=STUCK) as ui:
        await ui.wait_for_text(step)


async def test_it_asks_only_what_the_probes_cannot_answer(tmp_path):
    path = write_recording(tmp_path / "r", [make_snapshot(now, redis=NO_REDIS) for now in (0, 5)])
    async with run_app("--replay", path, screen_id=STUCK) as ui:
        await ui.wait_for_text("Is this n8n in queue mode?", "1 yes, 2 no")
        await ui.press("1")
        await ui.wait_for_text("Is Redis down, full or read-only?", "1 yes, 2 no")
        await ui.press("2")
        await ui.wait_for_text("Is the queue paused?")
        steps = ui.app.screen.tracker.run.steps
        assert steps["postgres"].answered_by == "probes" != steps["redis"].answered_by


async def test_an_incident_exports_with_its_cause_and_timeline():
    args = ["--replay", get_recording_path("no-worker"), "--record", "incident.toml"]
    async with run_app(*args, screen_id=STUCK) as ui:
        await ui.wait_for_text("Put a worker on this queue")
        await ui.press("d")
        await ui.wait_for_text("Not done yet")
    markdown = run_cli("checklist", "show", "incident.toml", "--format", "markdown").stdout
    assert "Are the workers missing from this queue? Yes" in markdown
    assert "Timeline" in markdown
