"""Keys that arrive together, with and without background work between them."""

import pytest

from advisor.actions.demo import get_recording_path
from advisor.tui import input_queue
from advisor.tui.screens import procedure, record_dialogs
from tests.procedures.samples import make_clean_record, write_record
from tests.tui.blocking import block_calls
from tests.tui.driver import run_app


@pytest.fixture(autouse=True)
def _disable_timeout(monkeypatch):
    monkeypatch.setattr(input_queue, "BLOCK_TIMEOUT_S", float("inf"))


def get_steps(ui):
    return ui.record.procedures["cutover"].steps


async def test_a_note_typed_with_its_key_is_saved_once_and_runs_no_command():
    async with run_app(screen_id="procedure:cutover") as ui:
        await ui.send_burst(*"nsaved by quay", "enter")
        assert get_steps(ui)["postgres"].note == "saved by quay"
        assert get_steps(ui)["postgres"].state == "open"
        assert ui.app.screen.screen_id == "procedure:cutover"


async def test_j_and_k_keep_their_order():
    async with run_app() as ui:
        await ui.send_burst("j", "j", "k", "enter")
        assert ui.app.screen.screen_id == "sizing"


async def test_enter_and_w_return_to_the_list_of_workflows():
    async with run_app("--replay", get_recording_path("switch"), screen_id="placement") as ui:
        await ui.wait_for_text("Which workflow?")
        await ui.send_burst("enter", "enter", "w")
        assert "Which workflow?" in ui.text
        assert len(ui.record.sections) == 1


async def test_keys_wait_for_the_checks_that_close_a_step(monkeypatch):
    async with run_app(screen_id="procedure:cutover") as ui:
        with block_calls(monkeypatch, procedure, "evaluate_step"):
            ui.send("d", "enter", *"nnext", "enter")
            await ui.wait_until(lambda: ui.app.screen.job_runner.blocking_jobs)
            await ui.pilot.pause()
        await ui.wait_for_jobs()
        assert get_steps(ui)["postgres"].state == "done"
        assert [name for name, step in get_steps(ui).items() if step.note] == ["redis"]


async def test_a_note_goes_to_the_step_where_the_probes_stop():
    async with run_app("--replay", get_recording_path("no-worker"), screen_id="runbooks") as ui:
        await ui.send_burst("enter", *"nhere", "enter")
        tracker = ui.app.screen.tracker
        assert tracker.step != tracker.path[0]
        assert tracker.get_entry(tracker.step).note == "here"


async def test_y_waits_for_the_report_whose_commands_it_copies():
    async with run_app("--replay", get_recording_path("no-worker"), screen_id="watch") as ui:
        await ui.send_burst("d", "y", "enter")
        assert ui.app.clipboard.startswith("docker compose")


async def test_the_palette_opens_what_was_typed_into_it():
    async with run_app() as ui:
        await ui.send_burst("ctrl+p", *"retention", "enter", "7")
        assert (ui.app.screen.screen_id, ui.app.focused.value) == ("retention", "7")


async def test_keys_wait_for_a_dialog_that_a_job_opens(monkeypatch):
    write_record(make_clean_record(), ".hidden")
    async with run_app(screen_id="review") as ui:
        with block_calls(monkeypatch, record_dialogs, "find_records"):
            ui.send("o", *".hidden", "enter")
            await ui.wait_for_text("looking for records…")
        await ui.wait_for_text("Review .hidden")


async def test_keys_for_a_dialog_that_does_not_open_in_time_are_discarded(monkeypatch):
    async with run_app(screen_id="review") as ui:
        with block_calls(monkeypatch, record_dialogs, "find_records"):
            ui.send("o", *"export")
            await ui.wait_for_text("looking for records…")
            await ui.pilot.pause()
            monkeypatch.setattr(input_queue, "BLOCK_TIMEOUT_S", 0)
            await ui.wait_for_text("your last keys were ignored")
            assert ui.app.screen.screen_id == "review"
            ui.send("question_mark")
            await ui.wait_for_text("esc close")


async def test_ctrl_q_does_not_wait_for_a_hung_job(monkeypatch):
    async with run_app(screen_id="review") as ui:
        with block_calls(monkeypatch, record_dialogs, "find_records"):
            ui.send("o", "x", "ctrl+q")
            await ui.wait_until(lambda: ui.app.return_code == 0, "the exit")
