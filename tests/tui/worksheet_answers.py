"""Answers the worksheet screen with key presses."""

from tests.analysis.worksheet.cases import HEALTHY, format_value

NEEDS_WORKERS = HEALTHY | {"restarts": True}


async def answer_worksheet(ui, answers=NEEDS_WORKERS):
    """Answers each question until the verdict is shown, and returns the ids that were asked."""
    screen, asked = ui.app.screen, []
    while True:
        await ui.wait_until(
            lambda: screen.question or (screen.worksheet and screen.worksheet.is_decided)
        )
        if (question := screen.question) is None:
            return asked
        asked.append(question.id)
        value = ({"large-payloads": False} | answers)[question.id]
        if question.options:
            await ui.press(str(question.get_band_index(value) + 1))
        else:
            await ui.type(format_value(value))
            await ui.press("enter")
        assert screen.question is not question, ui.text
