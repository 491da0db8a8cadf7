"""While a result is being computed, the screen shows a placeholder and accepts keys."""

import pytest

from advisor.actions.demo import get_recording_path
from advisor.actions.watch import Watch
from advisor.analysis.isolation import comparison
from advisor.tui.screens import history, load, record_dialogs, review, sizing, worksheet
from tests.procedures.samples import make_record_with_warnings, write_record
from tests.tui.blocking import block_calls
from tests.tui.driver import run_app


@pytest.mark.parametrize(
    ("screen_id", "blocked", "loading_text", "result"),
    [
        ("history", (history, "build_history_report"), "Working it out", "at once"),
        ("load", (load, "_build_savings"), "wait Replaying", "of the slot time"),
        ("sizing", (sizing, "propose_fleet"), "wait Replaying", "Recommended"),
        ("isolation", (comparison, "compare_waits"), "wait Replaying", "Wait: p95"),
        ("review", (review, "build_record_report"), "Reading the record", "Look at these first"),
        ("watch", (Watch, "replay"), "Reading the recording", "Queue depth"),
        ("worksheet", (worksheet, "measure_answers"), "Reading what the stack", "? help"),
    ],
)
async def test_a_screen_opens_before_its_result(
    monkeypatch, screen_id, blocked, loading_text, result
):
    async with run_app(
        "--replay",
        get_recording_path("switch"),
        "--record",
        write_record(make_record_with_warnings()),
    ) as ui:
        with block_calls(monkeypatch, *blocked):
            ui.app.open_screen(screen_id)
            await ui.wait_for_text(loading_text)
            await ui.pilot.press("question_mark")
            await ui.wait_for_text("esc close")
            await ui.pilot.press("escape")
        await ui.wait_until(lambda: loading_text not in ui.text and result in ui.text, result)


async def test_the_result_of_earlier_inputs_is_hidden_while_loading(monkeypatch):
    async with run_app(screen_id="sizing") as ui:
        with block_calls(monkeypatch, sizing, "propose_fleet"):
            await ui.pilot.press("4")
            await ui.wait_for_text("wait Replaying")
            assert "Rule of thumb" not in ui.text
        await ui.wait_for_text("4 workers × concurrency 10")


async def test_a_key_whose_dialog_takes_time_shows_in_the_top_bar(monkeypatch):
    async with run_app(screen_id="review") as ui:
        with block_calls(monkeypatch, record_dialogs, "find_records"):
            await ui.pilot.press("o")
            await ui.wait_for_text("looking for records…")
        await ui.wait_for_text("esc close")
        await ui.press("escape")
        assert "looking for records" not in ui.text
