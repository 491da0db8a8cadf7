from pathlib import Path

import pytest
from textual import events

from advisor.analysis.worksheet.question import AmountQuestion
from advisor.analysis.worksheet.questions import QUESTIONS
from advisor.cli.main import build_parser
from advisor.common.errors import InputError
from advisor.tui.widgets.field import NumberField
from tests.tui.driver import run_app
from tests.tui.test_worksheet import store_answers

TEXTS = [
    *("0", "2", "1,5", "1,500", "0.5", "512MB", "2Gi", "1m30s", "30d", "30%", "2×", "10k"),
    *("4000m", "5/min", "1m", "nan", "-1", "1e12", "\N{FULLWIDTH DIGIT TWO}"),
]


def parse_flag(parser, command, flag, destination, text):
    """The flag's value, or its error message without argparse's prefix and suffix."""
    try:
        return getattr(parser.parse_args([command, f"{flag}={text}"]), destination)
    except InputError as error:
        return str(error).removeprefix(f"argument {flag}: ").partition(" (see ")[0]


def parse_field(field, text):
    """The field's value, or its error message without the label."""
    field.input.value = text
    try:
        return field.parse_value()
    except InputError as error:
        return str(error).removeprefix(f"{field.label}: ")


async def focus_field(ui, name):
    field_input = ui.app.screen.query_one(f"#{name}")
    field_input.focus()
    await ui.wait_for_jobs()
    return field_input


@pytest.mark.parametrize(
    ("screen_id", "command", "keys", "field_count"),
    [("sizing", "size", "m", 18), ("retention", "retention", "", 7)],
)
async def test_every_field_and_its_flag_give_the_same_value_or_message(
    screen_id, command, keys, field_count
):
    parser = build_parser([command])
    async with run_app(screen_id=screen_id) as ui:
        await ui.press(*keys)
        fields = list(ui.app.screen.query(NumberField))
        assert len(fields) == field_count
        for field in fields:
            name = field.input.id
            flag = "--" + name.replace("_", "-")
            with field.input.prevent(field.input.Changed):
                actual = {text: parse_field(field, text) for text in TEXTS}
            assert actual == {text: parse_flag(parser, command, flag, name, text) for text in TEXTS}


@pytest.mark.parametrize(
    "name", [name for name, question in QUESTIONS.items() if isinstance(question, AmountQuestion)]
)
async def test_a_worksheet_answer_and_its_flag_give_the_same_value_or_message(name):
    parser = build_parser(["advise"])
    async with run_app(screen_id="worksheet") as ui:
        for text in (".5", "1k", "8h", "1/min"):
            while ui.app.screen.question.id != name:
                await ui.press("up" if name == "ops-hours" else "down")
            expected = parse_flag(parser, "advise", f"--{name}", f"answer {name}", text)
            await ui.type(text)
            if isinstance(expected, str):
                await ui.wait_for_text(expected)
                await ui.press("ctrl+u")
            else:
                await ui.press("enter")
                assert ui.record.answers[name].user_value == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [("growth", "1,5", 1.5), ("target_wait", "0,5", 0.5), ("ram_gib", "512MB", 0.5)],
)
async def test_every_typed_character_reaches_the_parser(name, text, expected):
    async with run_app(screen_id="sizing") as ui:
        field_input = await focus_field(ui, name)
        await ui.type(text)
        assert field_input.value == text
        await ui.wait_for_text(f"= {expected}:")


async def test_a_unit_is_not_taken_for_shortcuts_and_the_record_keeps_its_units():
    arguments = ("--record", "plan.toml")
    async with run_app(*arguments, screen_id="sizing") as ui:
        await ui.send_burst(*"jjj", *"8192mb", "down", *"1min", "ctrl+l", "enter")
        await ui.wait_for_text("The plan is in the record")
        section = ui.record.sections["sizing"]
        assert (section["ram_gib"], section["target_wait"], section["workload"]) == (8, 60, "io")
    async with run_app(*arguments, screen_id="sizing") as ui:
        await ui.press(*"jjjj")
        await ui.wait_for_text("Target wait, s = 60:")


async def test_invalid_text_clears_the_last_result_and_is_not_saved():
    async with run_app(screen_id="sizing") as ui:
        await focus_field(ui, "ram_gib")
        await ui.type("512")
        await ui.wait_for_text("512 GiB", "97 connections")
        await ui.type("XB")
        await ui.press("enter")
        await ui.wait_for_text("RAM, GiB: '512XB' has a unit that does not fit a size")
        assert "512 GiB" not in ui.text
        assert "97 connections" not in ui.text
        assert ui.record.plan is None
        await ui.press("backspace", "backspace")
        await ui.wait_for_text("512 GiB", "97 connections")


async def test_retention_saves_only_the_complete_text():
    async with run_app(screen_id="retention") as ui:
        await ui.type("2 wee")
        await ui.press("enter")
        await ui.wait_for_text("Days wanted: '2 wee' has a unit that does not fit a duration")
        assert not Path("n8n-cutover.toml").exists()
        await ui.send_burst(*"ks", "down", *"512MB", "enter")
        assert ui.record.sections["retention"] == {"days": 14, "disk_gib": 0.5}


@pytest.mark.parametrize(("pasted", "expected"), [("512MB\n", "512MB"), ("\n1\n5", "1 5")])
async def test_a_paste_keeps_every_line(pasted, expected):
    async with run_app(screen_id="retention") as ui:
        ui.app.post_message(events.Paste(pasted))
        await ui.wait_for_text(f"Days wanted: {expected!r}")


async def test_a_letter_without_a_shortcut_is_typed_into_an_empty_field():
    async with run_app(screen_id="sizing") as ui:
        await ui.type("two")
        await ui.wait_for_text("Workers: 'two' is not a whole number", "^l workload")


async def test_ctrl_x_in_a_field_cancels_a_long_read(monkeypatch):
    async with run_app(screen_id="sizing") as ui:
        calls = []
        monkeypatch.setattr(ui.app.session.poller, "cancel_loads", lambda: calls.append("cancel"))
        await ui.press("ctrl+x")
        assert calls == ["cancel"]


async def test_a_dialog_reports_invalid_text_before_enter():
    async with run_app(screen_id="isolation") as ui:
        await ui.press("s", *"1,5")
        await ui.wait_for_text("Interactive: '1,5' is not a whole number")
        await ui.press("k")
        assert "is not a whole number" not in ui.text
        await ui.press("up", *"2k", "enter")
        assert ui.record.sections["isolation"]["slots"]["interactive"] == 1500


async def test_typing_none_for_the_cap_answers_no_other_question():
    store_answers({"hosting": "self-hosted", "mode": "regular"})
    async with run_app(screen_id="worksheet") as ui:
        await ui.type("none")
        assert "cap" not in ui.record.answers
        await ui.press("enter")
        assert set(ui.record.answers) == {"hosting", "mode", "cap"}
        assert ui.record.answers["cap"].user_value == "none"
