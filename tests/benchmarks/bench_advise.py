"""The worksheet. It has no peer tool, so the baseline is a SQL query for the peak alone."""

import asyncio
import sys
from pathlib import Path

from tests.analysis.worksheet.cases import HEALTHY, OVERLOADED, build_flags
from tests.benchmarks.harness import (
    KEY_TARGET,
    Row,
    build_command,
    make_opener,
    run_timed_app,
    time_commands,
    time_key,
    time_key_and_result,
)
from tests.lab.history import fill_history
from tests.lab.postgres import Postgres
from tests.lab.process import require_program
from tests.lab.tables import create_tables

PEAK = """
SELECT max(level) FROM (
    SELECT sum(step) OVER (ORDER BY at, step) AS level
    FROM execution_entity, LATERAL (VALUES ("startedAt", 1), ("stoppedAt", -1)) AS events(at, step)
    WHERE "deletedAt" IS NULL AND mode IN ('webhook', 'trigger', 'chat')
) AS levels
"""


def run_benchmarks():
    timing, bare = time_commands(
        build_command("advise", *build_flags(OVERLOADED)),
        [sys.executable, "-c", "import textual.app"],
    )
    yield Row("advise", "typed answers", timing, "importing Textual", bare)
    with Postgres() as server:
        for count in (1_000, 10_000_000):
            database = server.create_database()
            tables = create_tables(database)
            fill_history(tables, count)
            tables.execute("VACUUM ANALYZE")
            size = f"{count:,} executions"
            query = [require_program("psql"), "--dbname", database.url, "-c", PEAK]
            timing, sql = time_commands(build_command("advise", *tables.target), query, runs=3)
            yield Row("advise", size, timing, "the peak alone, by psql", sql)
            yield from asyncio.run(_time_keys(tables.target, size))


async def _time_keys(target, size):
    record = Path(f"{size}.toml")
    async with run_timed_app(*target, "--record", record) as ui:
        opened = await time_key_and_result(
            ui, "Worksheet: open", size, make_opener(ui, "worksheet"), "to go", "the first question"
        )
        screen = ui.app.screen
        await ui.wait_until(
            lambda: {"peak", "deep-trees"} <= set(screen.worksheet.answers), timeout=120
        )
        answers, timings = HEALTHY | {"editor": "under-load"}, []
        while question := screen.question:
            value = answers[question.id]
            if not question.options:
                await ui.type(str(value))
            key = str(question.get_band_index(value) + 1) if question.options else "enter"
            timings.append(await time_key(ui, key))
        shown = await time_key(ui, "a")
        moved = await time_key(ui, "down")
    slowest = max(timings, key=lambda timing: timing.seconds)
    return [
        *opened,
        Row("Worksheet: the slowest answer, saved", size, slowest, target=KEY_TARGET),
        Row("Worksheet: show the answers", size, shown, target=KEY_TARGET),
        Row("Worksheet: next row", size, moved, target=KEY_TARGET),
    ]
