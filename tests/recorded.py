"""Recordings for tests."""

from compression import zstd

from advisor.sources.recording import Recorder
from advisor.sources.recording.frames import FrameKind, read_frames
from tests.snapshots import make_job, make_queue, make_redis, make_snapshot


def write_recording(path, snapshots):
    with Recorder(path) as recorder:
        for item in snapshots:
            recorder.add_snapshot(item)
    return path


def read_recording_text(path):
    """The decompressed content of a recording, for substring searches."""
    parts = []
    with path.open("rb") as file:
        for _, kind, label, body in read_frames(file):
            if kind == FrameKind.FIRST:
                stream = zstd.ZstdDecompressor()
            parts += [label, (zstd if kind == FrameKind.FACT else stream).decompress(body)]
    return b"".join(parts).decode(errors="replace")


def make_backlog_snapshot(now, waiting, dequeued=0, **parts):
    """`dequeued` counts the jobs that have left the queue since the start."""
    jobs = make_queue(
        active_jobs=[make_job(1, taken=0)],
        waiting=waiting,
        last_job_id=1 + waiting + dequeued,
        oldest_waiting_s=now if waiting else None,
    )
    return make_snapshot(
        now, redis=make_redis(jobs, workers=1, now=now, busy=bool(waiting)), **parts
    )
