"""Reads the snapshots and facts of a recording."""

import pkgutil
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from pydantic import ValidationError

from advisor.common.errors import InputError
from advisor.models.deployment import Deployment
from advisor.models.metric_sample import MAX_INTERVAL_S, MetricSample
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable
from advisor.sources.recording.frames import MAX_BODY, FrameKind, check_first_line, read_frames
from advisor.sources.registry import SOURCES

_MAX_SNAPSHOT = 16 << 20
_MAX_TIMESTAMP = 2**33

_decode_sample = msgspec.msgpack.Decoder(MetricSample).decode


class NoSnapshotError(InputError):
    pass


class Recording:
    """Holds 16 bytes for each snapshot, and decodes snapshots on demand."""

    def __init__(self, path: Path, at: datetime | None = None) -> None:
        self.path = path
        self._times = array("d")
        self._offsets = array("q")
        self._streams: list[int] = []
        """The index of each stream's first snapshot."""
        self._facts: dict[bytes, int] = {}
        self._cache: dict[int, Snapshot] = {}
        with self._open_file() as file:
            check_first_line(file)
            self._build_index(file)
        if not self._times:
            raise NoSnapshotError(f"{path}: the recording ends before its first snapshot")
        self.start = datetime.fromtimestamp(self._times[0], UTC)
        self.end = datetime.fromtimestamp(self._times[-1], UTC)
        self._cursor = len(self) - 1
        if at is not None:
            # A user-provided time has no fractional seconds.
            if not int(self._times[0]) <= at.timestamp() <= self._times[-1] + MAX_INTERVAL_S:
                span = f"{self.start:%Y-%m-%dT%H:%M:%S} to {self.end:%Y-%m-%dT%H:%M:%S} UTC"
                raise InputError(f"{path}: --at is outside the recording, which runs from {span}")
            self.seek(at)
        self.name = self.get_snapshot().stack

    def __len__(self) -> int:
        return len(self._times)

    @property
    def position(self) -> datetime:
        return datetime.fromtimestamp(self._times[self._cursor], UTC)

    @property
    def deployment(self) -> Deployment | Unavailable:
        if isinstance(data := self.read_fact("deployment"), Unavailable):
            return data
        with self._open_file():
            deployment = msgspec.json.decode(data, type=Deployment)
        # Releases 0.1.0 and 0.2.0 store `needs_entrypoint` only as this text.
        processes = tuple(
            replace(process, needs_entrypoint=True)
            if process.command_fault.startswith("The entrypoint is replaced")
            else process
            for process in deployment.processes
        )
        return replace(deployment, processes=processes)

    def seek(self, at: datetime) -> None:
        """Moves to the last snapshot taken at or before `at`, or else to the first."""
        self._cursor = max(0, bisect_right(self._times, at.timestamp()) - 1)

    def step(self, count: int) -> None:
        self._cursor = min(max(0, self._cursor + count), len(self) - 1)

    def get_snapshot(self) -> Snapshot:
        return self.read_snapshot(self._cursor)

    def read_snapshot(self, index: int) -> Snapshot:
        return self._load_snapshots(index, index)[0]

    def get_samples(self, seconds: float) -> tuple[Snapshot, ...]:
        """The snapshots of the `seconds` up to the position, oldest first."""
        last, times = self._cursor, self._times
        first = bisect_left(times, times[last] - seconds, 0, last)
        # A rate needs two snapshots, even if their interval exceeds `seconds`.
        if first == last and first and times[first] - times[first - 1] <= MAX_INTERVAL_S:
            first -= 1
        return self._load_snapshots(first, last)

    def iter_metric_samples(self, since: float = 0, until: float = inf) -> Iterator[MetricSample]:
        """Reads only the frame labels, and decompresses no snapshot."""
        last = max(0, bisect_right(self._times, until) - 1)
        first = bisect_left(self._times, since, 0, last)
        start = self._get_stream_start(first)
        with self._open_file() as file:
            frames = self._iter_stream_frames(start, file)
            for label, _ in islice(frames, first - start, last - start + 1):
                yield _decode_sample(label)

    def read_fact(self, name: str) -> bytes | Unavailable:
        if (offset := self._facts.get(name.encode())) is None:
            is_initial = SOURCES[name].schedule == "initial"
            flags = "--from or --docker" if is_initial else "--with-history"
            detail = f"the recording holds no {name}: it was made without {flags}"
            return Unavailable("missing", detail)
        with self._open_file() as file:
            *_, body = next(read_frames(file, offset))
            return self._decompress_frame(zstd.ZstdDecompressor(), body, MAX_BODY)

    def load_fact(self, name: str) -> Any:
        """The fact of the source `name` as its model, or `Unavailable`."""
        if not (model_path := SOURCES[name].model_path):
            return Unavailable("not configured", f"a recording holds no {name}")
        if isinstance(data := self.read_fact(name), Unavailable):
            return data
        model = pkgutil.resolve_name(f"advisor.models.{model_path}")
        if hasattr(model, "from_bytes"):
            return model.from_bytes(data)
        try:
            return msgspec.json.decode(data, type=model)
        except msgspec.MsgspecError as error:
            return Unavailable("failed", f"the recorded {name} is damaged: {error}")

    def _build_index(self, file: BinaryIO) -> None:
        latest = 0.0
        for offset, kind, label, _ in read_frames(file):
            if kind == FrameKind.FACT:
                self._facts[label] = offset
            if kind == FrameKind.FIRST:
                self._streams.append(len(self._times))
            elif kind != FrameKind.NEXT:
                continue
            if not 0 <= (at := _decode_sample(label).at) < _MAX_TIMESTAMP:
                raise InputError(f"{self.path}: damaged: the time at byte {offset} is no date")
            # A clock that was set back must not break the binary search.
            latest = max(latest, at)
            self._times.append(latest)
            self._offsets.append(offset)

    def _get_stream_start(self, index: int) -> int:
        return self._streams[bisect_right(self._streams, index) - 1]

    def _iter_stream_frames(self, start: int, file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
        for _, kind, label, body in read_frames(file, self._offsets[start]):
            if kind in (FrameKind.FIRST, FrameKind.NEXT):
                yield label, body

    def _load_snapshots(self, first: int, last: int) -> tuple[Snapshot, ...]:
        indexes, cache = range(first, last + 1), self._cache
        if missing := [index for index in indexes if index not in cache]:
            decoded = dict(self._decode_snapshots(missing[0], missing[-1]))
            if len(indexes) == 1 and cache:
                return (decoded[first],)
            self._cache = cache = {n: cache.get(n) or decoded[n] for n in indexes}
        return tuple(cache[index] for index in indexes)

    def _decode_snapshots(self, first: int, last: int) -> Iterator[tuple[int, Snapshot]]:
        start = self._get_stream_start(first)
        with self._open_file() as file:
            frames = self._iter_stream_frames(start, file)
            for index in range(start, last + 1):
                if index == self._get_stream_start(index):
                    stream = zstd.ZstdDecompressor()
                if (frame := next(frames, None)) is None:
                    raise InputError(f"{self.path}: the recording was cut short while it was open")
                text = self._decompress_frame(stream, frame[1], _MAX_SNAPSHOT)
                if index >= first:
                    yield index, Snapshot.model_validate_json(text)

    def _decompress_frame(self, stream: zstd.ZstdDecompressor, body: bytes, limit: int) -> bytes:
        data = stream.decompress(body, limit)
        if len(data) == limit:
            raise InputError(f"{self.path}: a part unpacks to over {limit >> 20:,} MiB")
        return data

    @contextmanager
    def _open_file(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("rb") as file:
                yield file
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror or 'must be a plain file'}") from None
        except zstd.ZstdError, msgspec.DecodeError, ValidationError, EOFError:
            raise InputError(f"{self.path}: damaged: a part of it cannot be decoded") from None
