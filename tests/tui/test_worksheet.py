from pathlib import Path

from advisor.actions.records import open_record
from tests.analysis.worksheet.cases import HEALTHY, OVERLOADED, omit_answers
from tests.lab.history import fill_history
from tests.lab.tables import create_tables
from tests.procedures.test_worksheet import begin_cutover, save_worksheet
from tests.tui.driver import run_app
from tests.tui.worksheet_answers import answer_worksheet

RECORD = Path("n8n-cutover.toml")


def store_answers(answers, edit=lambda record: None):
    open_record(RECORD).change(lambda record: edit(save_worksheet(answers, record=record)))


def create_sqlite_target(tmp_path):
    tables = create_tables(tmp_path / "database.sqlite")
    fill_history(tables, 3000)
    return tables.target


async def test_with_no_connection_typed_answers_lead_to_sizing():
    async with run_app(screen_id="worksheet") as ui:
        asked = await answer_worksheet(ui, OVERLOADED | {"owner": "quay rota"})
        assert len(asked) == len(set(asked))
        assert not {"volume", "failover"} & set(asked)
        assert asked[-2:] == ["deep-trees", "large-payloads"]
        await ui.wait_for_text("Switch to queue mode", "[1] Size the fleet", "[2] The cutover")
        assert ui.record.answers["owner"].user_value == "quay rota"
        assert ui.record.verdict.requires == ["cutover"]
        await ui.press("enter")
        assert ui.app.screen.screen_id == "sizing"
        await ui.press("escape", "2")
        assert ui.app.screen.screen_id == "procedure:cutover"


async def test_viewing_writes_nothing(tmp_path):
    async with run_app(*create_sqlite_target(tmp_path), screen_id="worksheet") as ui:
        await ui.wait_for_text("p95 wait")
        await ui.press("down", "j", "up", "enter", "question_mark", "escape", "escape")
    assert not list(Path().glob("*.toml"))


async def test_it_asks_only_what_it_cannot_read_and_an_overrule_keeps_both(tmp_path):
    async with run_app(*create_sqlite_target(tmp_path), screen_id="worksheet") as ui:
        asked = await answer_worksheet(ui, HEALTHY)
        assert set(asked) == {"cap", "editor", "replies", "cpu", "memory", "restarts"}
        await ui.wait_for_text("Stay in regular mode", "[1] Review and sign")
        measured = ui.record.answers["peak"].measured

        await ui.press("a")
        while ui.app.screen.question.id != "peak":
            await ui.press("down")
        await ui.wait_for_text("3,000 executions in 14 days")
        await ui.press("3", "0", "enter")
        await ui.wait_for_text(
            "Stay regular, and set a concurrency cap", f"over {measured} (read now"
        )
        peak = open_record(RECORD).record.answers["peak"]
        assert (peak.user_value, peak.measured) == (30, measured)

        await ui.press("x", "a")
        await ui.wait_for_text("Stay in regular mode", "What to do")
        await ui.press("enter")
        assert ui.app.screen.screen_id == "review"


async def test_it_resumes_at_the_first_open_question_and_refuses_a_bad_number():
    store_answers({"hosting": "self-hosted", "mode": "regular"})
    async with run_app(screen_id="worksheet") as ui:
        await ui.wait_for_text("What is N8N_CONCURRENCY_PRODUCTION_LIMIT set to?")
        await ui.press("0", "enter")
        await ui.wait_for_text("'0' is out of range", "or none")
        assert "cap" not in ui.record.answers
        await ui.press("backspace", "1", "2", "enter")
        assert ui.record.answers["cap"].user_value == 12


async def test_a_switch_asks_follow_up_questions_that_can_be_skipped():
    store_answers(omit_answers(OVERLOADED, "restored", "deep-trees"))
    async with run_app(screen_id="worksheet") as ui:
        await ui.press("y")
        await ui.wait_for_text("Switch to queue mode", "call sub-workflows deeply")
        await ui.press("enter", "y")
        await ui.wait_for_text("Still unknown, and a yes adds a checklist: heavy sub-workflow use")
        assert ui.record.verdict.requires == ["cutover", "binary-data"]


async def test_the_setting_can_be_copied():
    store_answers(HEALTHY | {"peak": 30})
    async with run_app(screen_id="worksheet") as ui:
        await ui.press("y", "enter")
        assert ui.app.clipboard == "N8N_CONCURRENCY_PRODUCTION_LIMIT=30"


async def test_during_the_cutover_only_deciding_again_changes_the_verdict():
    store_answers(OVERLOADED, begin_cutover)
    async with run_app(screen_id="worksheet") as ui:
        await ui.wait_for_text("Switch to queue mode", "stands as recorded")
        await ui.press("a", "up", "up", "up", "n")
        await ui.wait_for_text("Today's answers give: Not ready for queue mode")
        assert ui.record.verdict.id == "queue-mode"
        await ui.press("d", "enter")
        await ui.wait_for_text("Restore a backup")
        assert ui.record.verdict.id == "not-ready"


async def test_an_invalid_record_is_reported_and_not_modified():
    store_answers(
        HEALTHY, lambda record: setattr(record.answers["editor"], "user_value", "[b]quick")
    )
    before = RECORD.read_bytes()
    async with run_app(screen_id="worksheet") as ui:
        await ui.wait_for_text("answers.editor.typed: '[b]quick' is not one of")
        await ui.press("1", "enter", "a", "down")
    assert RECORD.read_bytes() == before
