"""`check` on generated workflows and on the directory BENCH_WORKFLOWS, against flowsentry."""

import asyncio
import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.analysis.workflows.builders import (
    IF,
    INSERT,
    RETRY,
    SET,
    SLACK,
    make_call,
    make_hook,
    make_http,
)
from tests.benchmarks.harness import Row, build_command, time_commands, time_key
from tests.lab.faulty_workflows import build_graph, build_two_branches, make_item_nodes, make_merge
from tests.lab.tables import create_tables
from tests.lab.workflows import make_node
from tests.sources.workflows.stored import make_merge_run, store_runs, store_workflow
from tests.tui.driver import run_app

PARSE_ONLY = (
    "import json, pathlib, sys\n"
    "for file in pathlib.Path(sys.argv[1]).rglob('*.json'): json.loads(file.read_bytes())"
)
STICKY = make_node("Note", "stickyNote", 1, content="How this part works. " * 150)


def generate_workflow(index, sections=2):
    """Each section is eight nodes with three findings: far more than real workflows have."""
    nodes, links, last = [make_hook(f"path-{index}"), STICKY], [], "Hook"
    for section in range(sections):
        write = (SLACK | RETRY, INSERT, SET, make_call(f"w{index // 2}"))[(index + section) % 4]
        load, rows = make_item_nodes("Rows", 5)
        parts = [load, rows, IF, make_http("https://api.example/v1/rows"), SET | {"name": "Shape"}]
        parts += [make_merge("Merge", 3.2), SET | {"name": "Tidy"}, write]
        parts = [part | {"name": f"{part['name']} {section}"} for part in parts]
        load, rows, test, request, shape, joined, tidy, write = (part["name"] for part in parts)
        links += [(last, load), (load, rows), (rows, test), (test, request), (rows, shape)]
        links += [(request, joined), (shape, joined, 0, 1), (joined, tidy), (tidy, write)]
        nodes, last = nodes + parts, write
    return build_graph(f"w{index}", f"Workflow {index}", nodes, *links)


def write_workflows(directory, workflows):
    directory.mkdir()
    for workflow in workflows:
        (directory / f"{workflow['id']}.json").write_text(json.dumps(workflow, indent=2))
    return directory


def compare_with_peer(directory, label, target=""):
    peer = shutil.which("flowsentry")
    peer_command = (
        [peer, "scan", directory] if peer else [sys.executable, "-c", PARSE_ONLY, directory]
    )
    # Exit code 2 occurs when the directory contains an invalid file.
    timings = time_commands(build_command("check", directory), peer_command, exits=(0, 1, 2))
    name = "flowsentry" if peer else "json.loads alone"
    return Row("check workflows", label, timings[0], name, timings[1], target if peer else "")


def store_workflows(path, workflow_count):
    tables = create_tables(path)
    for index in range(workflow_count):
        store_workflow(tables, generate_workflow(index))
    for index in range(max(1, workflow_count // 200)):
        workflow = build_two_branches(
            f"m{index}", f"Pairing {index}", "p", [make_merge("Merge", 3)], 5, 3
        )
        store_workflow(tables, workflow)
        store_runs(tables, workflow, [make_merge_run(50, 30)] * 200)
    return tables.target


async def time_screens(target, label):
    async with run_app(*target, size=(200, 50)) as ui:
        opened = await time_key(
            ui, lambda: ui.app.open_screen("workflows"), "The published versions"
        )
        rows = [Row("Workflows screen, until it is read", label, opened)]
        for action, keys in (("Workflows", ["down", "t", "t"]), ("Placement", ["enter", "1", "w"])):
            slowest = max(
                [await time_key(ui, key) for key in keys], key=lambda timing: timing.seconds
            )
            rows.append(Row(f"{action} screen, slowest key", label, slowest, target="≤ 100 ms"))
    return rows


def run_benchmarks():
    with tempfile.TemporaryDirectory(prefix="bench-workflows-") as name:
        scratch = Path(name)
        for size in (10, 500, 5000):
            directory = write_workflows(
                scratch / f"files-{size}", map(generate_workflow, range(size))
            )
            yield compare_with_peer(directory, f"{size:,} generated files")
        for size in (200, 2000, 20_000):
            directory = write_workflows(
                scratch / f"graph-{size}", [generate_workflow(0, size // 8)]
            )
            yield compare_with_peer(directory, f"one graph of {size:,} nodes")
        if collection := os.environ.get("BENCH_WORKFLOWS"):
            files = sum(1 for _ in Path(collection).rglob("*.json"))
            yield compare_with_peer(
                collection, f"{files:,} files in BENCH_WORKFLOWS", "≤ 1×, aim 0.5×"
            )
        for size in (10, 5000):
            target, label = (
                store_workflows(scratch / f"{size}.sqlite", size),
                f"{size:,} workflows in SQLite",
            )
            commands = {"check": [], "workflows": [], "place": ["--workflow", "m0"]}
            command_lines = (
                build_command(action, *flags, *target) for action, flags in commands.items()
            )
            for action, timing in zip(commands, time_commands(*command_lines, runs=3), strict=True):
                yield Row(action, label, timing)
            with chdir(tempfile.mkdtemp(dir=scratch)):
                yield from asyncio.run(time_screens(target, label))
