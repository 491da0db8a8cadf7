from dataclasses import replace

import numpy as np
import pytest

from advisor.models.history import NamedWorkflow
from advisor.models.plan import Plan
from tests.lab.history import fill_history, make_history, store_history
from tests.lab.tables import create_tables
from tests.tui.driver import run_app


@pytest.fixture
def tables(tmp_path):
    return create_tables(tmp_path / "database.sqlite")


async def test_with_no_connection_each_keystroke_sizes_again():
    async with run_app(screen_id="sizing") as ui:
        await ui.wait_for_text("Rule of thumb: 2 workers × concurrency 10")
        await ui.type("4")
        await ui.wait_for_text("4 workers × concurrency 10", "17 of 97 connections")
        await ui.type("9")
        await ui.wait_for_text("does not fit", "107 of 97 connections")
        await ui.press("enter")
        await ui.wait_for_text("This plan does not fit")
        await ui.type(".")
        await ui.wait_for_text("Workers: '49.' is not a whole number")
        await ui.press("enter")
        assert ui.record.plan is None
        await ui.press("question_mark")
        await ui.wait_for_text("An empty field takes")


async def test_an_accepted_plan_is_kept_and_leads_to_the_cutover(tmp_path):
    args = ("--record", tmp_path / "plan.toml")
    async with run_app(*args, screen_id="sizing") as ui:
        await ui.press("j", "j", "8", "down", "w", "w", "w", "m", *"jjj", "2", "enter")
        await ui.wait_for_text("The plan is in the record: 4 × 5")
        await ui.press("enter")
        await ui.wait_for_text("Cutover, step 1")
    async with run_app(*args, screen_id="sizing") as ui:
        assert ui.record.plan == Plan(workers=4, concurrency=5, mains=2)
        assert ui.record.sections["sizing"]["vcpus"] == 8
        await ui.wait_for_text("4 workers × concurrency 5", "The record has 4 × 5", "Mains 2")


async def test_history_leads_to_the_replay(tables):
    store_history(tables, make_history(np.repeat(np.arange(48) * 3600, 40), 10))
    async with run_app(*tables.target, screen_id="history") as ui:
        await ui.wait_for_text("1,920 executions", "at most 40 at once", "Runs by weekday")
        await ui.press("s")
        await ui.wait_for_text("Recommended: 3 workers × concurrency 20", "›3×20")
        await ui.press("2", "down", "5")
        await ui.wait_for_text("misses the target wait", "p95 30 s")


async def test_the_load_table_sorts_and_keeps_names_as_text(tables):
    history = make_history([0, 1, 2, 3], [100, 1, 1, 1], [0, 99, 99, 99], workflow=[0, 1, 1, 1])
    names = (NamedWorkflow("a", "[red]Slow\x1b[2J"), NamedWorkflow("b", "Often"))
    store_history(tables, replace(history, workflows=names))
    async with run_app(*tables.target, screen_id="load", size=(100, 24)) as ui:

        def get_first_row():
            return ui.lines[
                next(index for index, line in enumerate(ui.lines) if "Failed" in line) + 1
            ]

        await ui.wait_for_text("Share▼", "of the slot time")
        assert get_first_row().startswith(" [red]Slow")
        await ui.press("right")
        assert get_first_row().startswith(" Often")
        assert "[red]Slow" in get_first_row()
        await ui.press("x")
        assert get_first_row().startswith(" [red]Slow")
        await ui.pilot.click("#header", offset=(3, 0))
        await ui.wait_for_text("Workflow▲")


async def test_the_last_of_many_workflows_can_be_reached(tables):
    fill_history(tables, 5000, workflows=400)
    async with run_app(*tables.target, screen_id="load") as ui:
        await ui.wait_for_text("Share▼")
        await ui.press("left", "end")
        await ui.wait_for_text("Sync orders 9")


@pytest.mark.parametrize("screen_id", ["history", "load"])
async def test_with_no_database_the_screen_says_what_to_give(screen_id):
    async with run_app(screen_id=screen_id) as ui:
        await ui.wait_for_text("give --postgres or --sqlite")
