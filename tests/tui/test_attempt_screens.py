from pathlib import Path

from advisor.actions.records import open_record
from advisor.procedures.outcome import derive_outcome
from tests.procedures.attempt_steps import prepare_cutover, roll_back_first_attempt, run_procedure
from tests.tui.driver import run_app

PATH = Path("n8n-cutover.toml")


async def test_reading_a_rolled_back_switch_changes_nothing_until_t_is_confirmed():
    roll_back_first_attempt(open_record(PATH))
    async with run_app(screen_id="procedure:switch") as ui:
        await ui.wait_for_text(
            "Attempt 1 was rolled back", "t starts attempt 2", "attempt 1 rolled back"
        )
        await ui.press("[", "u", "]", "1", "d", "t")
        await ui.wait_for_text("Start attempt 2?")
        await ui.press("escape")
        assert derive_outcome(ui.record) == "rolled-back"
        await ui.press("t", "enter")
        await ui.wait_for_text("The switch, step 1 of", "Cutover 9/10 · attempt 2")
        await ui.press("b")
        await ui.wait_for_text("Rollback, step 1")
        await ui.navigate_to("review")
        await ui.wait_for_text("Outcome: in-progress", "Attempt 1 rolled back")


async def test_t_at_the_end_of_the_rollback_returns_to_a_clean_switch():
    roll_back_first_attempt(open_record(PATH))
    async with run_app(screen_id="procedure:switch") as ui:
        await ui.press("[", "b", "t", "enter")
        await ui.wait_for_text("The switch, step 1 of")


async def test_t_does_nothing_while_the_attempt_lasts():
    prepare_cutover(file := open_record(PATH))
    run_procedure(file, "switch", until="prove")
    async with run_app(screen_id="procedure:switch") as ui:
        await ui.press("t")
        assert "Start attempt" not in ui.text
        assert "try again" not in ui.text


async def test_an_incident_record_takes_a_second_rollback():
    run_procedure(open_record(Path("incident.toml")), "rollback")
    async with run_app("--record", "incident.toml", screen_id="procedure:rollback") as ui:
        await ui.wait_for_text("t starts another one")
        await ui.press("t", "enter")
        await ui.wait_for_text("Rollback, step 1", "Stop what adds jobs")
        assert len(ui.record.attempts) == 1
