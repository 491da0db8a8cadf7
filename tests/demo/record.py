"""Records the demo on a real n8n: `python -m tests.demo.record [SCENARIO…]`."""

import contextlib
import dataclasses
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import yaml

from advisor.actions.demo import DEFAULT_SCENARIO, SCENARIOS, get_recording_path
from advisor.actions.recording import SnapshotFilter, record_lazy_facts, start_recording
from advisor.actions.stack import open_stack
from advisor.analysis.sizing.replay import Replay
from advisor.cli.arguments import parse_target
from advisor.cli.main import build_parser
from advisor.models.history import NamedWorkflow
from tests.lab import faulty_workflows
from tests.lab.history import generate_history, store_history
from tests.lab.install import VERSION
from tests.lab.n8n import N8n
from tests.lab.network import isolate_network
from tests.lab.tables import Tables

CAP = 20
UNTIL_RELEASED = 600


@contextlib.contextmanager
def send_steady_load(lab, per_second, seconds, kind="hold"):
    """Calls at random intervals, with run times that vary around `seconds`."""
    stop, random = threading.Event(), np.random.default_rng(1)

    def send_calls():
        while not stop.wait(random.gamma(4, 1 / per_second / 4)):
            lab.call_concurrently(1, round(seconds * random.uniform(0.5, 1.5), 2), kind, wait=False)

    caller = threading.Thread(target=send_calls)
    caller.start()
    try:
        yield
    finally:
        stop.set()
        caller.join()


def run_switch(lab, record_for):
    store_history(Tables(lab.database), _build_history(lab))
    lab.call_concurrently(20, kind="prices")
    lab.call("sub", count=4)
    with send_steady_load(lab, 2, 3), send_steady_load(lab, 0.5, 1, "reply"):
        record_for(10)
        lab.call_concurrently(70, 8, wait=False)
        record_for(20)


def run_healthy(lab, record_for):
    with send_steady_load(lab, 1.5, 2), send_steady_load(lab, 0.5, 0.5, "reply"):
        record_for(15)
        lab.call_concurrently(25, 2, wait=False)
        record_for(35)


def run_no_worker(lab, record_for):
    with send_steady_load(lab, 2, 1):
        record_for(8)
        for worker in lab.workers:
            threading.Thread(target=worker.stop).start()
        record_for(20)


def run_burst(lab, record_for):
    with send_steady_load(lab, 0.5, 1):
        record_for(8)
        lab.call_concurrently(150, 2.5, wait=False)
        record_for(22)


def run_overload(lab, record_for):
    with send_steady_load(lab, 1.5, 3):
        record_for(10)
        with send_steady_load(lab, 3.5, 3):
            record_for(50)


def run_slots_held(lab, record_for):
    with send_steady_load(lab, 0.5, 0.5, "reply"):
        record_for(5)
        lab.call_concurrently(10, UNTIL_RELEASED)
        record_for(70)


def run_hot_worker(lab, record_for):
    with send_steady_load(lab, 1, 1):
        record_for(8)
        lab.call("fanout", 15, count=60)
        lab.call("sub", count=5000)
        record_for(35)


def run_postgres_blocked(lab, record_for):
    with send_steady_load(lab, 2, 2), lab.database.connect(application_name="psql") as holder:
        record_for(8)
        holder.execute("BEGIN; LOCK TABLE execution_entity IN EXCLUSIVE MODE")
        record_for(15)
        holder.execute("ROLLBACK")


def run_lost_jobs(lab, record_for):
    lab.call_concurrently(10, UNTIL_RELEASED)
    lab.wait_for(running=10)
    lab.call_concurrently(14, 1)
    record_for(6)
    lab.redis.create_client().flushall()
    record_for(3)
    lab.delay_server.release()
    record_for(32)


def record_scenario(lab, name):
    """Runs in a temporary directory, so that the recording contains no absolute path."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        Path("compose.yaml").write_text(yaml.safe_dump(_build_compose(lab), sort_keys=False))
        args = [*lab.target, "--from", "compose.yaml"]
        stack = open_stack(parse_target(build_parser([]).parse_args(args)))
        with (
            contextlib.closing(stack),
            start_recording(stack, Path(name), SnapshotFilter()) as recorder,
        ):

            def record_for(seconds):
                for _ in range(seconds):
                    due = time.monotonic() + 1
                    recorder.add_snapshot(stack.take_snapshot())
                    time.sleep(max(0, due - time.monotonic()))

            globals()[f"run_{name.replace('-', '_')}"](lab, record_for)
            record_lazy_facts(stack, recorder)
        shutil.copy(name, get_recording_path(name))
    print(f"{name}: {get_recording_path(name).stat().st_size:,} bytes")


def _build_history(lab):
    """Generated, since the lab runs for minutes: office hours and schedules, under the cap."""
    rows = lab.run_sql("SELECT id, name FROM workflow_entity WHERE active AND id <> 'labChild'")
    ordered = sorted(rows, key=lambda row: (row[0] not in ("labHold", "labReply"), row[0]))
    named = tuple(NamedWorkflow(*row) for row in ordered if row[0] != "labFail")
    history = generate_history(9000, days=13.9, workflows=len(named), seed=3)
    runs = history.runs
    # Two workflows' runs arrive in half-hourly batches, like scheduled order exports.
    batched = runs.workflow <= 1
    arrived = np.where(
        batched, runs.arrived // 1_800_000 * 1_800_000 + runs.arrived % 4000, runs.arrived
    )
    runs = runs.replace_columns(
        arrived=arrived, ran=runs.ran // 100 * 400 + 500, size=runs.size // 1024 * 1024
    )
    runs = runs.replace_columns(waited=Replay(runs).compute_waits(CAP) + 10)
    return dataclasses.replace(history, workflows=named, runs=runs)


def _build_compose(lab):
    """The lab's settings, as the Compose file that a user would have."""
    hosts = {"DB_POSTGRESDB_HOST": "postgres", "QUEUE_BULL_REDIS_HOST": "redis"}
    environment = {
        name: hosts.get(name, value) for name, value in lab.env.items() if "PORT" not in name
    }
    n8n = {"image": f"n8nio/n8n:{VERSION}", "environment": environment}
    services = {
        "n8n": n8n,
        "postgres": {"image": "postgres:15", "volumes": ["./data:/var/lib/postgresql/data"]},
    }
    if lab.mode == "queue":
        command = f"worker --concurrency={lab.concurrency}"
        services["n8n-worker"] = {**n8n, "command": command, "deploy": {"replicas": 2}}
        services["redis"] = {"image": "redis:7"}
    return {"services": services}


def main(names):
    isolate_network()
    if DEFAULT_SCENARIO in names:
        with N8n("regular", env={"N8N_CONCURRENCY_PRODUCTION_LIMIT": str(CAP)}) as lab:
            lab.publish(*faulty_workflows.FAULTY_WORKFLOWS)
            record_scenario(lab, DEFAULT_SCENARIO)
    for name in names:
        if name != DEFAULT_SCENARIO:
            with N8n() as lab:
                record_scenario(lab, name)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SCENARIOS))
