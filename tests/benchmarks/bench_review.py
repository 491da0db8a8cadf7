"""Records, retention and isolation: each command and screen, small and large."""

import asyncio
import shutil
import sys
from datetime import timedelta
from pathlib import Path

import tomli_w

from advisor.procedures.record import TimelineEvent
from advisor.procedures.store import read_record
from tests.benchmarks.harness import (
    KEY_TARGET,
    Row,
    build_command,
    make_opener,
    run_timed_app,
    time_command,
    time_commands,
    time_key,
    time_key_and_result,
    time_keys_while_busy,
    wait_until_idle,
)
from tests.cli.run import run_cli
from tests.lab.history import fill_history
from tests.lab.postgres import Postgres
from tests.lab.tables import create_tables
from tests.procedures.samples import (
    START_TIME,
    allow_signers,
    generate_key,
    make_evidence,
    make_record_with_warnings,
    make_step,
    write_record,
)

PARSE = "import sys, tomllib; tomllib.load(open(sys.argv[1], 'rb'))"
# The baseline query: rows per day, and the size of the table.
BY_DAY = """SELECT "stoppedAt"::date, count(*), pg_total_relation_size('execution_entity')
FROM execution_entity WHERE "deletedAt" IS NULL GROUP BY 1"""


def run_benchmarks():
    generate_key("operator"), generate_key("reviewer")
    for steps in (10, 1000):
        yield from _time_records(steps)
    with Postgres() as server:
        for executions, workflows in ((1000, 10), (100_000, 5000), (10_000_000, 200)):
            database = server.create_database()
            fill_history(create_tables(database), executions, workflows=workflows)
            yield from _time_retention(database, executions, workflows)


def make_long_record(steps):
    record = make_record_with_warnings()
    run = record.procedures["cutover"]
    for index in range(len(run.steps) + 1, steps + 1):
        results = {f"check-{n}": make_evidence(f"Check {n} of step {index}") for n in range(5)}
        run.steps[f"step-{index}"] = make_step(index, f"Step {index}", evidence=results)
        record.timeline.append(
            TimelineEvent(at=START_TIME + timedelta(seconds=index), by="lab", description="done")
        )
    return record


def _time_records(steps):
    record, size = make_long_record(steps), f"{steps:,} steps"
    draft, path = write_record(record, "draft.toml"), write_record(record, f"record-{steps}.toml")
    for name in ("operator", "reviewer"):
        assert run_cli("checklist", "sign", path, "--name", name, "--key", name).returncode == 0
    assert len(read_record(path)[0].signatures) == 2
    commands = {
        "show": ["show", path],
        "verify": ["verify", path],
        "verify --require 2": [
            "verify",
            path,
            *allow_signers("operator", "reviewer"),
            "--require",
            2,
        ],
        "diff": ["diff", draft, path],
    }
    parse = [sys.executable, "-c", PARSE, path]
    lines = (build_command("checklist", *args) for args in commands.values())
    *timings, bare = time_commands(*lines, parse, runs=3)
    for name, timing in zip(commands, timings, strict=True):
        yield Row(f"checklist {name}", size, timing, "Python parsing the file", bare)
    copy = shutil.copy(draft, f"unsigned-{steps}.toml")
    sign = build_command("checklist", "sign", copy, "--name", "lab", "--key", "operator")
    reopen = build_command("checklist", "reopen", copy, "--name", "lab", "--reason", "timing")
    for name, command in (("sign", sign), ("reopen", reopen)):
        timing = time_command(command, runs=1, exits=[0])
        yield Row(f"checklist {name}", size, timing, "Python parsing the file", bare)
    yield from asyncio.run(_time_review_screen(draft, size))
    yield from asyncio.run(_time_long_checklist(steps, size))
    yield from asyncio.run(
        _time_long_checklist(steps, f"{size}, a comment on each", "  # Reviewed")
    )


async def _time_review_screen(path, size):
    async with run_timed_app("--record", path) as ui:
        review = make_opener(ui, "review")
        rows = await time_key_and_result(ui, "Review: open", size, review, "Look at these first")
        rows.append(
            Row("Review: page down", size, await time_key(ui, "pagedown"), target=KEY_TARGET)
        )
        rows += await time_key_and_result(ui, "Review: to the end", size, "end")
        rows.append(
            Row("Review: sign dialog", size, await time_key(ui, "s", "SSH key"), target=KEY_TARGET)
        )
        await ui.press("escape", "escape")
        rows.append(await time_keys_while_busy(ui, "Review: open", size, review))
        await ui.navigate_to("procedure:cutover")
        await ui.press("n", "a")
        action = "Checklist: first save after all its steps were replaced"
        return [*rows, Row(action, size, await time_key(ui, "enter"), target=KEY_TARGET)]


async def _time_long_checklist(steps, size, comment=""):
    """A custom checklist in which only the last two steps are open."""
    record = make_long_record(steps)
    run = record.procedures["long"] = record.procedures.pop("cutover")
    *_, run.current, last = run.steps
    for name in (run.current, last):
        run.steps[name].state = "open"
    definitions = [
        {"id": name, "title": item.title, "why": item.rationale, "confirm": ["Seen"]}
        for name, item in run.steps.items()
    ]
    Path("long.toml").write_text(
        tomli_w.dumps({"title": "Long", "summary": "", "steps": definitions})
    )
    path = write_record(record, "at-work.toml")
    path.write_text(path.read_text().replace("\nwhy = ", f"{comment}\nwhy = "))
    async with run_timed_app("--record", path, "--checklist", "long.toml") as ui:
        timings = {"open": await time_key(ui, make_opener(ui, "procedure:long"))}
        await wait_until_idle(ui)
        await ui.press("n", "a")
        for action, key, shown in (
            ("save a note", "enter", None),
            ("tick", "1", None),
            ("done", "d", f"step {steps} of {steps}"),
            ("previous step", "left_square_bracket", None),
        ):
            timings[action] = await time_key(ui, key, shown)
            await wait_until_idle(ui)
    return [
        Row(f"Checklist: {action}", size, item, target=KEY_TARGET)
        for action, item in timings.items()
    ]


def _time_retention(database, executions, workflows):
    size = f"{executions:,} executions"
    timing, query = time_commands(
        build_command("retention", "--postgres", database.url),
        ["psql", database.url, "-c", BY_DAY],
        runs=3,
    )
    yield Row("retention", size, timing, "psql counting rows by day", query)
    record = write_record(make_record_with_warnings(), Path(f"plan-{executions}.toml"))
    yield from asyncio.run(_time_screens(database, record, f"{size}, {workflows:,} workflows"))


async def _time_screens(database, record, size):
    async with run_timed_app("--postgres", database.url, "--record", record) as ui:
        retention, isolation = make_opener(ui, "retention"), make_opener(ui, "isolation")
        rows = await time_key_and_result(ui, "Retention: open", size, retention, "(measured)")
        digit = await time_key(ui, "9", "To keep 9")
        rows.append(Row("Retention: a digit", size, digit, target=KEY_TARGET))
        rows += await time_key_and_result(ui, "Isolation: open", size, isolation, "Wait: p95")
        for action, key in (("class all", "g"), ("class one", "2")):
            rows += await time_key_and_result(
                ui, f"Isolation: {action}", size, key, result="all replays"
            )
            ui.app.clear_notifications()
            await ui.wait_for_jobs()
        return [*rows, await time_keys_while_busy(ui, "Isolation: class one", size, "0")]
