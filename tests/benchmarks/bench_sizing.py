"""Reading history, `size`, `history` and their screens. The baseline is a SQL window query.

SIZES=1000,1000000 skips the ten million rows, which take two minutes to generate.
"""

import asyncio
import os
from pathlib import Path

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.sizing.summary import get_running_spans
from advisor.analysis.sizing.timeline import find_peak
from tests.benchmarks.harness import (
    KEY_TARGET,
    Row,
    build_command,
    make_opener,
    run_timed_app,
    time_call,
    time_command,
    time_key,
    time_key_and_result,
    time_keys_while_busy,
)
from tests.lab.history import fill_history
from tests.lab.postgres import Postgres
from tests.lab.tables import create_tables

SIZES = [int(size) for size in os.environ.get("SIZES", "1000,1000000,10000000").split(",")]
WINDOW_QUERY = """
WITH runs AS {inlined} (
    SELECT "startedAt", coalesce("stoppedAt", {now}) AS "stoppedAt" FROM execution_entity
    WHERE "deletedAt" IS NULL AND "startedAt" IS NOT NULL AND "createdAt" > {since}
        AND mode NOT IN ('integrated', 'manual')
), events AS (
    SELECT "startedAt" AS at, 1 AS step FROM runs UNION ALL SELECT "stoppedAt", -1 FROM runs
)
SELECT max(going) FROM (SELECT sum(step) OVER (ORDER BY at, step) AS going FROM events) AS levels
"""
TIMES = {
    "postgres": {"now": "now()", "since": "now() - interval '30 days'"},
    "sqlite": {"now": "datetime('now')", "since": "datetime('now', '-30 days')"},
}


def run_benchmarks():
    with Postgres(shared_buffers="128MB") as server:
        for size in SIZES:
            tables = _create_history(server.create_database(), size)
            yield from _time_commands(tables, size)
        yield from asyncio.run(_time_long_reads(tables, f"{SIZES[-1]:,} runs"))
        yield from _time_commands(
            _create_history(Path("database.sqlite").resolve(), 100_000), 100_000
        )
        for size, workflows in ((1000, 10), (100_000, 5000)):
            tables = _create_history(server.create_database(), size, workflows)
            yield from asyncio.run(_time_screens(tables, f"{size:,} runs, {workflows:,} workflows"))


def _create_history(location, size, workflows=None):
    tables = create_tables(location)
    fill_history(tables, size, days=28, workflows=workflows or min(size // 100, 500), seed=size)
    return tables


def _time_commands(tables, size):
    query, tuned = (
        WINDOW_QUERY.format(inlined=hint, **TIMES[tables.engine])
        for hint in ("", "NOT MATERIALIZED")
    )
    location = tables.location.url if tables.engine == "postgres" else tables.location
    stack = open_stack(TargetOptions(**{tables.engine: location}))
    peaks, runs = set(), 3 if size <= 1_000_000 else 1
    label = f"{size:,} runs in {tables.engine}"
    has_target = tables.engine == "postgres" and size == 1_000_000

    read_timing = time_call(
        lambda: peaks.add(find_peak(*get_running_spans(stack.load_fact("history")))[0]), runs
    )
    baseline = time_call(lambda: peaks.add(tables.execute(query)[0][0]), runs)
    assert len(peaks) == 1, peaks
    yield Row(
        "read history, find the peak",
        label,
        read_timing,
        "window query",
        baseline,
        "≤ 0.5×" * has_target,
    )
    if has_target:
        tuned_baseline = time_call(lambda: tables.execute(tuned), runs)
        yield Row(
            "read history, find the peak",
            label,
            read_timing,
            "the same, tuned to run in parallel",
            tuned_baseline,
        )
    commands = {"size": ["size"], "history": ["history"]}
    if size <= 1_000_000:
        commands["size --growth 10"] = ["size", "--growth", 10]
        commands["size --workload cpu"] = ["size", "--workload", "cpu"]
    for name, args in commands.items():
        timing = time_command(
            build_command(*args, *tables.target), runs=runs if name == "size" else 1
        )
        target = "≤ 3×" * has_target or "≤ 12× a million's, < 1 GB" * (size == 10_000_000)
        yield Row(name, label, timing, "window query", baseline, target * (name == "size"))


async def _time_screens(tables, label):
    async with run_timed_app(*tables.target, screen_id="history") as ui:
        await ui.wait_for_text("at once")
        rows = await time_key_and_result(
            ui, "open the load screen", label, "w", "Share▼", "the table"
        )
        rows.append(
            Row("sort the load table", label, await time_key(ui, "right"), target=KEY_TARGET)
        )
        rows += await time_key_and_result(ui, "open the sizing screen", label, "s", "›2×")
        await ui.press("3", "down")
        rows += await time_key_and_result(
            ui, "a changed plan", label, "2", "›3×2 ", "with neighbours", "≤ 200 ms"
        )
        await ui.press("escape", "escape", "escape")
        history = make_opener(ui, "history")
        return rows + await time_key_and_result(
            ui, "open the history screen", label, history, "at once"
        )


async def _time_long_reads(tables, label):
    """Key latency while the largest history is read, and while it is replayed."""
    async with run_timed_app(*tables.target) as ui:
        rows = [
            await time_keys_while_busy(ui, "read the history", label, make_opener(ui, "history"))
        ]
        rows += await time_key_and_result(ui, "open the sizing screen", label, "s")
        rows.append(await time_keys_while_busy(ui, "a changed plan", label, "9"))
        await ui.press("escape")
        return rows + await time_key_and_result(ui, "open the load screen", label, "w")
