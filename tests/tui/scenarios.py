"""The main screens on the demo's recordings, for the README's screenshots and snapshot tests."""

from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from advisor.actions.demo import get_recording_path
from tests.tui.driver import run_app

EXPECTED_DIRECTORY = Path(__file__).with_name("expected")


class ScreenCase(NamedTuple):
    scenario: str
    screen_id: str | None
    keys: tuple[str, ...] = ()


SCREEN_CASES = {
    "home": ScreenCase("healthy", None),
    "worksheet": ScreenCase("switch", "worksheet"),
    "sizing": ScreenCase("switch", "sizing"),
    "history": ScreenCase("switch", "history"),
    "workflows": ScreenCase("switch", "workflows"),
    "cutover": ScreenCase("healthy", "procedure:cutover", ("]",)),
    "diagnose": ScreenCase("postgres-blocked", "diagnose"),
    "runbook": ScreenCase("no-worker", "procedure:stuck-in-queued"),
    "watch": ScreenCase("overload", "watch"),
}


@asynccontextmanager
async def open_case(name, size=(80, 24)):
    case = SCREEN_CASES[name]
    async with run_app("--replay", get_recording_path(case.scenario), size=size) as ui:
        poller = ui.app.session.poller
        poller.request_facts("history", "workflows", "storage")
        await ui.wait_until(lambda: not poller.progress)
        if case.screen_id:
            await ui.navigate_to(case.screen_id)
        await ui.press(*case.keys)
        await ui.wait_for_jobs()
        yield ui


def get_screen_text(ui):
    return "\n".join(ui.lines) + "\n"
