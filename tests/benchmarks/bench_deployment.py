"""The commands and the screen that read a deployment. The baseline is a bare Textual app."""

import asyncio
import contextlib
import sys
import tempfile

from tests.benchmarks.harness import Row, build_command, time_command, time_commands, time_key
from tests.deployments.build import CASES, make_workload, write_compose, write_manifests
from tests.tui.driver import run_app

FIRST_FRAME = """
from textual.app import App
class Bare(App):
    def on_mount(self):
        self.call_after_refresh(self.exit)
Bare().run(headless=True)
"""
PEER = "a bare Textual app's first frame"


def write_fleet(workers, directory):
    """Each worker has its own runner, and produces findings."""
    external = {"N8N_RUNNERS_MODE": "external", "N8N_RUNNERS_AUTH_TOKEN": "token"}
    services = {}
    for index in range(workers):
        uri = {"N8N_RUNNERS_TASK_BROKER_URI": f"http://worker-{index}:5679"}
        services[f"worker-{index}"] = {"command": "worker", "stop_grace_period": "5s"}
        services[f"runner-{index}"] = {"image": "n8nio/runners:2.41.1", **uri, **external}
    return write_compose(external, f"{directory}/compose.yaml", worker=None, **services)


async def time_screen(file, size):
    async with run_app("--from", file) as ui:
        opened = await time_key(ui, lambda: ui.app.open_screen("deployment"))
        yield Row("deployment screen opens", size, opened, target="≤ 100 ms")
        await ui.wait_for_text("in 1 deployment")
        yield Row("deployment screen scrolls", size, await time_key(ui, "end"), target="≤ 100 ms")


async def collect_rows(rows):
    return [row async for row in rows]


def run_benchmarks():
    typical = CASES / "sound-webhooks-and-runners"
    bare = [sys.executable, "-c", FIRST_FRAME]
    for path, size in (
        (typical, "Compose, 8 services"),
        (CASES / "sound-k8s-sidecars", "Kubernetes"),
    ):
        timing, baseline = time_commands(build_command("check", path), bare, runs=9)
        yield Row("check", size, timing, PEER, baseline, "< 1×")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for workers in (100, 1000):
            command = build_command("check", write_fleet(workers, workers))
            yield Row(
                "check", f"Compose, {workers:,} workers and runners", time_command(command, runs=3)
            )
        workloads = (make_workload(f"worker-{index}", args=["worker"]) for index in range(1000))
        command = build_command("check", write_manifests(make_workload("main"), *workloads))
        yield Row("check", "Kubernetes, 1,000 workloads", time_command(command, runs=3))
        for workers in (2, 100):
            plan = ("--workers", workers, "--concurrency", 10)
            command = build_command("write", "--from", typical, *plan)
            yield Row("write", f"{workers} workers and runners", time_command(command, runs=3))
        for workers in (2, 100, 1000):
            target = ("--from", write_fleet(workers, workers))
            command = build_command("checklist", "export", "upgrade-fleet", *target)
            size = f"{workers:,} workers and runners"
            yield Row("checklist export", size, time_command(command, runs=3))
        for workers in (2, 100):
            rows = time_screen(write_fleet(workers, workers), f"{workers} workers")
            yield from asyncio.run(collect_rows(rows))
