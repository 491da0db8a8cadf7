"""The p95 wait that `size` predicts from a run on LARGE_FLEET, against n8n on a smaller one."""

import os
from typing import NamedTuple

import numpy as np

from tests.benchmarks.harness import Row, Timing
from tests.cli.run import run_cli_json
from tests.lab.load_generator import read_p95_wait, send_load
from tests.lab.n8n import N8n
from tests.lab.workflows import SPIN, build_chain, make_node, make_webhook

LARGE_FLEET = (2, 20)
CALL = make_node(
    "Call", "httpRequest", 4.2, url="={{ $('Webhook').item.json.query.url }}", options={}
)
MIXED = build_chain("labMixed", "Render and upload", make_webhook("mixed"), SPIN, CALL)
"""Uses the CPU for the run time, then waits equally long for an HTTP response."""
CPU_SHARE = {"hold": 0, "mixed": 0.5, "cpu": 1}


class Load(NamedTuple):
    name: str
    arrivals_s: np.ndarray
    run_times_s: np.ndarray
    fleet: tuple[int, int]
    kind: str = "hold"


def generate_loads(seed):
    """Runs last seconds, since the time that n8n adds to each varies by about 0.1 s."""
    random = np.random.default_rng(seed)
    waves = np.repeat([0, 3, 6], 14) + random.uniform(0, 2, 42)
    short_and_long = random.permutation([2] * 28 + [6] * 14)
    rising = 9 * np.sqrt(random.random(52))
    burst = np.concatenate((random.uniform(0, 9, 16), random.uniform(3, 5, 20)))
    return [
        Load("three waves, short and long runs", waves, short_and_long, (2, 3)),
        Load("a rising rate", rising, random.gamma(9, 0.4, 52), (2, 4)),
        Load("a burst on a steady rate", burst, random.uniform(2, 5, 36), (1, 6)),
        Load("CPU-bound", random.uniform(0, 7, 24), random.uniform(0.5, 1, 24), (1, 6), "cpu"),
        Load(
            "CPU-bound, longer",
            random.uniform(0, 16, 60),
            random.uniform(0.4, 1, 60),
            (1, 5),
            "cpu",
        ),
        Load(
            "CPU-bound, longer", random.uniform(0, 10, 80), random.gamma(6, 0.1, 80), (2, 5), "cpu"
        ),
        Load("half CPU", random.uniform(0, 12, 50), random.uniform(0.3, 0.8, 50), (1, 5), "mixed"),
    ]


def run_benchmarks():
    # A new seed on every run, so that the model cannot be tuned to the loads.
    seed = int(os.environ.get("SEED") or np.random.SeedSequence().entropy % 10_000)
    with N8n(workers=LARGE_FLEET[0], concurrency=LARGE_FLEET[1]) as lab:
        lab.publish(MIXED)
        predicted = [_predict_wait(lab, load) for load in generate_loads(seed)]
        fleet = LARGE_FLEET
        for load, prediction in zip(generate_loads(seed), predicted, strict=True):
            if load.fleet != fleet:
                for worker in lab.workers:
                    worker.kill()
                lab.start_workers(*(fleet := load.fleet))
            _run_load(lab, load)
            real = read_p95_wait(lab)
            yield Row(
                "predicted p95 wait",
                f"{load.name}, on {fleet[0]} × {fleet[1]} (SEED={seed})",
                Timing(prediction),
                "n8n",
                Timing(real),
                f"within 10%: {prediction / real - 1:+.1%} at load {os.getloadavg()[0]:.1f}",
            )


def _run_load(lab, load):
    """Sends warm-up calls first, since a worker's first runs load its code."""
    send_load(lab, [0] * 8, [0.1] * 8, load.kind)
    lab.run_sql("DELETE FROM execution_entity")
    send_load(lab, load.arrivals_s, load.run_times_s, load.kind)


def _predict_wait(lab, load):
    _run_load(lab, load)
    plan = ["--workers", load.fleet[0], "--concurrency", load.fleet[1]]
    share = ["--cpu-share", CPU_SHARE[load.kind]]
    return run_cli_json("size", *lab.target, *plan, *share)[1]["wait_s"]["p95"]
