"""Diagnoses the lab with least-privilege credentials, and applies the suggested fix.

With ADVISOR_RECORDINGS set to a directory, each diagnosis saves its samples there.
"""

import contextlib
import itertools
import os
import re
import subprocess
import threading
import time
from pathlib import Path

import pytest

from advisor.actions.diagnose import SAMPLE_S
from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.diagnosis.runner import diagnose
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.missing_value import MissingValue
from advisor.reports.diagnosis import build_diagnosis_report
from advisor.reports.text import render_text
from advisor.sources.recording import Recorder
from tests.lab.postgres import PASSWORD
from tests.lab.process import require_program, wait_until
from tests.least_privilege import create_postgres_reader, create_redis_reader

HOLD_S = 600
REPLY_S = 1
"""For a run whose caller waits: a slow or just-started main can miss the end of a shorter one."""
ALL_SOURCES = ("redis", "postgres", "n8n", "workers")
# The same code under an older version: a second install would double the lab's size.
_OLDER_VERSION_SCRIPT = """
const fs = require('node:fs'), { readFileSync } = fs;
fs.readFileSync = (path, ...rest) => {
  const text = readFileSync(path, ...rest);
  if (!String(path).endsWith('/n8n/package.json')) return text;
  return JSON.stringify({ ...JSON.parse(text), version: '2.40.0' });
};
"""


class OnCall:
    def __init__(self, lab, name, redis_url=None):
        self.lab, self.name = lab, name
        self.admin = lab.postgres.admin.copy_with(name=lab.database.name)
        self.urls = {
            "redis": redis_url or create_redis_reader(lab.redis),
            "postgres": create_postgres_reader(self.admin).url,
        }
        self._numbers = itertools.count(1)

    def take_samples(self, *sources, **urls):
        known = {
            "n8n": self.lab.url,
            "workers": tuple(w.url for w in self.lab.workers),
            **self.urls,
        }
        request = TargetOptions(**{name: known[name] for name in sources or ALL_SOURCES} | urls)
        with contextlib.closing(open_stack(request)) as stack:
            samples = stack.take_samples(SAMPLE_S)
        if directory := os.environ.get("ADVISOR_RECORDINGS"):
            path = Path(directory, f"{self.name}-{next(self._numbers)}.n8nrec")
            path.unlink(missing_ok=True)
            with Recorder(path) as recorder:
                for sample in samples:
                    recorder.add_snapshot(sample)
        return samples

    def expect_verdict(self, verdict, *, alone=(), **urls):
        """Asserts `verdict` on the first attempt, and from each source in `alone` by itself."""
        samples = self.take_samples(**urls)
        diagnosis = _assert_verdict(verdict, samples)
        for source in alone:
            _assert_verdict(verdict, keep_source(samples, source))
        return diagnosis.causes[0] if diagnosis.causes else diagnosis

    def wait_until_healthy(self, timeout=90):
        deadline = time.monotonic() + timeout
        while (diagnosis := diagnose(Context(self.take_samples()))).verdict != "healthy":
            assert time.monotonic() < deadline, render_text(build_diagnosis_report(diagnosis))

    def apply_fix(self, cause):
        """Runs each step. The lab replaces n8n's process supervisor and its configuration."""
        lab, settings, args = self.lab, {}, None
        for step in cause.steps:
            command, label = step.command, step.label.lower()
            if isinstance(command, MissingValue):
                assert "--docker or --from" in command.reason, step
                if total := re.search(r"(\d+) workers? in all", command.reason):
                    lab.start_workers(int(total[1]) - len(lab.workers))
                elif "restart the workers" in label:
                    self._restart_workers(args, settings)
                elif label == "start the workers":
                    lab.start_workers(2 - len(lab.workers))
                elif label.startswith(("restart", "have n8n mark them")):
                    lab.start_main(lab.main.settings | settings)
                elif label.startswith("start main"):
                    lab.main.is_alive or lab.start_main()
                else:
                    assert label.startswith(("see ", "look for")), step
            elif command.startswith("redis-cli") and " LLEN " in command:
                wait_until(lambda command=command: _run_command(command).split()[-1] == "0")
            elif command.startswith(("redis-cli", "psql", "pg_isready")):
                _run_command(command)
            elif command.startswith("worker "):
                args = command.split()
            else:
                assert re.match(r"[A-Z0-9_]+=", command), command
                settings |= dict(line.split("=", 1) for line in command.splitlines())

    def _restart_workers(self, args, settings):
        old = self.lab.workers
        for worker in old:
            worker.stop()
        started = [
            self.lab.spawn(args or worker.args, worker.settings | settings, wait=False)
            for worker in old
        ]
        for worker in started:
            worker.wait_ready()


def keep_source(samples, source):
    """`samples` with every source but `source` removed."""
    dropped = {"database", "redis", "processes"} - {source}
    fields = type(samples[0]).model_fields
    blank = {name: fields[name].default for name in dropped}
    return tuple(sample.model_copy(update=blank) for sample in samples)


def _assert_verdict(verdict, samples):
    diagnosis = diagnose(Context(samples))
    assert diagnosis.verdict == verdict, render_text(
        build_diagnosis_report(diagnosis, reasons=True)
    )
    return diagnosis


def _run_command(command):
    path = f"{Path(require_program('pg_isready')).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PGPASSWORD": PASSWORD, "PATH": path}
    result = subprocess.run(command, shell=True, env=env, capture_output=True, text=True)
    assert result.returncode == 0 and "ERR" not in result.stdout, (command, result)
    return result.stdout


@contextlib.contextmanager
def send_steady_load(lab, per_second, seconds, kinds=("hold",)):
    done = threading.Event()

    def send_calls():
        started = time.monotonic()
        for number, kind in enumerate(itertools.cycle(kinds)):
            if done.wait(max(0, started + number / per_second - time.monotonic())):
                return
            lab.call_concurrently(1, seconds, kind, wait=False)

    caller = threading.Thread(target=send_calls)
    caller.start()
    try:
        yield
    finally:
        done.set()
        caller.join()


def fill_slots(lab, calls):
    """Holds all ten slots, and queues the rest. A fault would fail a run that is still starting."""
    lab.call_concurrently(calls, HOLD_S)
    lab.wait_for(running=10, new=calls - 10)
    with lab.redis.create_client() as redis:
        wait_until(
            lambda: (
                lab.delay_server.pending_count == 10 and redis.llen("bull:jobs:wait") == calls - 10
            )
        )


def finish_runs(lab, timeout=60):
    """Ends the runs that hold a slot, and those that wait for one."""
    unfinished = {"new", "running"}
    wait_until(
        lambda: lab.delay_server.release() or not unfinished & lab.count_statuses().keys(),
        timeout=timeout,
    )


def fake_older_version(directory):
    """NODE_OPTIONS for a process that reports version 2.40.0."""
    (directory / "older.cjs").write_text(_OLDER_VERSION_SCRIPT)
    return f"--require {directory / 'older.cjs'}"


@pytest.fixture
def on_call(lab, request):
    return OnCall(lab, request.node.name.removeprefix("test_"))
