"""Appends snapshots and facts to a recording."""

import os
from compression import zstd
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from advisor.common.errors import InputError
from advisor.models.metric_sample import MetricSample, build_sample
from advisor.models.snapshot import Snapshot
from advisor.sources.recording.frames import FIRST_LINE, FrameKind, check_first_line, pack_frame

# A snapshot is compressed against the earlier ones in its stream. Corruption loses one stream.
_STREAM_LENGTH = 60
_LEVEL = 9


class Recorder(AbstractContextManager["Recorder"]):
    """Append-only, so a crash or a full disk loses only the snapshot being written."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._previous: Snapshot | None = None
        self._stream = zstd.ZstdCompressor(_LEVEL)
        self._stream_length = 0
        try:
            # Owner-only: a recording holds host names and the deployment's settings.
            opener = partial(os.open, mode=0o600)
            self._file = open(path, "a+b", buffering=0, opener=opener)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"{path}: cannot record: {error.strerror}") from None
        try:
            self._lock_file()
        except InputError:
            self._file.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def add_snapshot(self, snapshot: Snapshot, sample: MetricSample | None = None) -> None:
        label = msgspec.msgpack.encode(sample or build_sample(self._previous, snapshot))
        self._previous = snapshot
        # If this write fails, the next snapshot must start a new stream.
        index, self._stream_length = self._stream_length, 0
        if index == 0:
            self._stream = zstd.ZstdCompressor(_LEVEL)
        text = snapshot.model_dump_json(exclude_defaults=True).encode()
        body = self._stream.compress(text, zstd.ZstdCompressor.FLUSH_BLOCK)
        self._write_bytes(pack_frame(FrameKind.NEXT if index else FrameKind.FIRST, label, body))
        self._stream_length = (index + 1) % _STREAM_LENGTH

    def add_fact(self, name: str, fact: Any) -> None:
        """`fact` is a dataclass or a msgspec struct, or has `to_bytes` and `from_bytes`."""
        data = fact.to_bytes() if hasattr(fact, "to_bytes") else msgspec.json.encode(fact)
        self.write_fact(name, data)

    def write_fact(self, name: str, data: bytes) -> None:
        """Supersedes any earlier fact with the same `name`."""
        self._write_bytes(pack_frame(FrameKind.FACT, name.encode(), zstd.compress(data)))

    def _lock_file(self) -> None:
        if os.name == "posix":
            import fcntl

            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{self.path}: another watch is recording to it") from None
        if not self._file.seekable():
            raise InputError(f"{self.path}: cannot record: must be a plain file")
        if self._file.seek(0, os.SEEK_END):
            check_first_line(self._file)
        else:
            self._write_bytes(FIRST_LINE)

    def _write_bytes(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self._stream_length = 0
            raise InputError(f"{self.path}: cannot record: {error.strerror}") from None
