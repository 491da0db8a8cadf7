"""On every screen and dialog, keys that arrive together do what they do when typed slowly.

BURST_SEEDS=20 runs that many seeds in place of one.
"""

import inspect
import os
import pkgutil
import random
import sys
from importlib import import_module
from types import CodeType

import pytest
from textual.screen import Screen
from textual.widgets import Input, OptionList

import advisor.tui
from advisor.actions.demo import get_recording_path
from advisor.actions.session import Session
from advisor.common.errors import InputError
from advisor.procedures.tracker import Tracker
from advisor.tui import input_queue
from advisor.tui.app import AdvisorApp
from advisor.tui.widgets.dialogs import Dialog
from tests.tui.burst_targets import RECORD, TARGETS
from tests.tui.driver import run_app

SEEDS = range(int(os.environ.get("BURST_SEEDS", "1")))
# No "/", "." or "~", so a typed path stays in the test's directory. No space: playback is timed.
COMMON_KEYS = ["enter"] * 6 + ["escape"] * 2 + ["down", "up", "tab", "backspace", "j", "k"]
CHARACTER_KEYS = [*"abcdeglmnopqstuvwxyz123", "right_square_bracket", "question_mark"]


def get_function_name(code):
    return code.co_qualname.replace(".<locals>", "")


def walk_code(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)


def test_every_screen_and_dialog_is_a_target():
    names = [module.name for module in pkgutil.walk_packages(advisor.tui.__path__, "advisor.tui.")]
    modules = [import_module(name) for name in names]
    screens = {
        member
        for module in modules
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, Screen) and member.__module__ == module.__name__
    }
    dialogs = {screen.__name__ for screen in screens if issubclass(screen, Dialog)}
    leaf_screens = {screen.__name__ for screen in screens if not screen.__subclasses__()} - dialogs
    dialog_creators = {
        get_function_name(code)
        for module in modules
        for code in walk_code(module.__loader__.get_code(module.__name__))
        if code.co_flags & inspect.CO_OPTIMIZED
        and code.co_name != "__annotate__"
        and (dialogs | {"choose_entry"}).intersection(code.co_names)
        and code.co_name != "choose_entry"
    }
    assert set(TARGETS) == leaf_screens | dialog_creators | {"CommandPalette"}


@pytest.fixture(autouse=True)
def _isolate_app(monkeypatch, tmp_path):
    """Random keys can reach no server, no program and no file outside `tmp_path`."""

    def refuse_connection(session, target):
        raise InputError("connecting is disabled in this test")

    monkeypatch.setattr(Session, "connect", refuse_connection)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(AdvisorApp, "deliver_screenshot", lambda app: None)
    monkeypatch.setattr(AdvisorApp, "exit", lambda app: app.notify("exit"))


@pytest.fixture(autouse=True)
def _disable_timing(monkeypatch):
    monkeypatch.setattr(input_queue, "BLOCK_TIMEOUT_S", float("inf"))
    # Esc does not wait for a runbook's automatic answers, so their number would vary.
    monkeypatch.setattr(Tracker, "get_probe_answer", lambda tracker, evidence: None)


@pytest.fixture(autouse=True)
def _record_dialog_creators(monkeypatch):
    initialize = Dialog.__init__

    def record_creator(dialog, *args):
        initialize(dialog, *args)
        frame = sys._getframe()
        while frame.f_code.co_name in ("__init__", "record_creator", "choose_entry"):
            frame = frame.f_back
        dialog.creator = get_function_name(frame.f_code)

    monkeypatch.setattr(Dialog, "__init__", record_creator)


def get_screen_name(screen):
    return getattr(screen, "creator", type(screen).__name__)


def generate_burst(screen, seed):
    """Seed 0 starts with Enter Enter. The screen's own keys are the most likely characters."""
    generator = random.Random(f"{get_screen_name(screen)} {seed}")
    own_keys = sorted(key for key in screen.active_bindings if key in CHARACTER_KEYS)
    keys = generator.choices(COMMON_KEYS * 2 + CHARACTER_KEYS + own_keys * 2, k=8 if seed else 4)
    return keys if seed else ["enter", "enter", *keys]


def get_state(ui):
    screen, session = ui.app.screen, ui.app.session
    records = (session.file.record, session.latest_file.record)
    return {
        "screens": [get_screen_name(layer) for layer in ui.app.screen_stack],
        "fields": [field.value for field in screen.query(Input)],
        "highlighted": [menu.highlighted for menu in screen.query(OptionList)],
        "focus": screen.focused and (type(screen.focused), screen.focused.id),
        "records": [remove_timestamps(record.model_dump()) for record in records],
    }


def remove_timestamps(value):
    if isinstance(value, dict):
        return {
            key: remove_timestamps(item)
            for key, item in value.items()
            if not (key in ("at", "digest") or key.endswith("_at"))
        }
    return [remove_timestamps(item) for item in value] if isinstance(value, list) else value


async def run_burst(name, seed, directory, monkeypatch, is_slow):
    target = TARGETS[name]
    directory.mkdir()
    monkeypatch.chdir(directory)
    target.prepare()
    args = ("--replay", get_recording_path(target.scenario), "--record", RECORD)
    async with run_app(*args) as ui:
        # The worksheet's first question depends on which facts have been read.
        ui.app.session.poller.request_facts("history", "workflows", "storage")
        await ui.wait_until_idle()
        if target.screen_id:
            ui.app.open_screen(target.screen_id)
        await ui.type_slowly(*target.keys.split())
        assert get_screen_name(ui.app.screen) == name, ui.text
        keys = generate_burst(ui.app.screen, seed)
        if is_slow:
            await ui.type_slowly(*keys)
        else:
            ui.send(*keys)
            await ui.wait_until_idle()
        return keys, get_state(ui)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", TARGETS)
async def test_a_burst_acts_as_slow_typing(name, seed, tmp_path, monkeypatch):
    keys, expected = await run_burst(name, seed, tmp_path / "slow", monkeypatch, is_slow=True)
    _, actual = await run_burst(name, seed, tmp_path / "burst", monkeypatch, is_slow=False)
    assert actual == expected, keys
