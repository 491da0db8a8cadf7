import json
from pathlib import Path

import pytest

from tests.analysis.workflows.builders import (
    INSERT,
    RETRY,
    SCHEDULE,
    SLACK,
    make_charge,
    make_workflow,
)
from tests.lab.faulty_workflows import build_two_branches, make_merge
from tests.lab.tables import create_tables
from tests.sources.workflows.stored import make_merge_run, store_runs, store_workflow
from tests.tui.driver import run_app

HOSTILE = "[bold]Pay[/] $(x)"


@pytest.fixture
def target(tmp_path):
    tables = create_tables(tmp_path / "n8n.sqlite")
    pairing = build_two_branches("pairing", "Pairing", "p", [make_merge("Merge", 3.2)], 5, 3)
    store_workflow(tables, pairing)
    store_workflow(
        tables, make_workflow(SCHEDULE, make_charge() | RETRY, INSERT, id="pay") | {"name": HOSTILE}
    )
    store_runs(tables, pairing, [make_merge_run(5, 3), make_merge_run(2, 2), None])
    return tables.target


async def test_findings_runs_and_search(target):
    async with run_app(*target, screen_id="workflows") as ui:
        await ui.wait_for_text("2 errors", "got 5 and 3 items and passed on 3", "was not read")
        await ui.press("g")
        await ui.wait_for_text("Skipped: 1 whose data")
        await ui.press("escape")
        await ui.press("down")
        await ui.wait_for_text(f'"{HOSTILE}", at "Charge"', "move the money twice")
        await ui.press("t")
        await ui.wait_for_text("Pairing 3 0 1 4 2 2 s 500 ms 1 s")
        await ui.press("t", "slash")
        await ui.type("retry")
        await ui.press("enter")
        assert "retry-repeats-write" in ui.text and "merge-drops-items" not in ui.text


async def test_from_a_finding_to_a_saved_placement(target):
    async with run_app(*target, screen_id="workflows") as ui:
        await ui.wait_for_text("2 errors")
        await ui.press("down", "enter")
        await ui.wait_for_text("so far Move it", "1 open question")
        await ui.press("1")
        await ui.wait_for_text("verdict Split it")
        section = ui.record.sections["placement-pay"]
        assert (section["verdict"], section["nodes_to_move"]) == ("hybrid", ["Charge", "Insert"])
        await ui.press("x")
        assert ui.record.sections["placement-pay"]["verdict"] == "undecided"
        await ui.press("c")
        await ui.wait_for_text("Give the caller a status resource")


async def test_with_no_database_files_can_be_opened():
    Path("w.json").write_text(json.dumps(make_workflow(SCHEDULE, SLACK | RETRY)))
    async with run_app(screen_id="placement") as ui:
        await ui.wait_for_text("Press o")
        for path, expected in (("gone.json", "no such file"), ("w.json", "Which workflow?")):
            await ui.press("o")
            await ui.type(path)
            await ui.press("enter")
            await ui.wait_for_text(expected)
        await ui.press("enter", "2", "2", "2")
        await ui.wait_for_text("verdict Keep it in n8n")
