from pathlib import Path

from advisor.models.plan import Plan
from tests.deployments.build import write_compose
from tests.lab.history import make_history, store_history
from tests.lab.tables import create_tables
from tests.tui.driver import run_app


async def test_findings_follow_the_files():
    write_compose(worker={"N8N_ENCRYPTION_KEY": "another"})
    async with run_app("--from", ".", screen_id="deployment") as ui:
        await ui.wait_for_text("1 error in 1 deployment", "worker: Its N8N_ENCRYPTION_KEY is not")
        assert "another" not in ui.text
        write_compose()
        await ui.press("r")
        await ui.wait_for_text("No error or warning")


async def test_files_can_be_opened_there():
    write_compose(worker=None)
    async with run_app(screen_id="deployment") as ui:
        await ui.wait_for_text("No deployment to check")
        await ui.press("o", "enter")
        await ui.wait_for_text("no worker runs here")


async def test_the_accepted_plan_is_written_once():
    write_compose(worker=None)
    async with run_app("--from", ".", screen_id="deployment") as ui:
        plan = Plan(workers=3, concurrency=8)
        ui.app.session.file.change(lambda record: setattr(record, "plan", plan))
        await ui.press("w")
        await ui.wait_for_text("3 workers × 8", "Nothing is written yet")
        assert not Path("compose.queue.yaml").exists()
        await ui.press("w", "enter")
        await ui.wait_for_text("Wrote 3 workers × 8")
        assert "--concurrency=8" in Path("compose.queue.yaml").read_text()
        await ui.press("w", "enter")
        await ui.wait_for_text("The files are up to date")


async def test_the_run_times_reach_the_record_and_the_written_files():
    write_compose(worker=None)
    tables = create_tables(Path("database.sqlite"))
    store_history(tables, make_history([0, 600, 1200], [2, 240, 3]))
    async with run_app("--record", "plan.toml", *tables.target, screen_id="sizing") as ui:
        await ui.wait_for_text("only 3 executions")
        await ui.press("enter")
        await ui.wait_for_text("The plan is in the record")
        assert ui.record.sections["sizing"]["longest_run_s"] == 240
    async with run_app("--record", "plan.toml", "--from", ".", screen_id="deployment") as ui:
        await ui.wait_for_text(
            "Is this the same stack?"
        )  # Nothing ties the SQLite file to these files.
        await ui.press("down", "enter", "w")
        await ui.wait_for_text("has 300 s to finish")
