"""The watch and its recordings. A replay's baseline is decompressing every snapshot."""

import asyncio
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from itertools import cycle, islice
from pathlib import Path

from advisor.actions.demo import get_recording_path
from advisor.actions.watch import Watch
from advisor.common.formatting import format_bytes
from advisor.sources.recording import Recorder, Recording, frames
from tests.benchmarks.harness import (
    KEY_TARGET,
    Row,
    Timing,
    build_command,
    make_opener,
    run_timed_app,
    time_commands,
    time_key,
    time_key_and_result,
    time_keys_while_busy,
)
from tests.snapshots import (
    START,
    make_database,
    make_executions,
    make_job,
    make_process,
    make_queue,
    make_redis,
    make_row,
    make_snapshot,
)

INTERVAL_S = 5
# The baseline loads `frames` by path, since importing its package would load pydantic too.
UNPACK = f"""
import json, runpy, sys
from compression import zstd
frames = runpy.run_path({frames.__file__!r})
FrameKind, read_frames = frames["FrameKind"], frames["read_frames"]
for _, kind, _, body in read_frames(open(sys.argv[1], "rb")):
    if kind == FrameKind.FIRST:
        stream = zstd.ZstdDecompressor()
    json.loads(stream.decompress(body))
"""


def run_benchmarks():
    for name, hours, workers in (("1 h", 1, 2), ("48 h", 48, 2), ("1 h", 1, 100)):
        size, path = f"{name}, {workers} workers", Path(f"{hours}-{workers}.n8nrec")
        with ProcessPoolExecutor(1) as executor:
            recording_timing, growth_mib = executor.submit(
                _time_recording, path, hours, workers
            ).result()
        note = (
            f"{format_bytes(path.stat().st_size)} on disk; {growth_mib:+.1f} MiB after the "
            "first half"
        )
        yield Row("watch --save: CPU for 1,000 looks", size, recording_timing, target=note)
        replay = build_command("watch", "--replay", path)
        timing, unpacked = time_commands(replay, [sys.executable, "-c", UNPACK, path], runs=1)
        yield Row("watch --replay", size, timing, "unpacking every snapshot", unpacked)
        (diagnosis,) = time_commands(build_command("diagnose", "--replay", path), runs=3)
        yield Row("diagnose --replay", size, diagnosis)
        yield from asyncio.run(_time_keys(path, size))
    yield from asyncio.run(_time_runbook())


def _time_recording(path, hours, workers):
    real = Recording(get_recording_path("healthy")).get_samples(60)
    sample_count, watch = hours * 3600 // INTERVAL_S, Watch()
    snapshots = cycle(
        real
        if workers == 2
        else [make_busy_snapshot(workers, sample_index) for sample_index in range(20)]
    )
    start = time.process_time()
    with Recorder(path) as recorder:
        for index, sample in enumerate(islice(snapshots, sample_count)):
            moved = sample.model_copy(update={"taken_at": START + timedelta(0, index * INTERVAL_S)})
            recorder.add_snapshot(moved, watch.add_snapshot(moved))
            if index == sample_count // 2:
                halfway = _get_peak_mib()
    return Timing(
        (time.process_time() - start) * 1000 / sample_count, _get_peak_mib()
    ), _get_peak_mib() - halfway


def make_busy_snapshot(workers, sample_index):
    """Every slot is in use, and each job is new since the previous sample."""
    now, slots = sample_index * INTERVAL_S, 10 * workers
    ids = range(sample_index * slots + 200, (sample_index + 1) * slots + 200)
    jobs = [make_job(n, now - 3, now - n % 997 / 500, holder=f"{n % workers:06x}") for n in ids]
    rows = [make_row(n, "running", now - 3, now - n % 997 / 500) for n in ids]
    rows += [make_row(n, "success", now - 6, now - 5, now - 1) for n in range(ids[0] - 200, ids[0])]
    return make_snapshot(
        now,
        redis=make_redis(make_queue(active_jobs=jobs), workers=workers, now=now),
        database=make_database(make_executions(*rows), now=now),
        processes=(
            make_process(cpu_s=sample_index),
            *(make_process("worker", n, cpu_s=sample_index) for n in range(workers)),
        ),
    )


def _get_peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


async def _time_keys(path, size):
    async with run_timed_app("--replay", path, size=(200, 50)) as ui:
        watch = make_opener(ui, "watch")
        rows = await time_key_and_result(
            ui, "Watch: open", size, watch, "Queue depth", "the charts"
        )
        moved = await time_key(ui, "down", "the others")
        rows.append(Row("Watch: chart the next measure", size, moved, target=KEY_TARGET))
        for direction, key in (("earlier", "left"), ("later", "right")):
            rows += await time_key_and_result(
                ui, f"Watch: {direction}", size, key, result="the charts"
            )
        await ui.press("escape")
        return [*rows, await time_keys_while_busy(ui, "Watch: open", size, watch)]


async def _time_runbook():
    async with run_timed_app("--replay", get_recording_path("lost-jobs")) as ui:
        runbook, fix = make_opener(ui, "procedure:stuck-in-queued"), "Account for the lost jobs"
        return await time_key_and_result(
            ui, "Stuck in Queued", "13 questions", runbook, fix, "the fix"
        )
