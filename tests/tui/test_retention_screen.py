from pathlib import Path

from tests.analysis.retention.stored import insert_finished
from tests.lab.tables import create_tables
from tests.tui.driver import run_app


async def test_typing_days_gives_settings_and_accepting_records_them():
    tables = create_tables(Path("n8n.sqlite"))
    insert_finished(tables, 1400, 14, first_id=9000)
    async with run_app(*tables.target, screen_id="retention") as ui:
        await ui.wait_for_text("the limits keep 14 days", "100 (measured)")
        await ui.press("3", "0")
        await ui.wait_for_text("30 days wanted", "EXECUTIONS_DATA_MAX_AGE=720")
        assert not Path("n8n-cutover.toml").exists()
        await ui.press("enter")
        section = ui.record.sections["retention"]
        assert (section["days"], section["EXECUTIONS_DATA_MAX_AGE"]) == (30, 720)


async def test_with_no_server_a_typed_volume_is_enough_and_a_bad_number_is_named():
    async with run_app(screen_id="retention") as ui:
        await ui.press(*["down"] * 5, *"1440")
        await ui.wait_for_text("default limits keep 6.9 days")
        await ui.press(".", ".")
        await ui.wait_for_text("Executions a day: '1440..' is not a number")
        assert "6.9 days" not in ui.text
