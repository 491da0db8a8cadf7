import json
import os

from advisor.actions.headless_watch import HeadlessWatch, WatchOptions
from advisor.actions.records import open_record
from advisor.actions.review import sign_record
from advisor.actions.stack import LiveStack
from advisor.actions.target_options import TargetOptions
from advisor.actions.watch import Watch
from advisor.common.errors import InputError
from advisor.models.deployment import Deployment, Origin, Process
from advisor.reports.text import render_text
from advisor.reports.watch import build_watch_report
from advisor.sources.recording import Recorder
from tests.recorded import make_backlog_snapshot, write_recording
from tests.snapshots import make_snapshot


def test_container_stats_replace_missing_metrics(tmp_path, monkeypatch):
    stats = [
        {"Name": name, "CPUPerc": cpu, "MemUsage": "512MiB / 2GiB"}
        for name, cpu in (("w-1", "98.0%"), ("w-2", "4.0%"))
    ]
    docker = tmp_path / "docker"
    docker.write_text("#!/bin/sh\n" + "".join(f"echo '{json.dumps(row)}'\n" for row in stats))
    docker.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    workers = Process(name="w", role="worker", origin=Origin("w"), containers=("w-1", "w-2"))
    stack = LiveStack(deployment=Deployment(kind="docker", files=(), processes=(workers,)))

    watch = Watch()
    watch.read_containers(stack)
    watch.add_new_snapshots([make_snapshot(now, processes=()) for now in (0, 5)])
    text = " ".join(
        render_text(build_watch_report(watch.build_summary(stack, ()), watch.usage)).split()
    )
    assert "Worker CPU, pinned: the busiest uses 98% of a core, the others 4%" in text
    assert "w-1 98% 512 MiB of 2 GiB" in text


def test_a_signed_isolation_plan_is_watched_and_left_as_it_is(tmp_path):
    plan = {"fleet_slots": 8, "slots": {"interactive": 8}, "workflows": {"bulk": {"orders": "O"}}}
    file = open_record(tmp_path / "plan.toml")
    file.change(lambda record: record.sections.update(isolation=plan))
    sign_record(file, "lab")
    signed = file.path.read_bytes()
    target = TargetOptions(replay=write_recording(tmp_path / "r", [make_backlog_snapshot(0, 0)]))

    watch = HeadlessWatch(WatchOptions(target, record_path=file.path), lambda _: None)
    verdict = watch.run().verdict
    watch.save_result()
    assert verdict.status == "warn"
    assert "bulk work holds 1 slot, and its allowance is 0" in verdict.summary
    assert file.path.read_bytes() == signed


def test_a_full_disk_is_reported_once_and_the_watch_continues(redis_server, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise InputError("r: cannot record: No space left on device")

    monkeypatch.setattr(Recorder, "add_snapshot", raise_disk_full)
    messages = []
    options = WatchOptions(
        TargetOptions(redis=redis_server.url), 0.5, 0.1, recording_path=tmp_path / "r"
    )
    assert HeadlessWatch(options, messages.append).run().context.series.seconds >= 0.5
    assert sum("No space left" in line for line in messages) == 1
