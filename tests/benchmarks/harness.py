"""Times commands, functions and keys. Each `bench_*.py` yields rows from `run_benchmarks()`."""

import asyncio
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from textual import events

from advisor.tui.widgets.dialogs import TextDialog
from tests.cli.run import COMMAND
from tests.tui.driver import run_app

KEY_TARGET = "≤ 100 ms"
_IDLE_S = 0.15
_TIMEOUT_S = 300


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mib: float | None = None


@dataclass(frozen=True)
class Row:
    name: str
    input: str
    timing: Timing
    peer: str = ""
    baseline: Timing | None = None
    target: str = ""
    """Such as "≤ 0.5×" or "≤ 100 ms", followed by any other result."""


def build_command(*args):
    return [COMMAND, *map(str, args)]


def time_commands(*commands, runs=5, env=None, exits=(0, 1, 3)):
    """Each command's median time and peak memory. Runs are interleaved to share any noise."""
    timings = [[] for _ in commands]
    for _ in range(runs):
        for command, samples in zip(commands, timings, strict=True):
            samples.append(_time_process(command, env or {}, exits))
    return [
        Timing(
            statistics.median(run.seconds for run in samples), max(run.peak_mib for run in samples)
        )
        for samples in timings
    ]


def time_command(command, **options):
    return time_commands(command, **options)[0]


def time_call(function, runs=5):
    samples = []
    for _ in range(runs):
        start = time.perf_counter()
        function()
        samples.append(time.perf_counter() - start)
    return Timing(statistics.median(samples))


@asynccontextmanager
async def run_timed_app(*args, **options):
    async with run_app(*args, **options) as ui:
        gc.collect()
        gc.freeze()  # As the app does when it runs in a terminal.
        try:
            yield ui
        finally:
            gc.unfreeze()


def make_opener(ui, screen_id):
    return partial(ui.app.open_screen, screen_id)


async def time_key(ui, key, expected_text=None):
    """Times `key`, a key name or callable, until the screen changes or shows `expected_text`."""
    changes = await _record_changes(
        ui, key, lambda text: not expected_text or expected_text in text
    )
    await ui.wait_for_jobs()
    return Timing(changes[-1])


async def time_key_and_result(
    ui, name, size, key, expected_text=None, result="its result", target=""
):
    """Two rows for one key press: the first change, and `expected_text` or the last change."""
    changes = await _record_changes(
        ui, key, (lambda text: expected_text in text) if expected_text else None
    )
    await wait_until_idle(ui)
    return [
        Row(f"{name}, the key", size, Timing(changes[0]), target=KEY_TARGET),
        Row(f"{name}, {result}", size, Timing(changes[-1]), target=target),
    ]


async def time_keys_while_busy(ui, name, size, key):
    """Times opening and closing the help, which every screen has, while `key`'s work runs."""
    await _record_changes(ui, key, lambda _: True)
    samples = []
    while not samples or _is_busy(ui):
        for help_key, is_open in (("question_mark", True), ("escape", False)):
            samples.append(
                (await _record_changes(ui, help_key, partial(_is_help_state, ui, is_open)))[-1]
            )
            await asyncio.sleep(0.05)
    await wait_until_idle(ui)
    return Row(f"{name}, the slowest key meanwhile", size, Timing(max(samples)), target=KEY_TARGET)


async def wait_until_idle(ui):
    await ui.wait_until(lambda: not _is_busy(ui), "work to end", _TIMEOUT_S)
    await ui.wait_for_jobs()


async def _record_changes(ui, key, is_done):
    """The times of screen changes until `is_done(text)`; if that is None, until the app idles."""
    drawn, changes = asyncio.Event(), []
    ui.app.post_display_hook = drawn.set
    text, start = ui.text, time.perf_counter()
    # A callable `key` opens a screen, so changes on the previous screen are ignored.
    previous_screen = ui.app.screen if callable(key) else None
    if callable(key):
        key()
    else:
        ui.app.post_message(events.Key(key, key if len(key) == 1 else None))
    while time.perf_counter() - start < _TIMEOUT_S:
        if ui.app._exception:
            raise ui.app._exception
        was_busy = _is_busy(ui)
        with suppress(TimeoutError):
            await asyncio.wait_for(drawn.wait(), _IDLE_S)
        # Reading the screen takes time, so it is read only after a redraw.
        if drawn.is_set():
            drawn.clear()
            if ui.app.screen is not previous_screen and (latest := ui.text) not in (text, ""):
                text = latest
                changes.append(time.perf_counter() - start)
                if is_done and is_done(text):
                    return changes
        elif changes and not (is_done or was_busy or _is_busy(ui)):
            return changes
    raise AssertionError("\n".join([f"{key} showed nothing:", *ui.lines]))


def _is_help_state(ui, is_open, text):
    return isinstance(ui.app.screen, TextDialog) == is_open == ("esc close" in text)


def _is_busy(ui):
    return ui._is_busy() or bool(ui.app.session.poller.progress)


def _time_process(command, env, exits):
    # A child's peak RSS starts at its parent's, so a small wrapper process spawns `command`.
    wrapped = [sys.executable, "-S", "-I", "-c", _MEASURE, *map(str, command)]
    with tempfile.TemporaryFile("w+") as errors:
        result = subprocess.run(
            wrapped,
            env=get_user_environment() | env,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        )
        seconds, peak_kib, code = result.stdout.split()
        errors.seek(0)
        assert int(code) in exits, f"{command} exited {code}: {errors.read()}"
    return Timing(float(seconds), int(peak_kib) / 1024)


def get_user_environment():
    """Allows bytecode caching, as for an installed program."""
    return {name: text for name, text in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


_MEASURE = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
start = time.perf_counter()
pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(pid, 0)
peak = usage.ru_maxrss // (1024 if sys.platform == "darwin" else 1)
print(time.perf_counter() - start, peak, os.waitstatus_to_exitcode(status))
"""
