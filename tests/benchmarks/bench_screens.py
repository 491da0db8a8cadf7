"""Opening every screen, and the keys of a checklist, whose every change is saved to disk."""

import asyncio
from contextlib import closing
from pathlib import Path

from advisor.actions.demo import get_recording_path
from advisor.actions.recording import SnapshotFilter, record_lazy_facts, start_recording
from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.tui.screen_registry import SCREENS
from tests.benchmarks.bench_deployment import write_fleet
from tests.benchmarks.bench_review import make_long_record
from tests.benchmarks.bench_watch import make_busy_snapshot
from tests.benchmarks.bench_workflows import generate_workflow
from tests.benchmarks.harness import (
    KEY_TARGET,
    Row,
    make_opener,
    run_timed_app,
    time_key,
    time_key_and_result,
    wait_until_idle,
)
from tests.lab.history import fill_history
from tests.lab.tables import create_tables
from tests.procedures.samples import write_record
from tests.sources.workflows.stored import store_workflow

TERMINALS = ((80, 24), (200, 50))
SCREEN_IDS = [*SCREENS, "procedure:stuck-in-queued", "procedure:cutover"]
CHECKLIST_KEYS = {
    "next step": "right_square_bracket",
    "tick": "1",
    "done": "d",
    "close a dialog": "escape",
    "help": "question_mark",
}


def run_benchmarks():
    for size in TERMINALS:
        label = "{}×{}".format(*size)
        opened, keys = asyncio.run(
            _time_screens(get_recording_path("switch"), f"{label}.toml", size, label)
        )
        yield from _iter_slowest(opened)
        yield from keys
    large = _write_large_recording()
    for size in TERMINALS:
        label = "large, {}×{}".format(*size)
        record = write_record(make_long_record(100), f"{label}.toml")
        opened, _ = asyncio.run(_time_screens(large, record, size, label, keys={}))
        if size == TERMINALS[-1]:
            yield from (row for rows in opened.values() for row in rows)
        else:
            yield from _iter_slowest(opened)


def _iter_slowest(opened):
    for index, part in enumerate(("the key", "its result")):
        screen_id = max(opened, key=lambda screen_id: opened[screen_id][index].timing.seconds)
        row = opened[screen_id][index]
        name = f"Open a screen, {part}; the slowest is {screen_id}"
        yield Row(name, row.input, row.timing, target=row.target)


def _write_large_recording():
    """100 workers, 5,000 workflows and 100,000 runs."""
    database, path = Path("large.sqlite"), Path("large.n8nrec")
    tables = create_tables(database)
    for index in range(5000):
        store_workflow(tables, generate_workflow(index))
    fill_history(tables, 100_000, workflows=5000)
    with closing(open_stack(TargetOptions(sqlite=database))) as stack:
        stack.deployment = open_stack(
            TargetOptions(from_paths=(Path(write_fleet(100, "f")),))
        ).deployment
        with start_recording(stack, path, SnapshotFilter()) as recorder:
            record_lazy_facts(stack, recorder)
            for sample_index in range(20):
                recorder.add_snapshot(make_busy_snapshot(100, sample_index))
    return path


async def _time_screens(recording, record, size, label, keys=CHECKLIST_KEYS):
    async with run_timed_app("--replay", recording, "--record", record, size=size) as ui:
        ui.app.session.poller.request_facts("history", "workflows", "storage")
        await wait_until_idle(ui)
        opened = {}
        for screen_id in SCREEN_IDS:
            await ui.press("escape")
            opened[screen_id] = await time_key_and_result(
                ui, f"Open {screen_id}", label, make_opener(ui, screen_id)
            )
        return opened, [
            Row(f"Checklist: {name}", label, await time_key(ui, key), target=KEY_TARGET)
            for name, key in keys.items()
        ]
