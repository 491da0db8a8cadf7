"""Reads the probed sources concurrently, into a snapshot."""

import threading
import time
from datetime import UTC, datetime
from typing import Any

from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none
from advisor.sources.probe_task import ProbeTask
from advisor.sources.registry import open_source, select_sources
from advisor.sources.source import ReadRequest, SourceTarget

SNAPSHOT_TIMEOUT_S = 3.0


class Prober:
    def __init__(self, target: SourceTarget) -> None:
        self._target = target
        self._tasks: dict[str, ProbeTask[Any]] = {}
        self._unavailable: dict[str, Unavailable] = {}
        self._lock = threading.Lock()

    def take_snapshot(self, timeout_s: float = SNAPSHOT_TIMEOUT_S) -> Snapshot:
        with self._lock:
            tasks = self._open_sources()

            def wait_for_fact(name: str, max_s: float) -> Any:
                return get_or_none(tasks[name].wait_for_result(max_s)) if name in tasks else None

            request = ReadRequest(self._target, timeout_s=timeout_s, wait_for_fact=wait_for_fact)
            taken_at = datetime.now(UTC)
            # In the registry's order, so a source can wait for any that is listed before it.
            for task in tasks.values():
                task.start(request)
            facts: dict[str, Any] = {name: task.wait_for_result() for name, task in tasks.items()}
            facts |= self._unavailable
            addresses = self._target.connections.addresses
            if "redis" in tasks:
                # Only a login shows whether the `X` of `redis://X@host` is a user name.
                redis: Any = tasks["redis"].source
                addresses = addresses.model_copy(update={"redis": redis.address})
        return Snapshot(taken_at=taken_at, stack=self._target.name, addresses=addresses, **facts)

    def take_samples(self, seconds: float) -> tuple[Snapshot, ...]:
        """A snapshot each second, the last one `seconds` after the first."""
        with self._lock:
            self._open_sources()
        end = time.monotonic() + seconds
        samples: list[Snapshot] = []
        elapsed_s = SNAPSHOT_TIMEOUT_S
        while True:
            started = time.monotonic()
            # Near the end, a hung server gets 1 s extra, and a slow one its previous duration.
            timeout_s = max(1, end - started + 1, 1.5 * elapsed_s)
            samples.append(self.take_snapshot(min(SNAPSHOT_TIMEOUT_S, timeout_s)))
            elapsed_s = time.monotonic() - started
            if started >= end:
                return tuple(samples)
            due = started + max(1, elapsed_s)
            time.sleep(max(0, (due if due + elapsed_s < end else end) - time.monotonic()))

    def close(self) -> None:
        tasks, self._tasks = self._tasks, {}
        for task in tasks.values():
            task.close()

    def _open_sources(self) -> dict[str, ProbeTask[Any]]:
        """Imports the drivers, which takes longer than a read, before any timeout starts."""
        if tasks := self._tasks:
            return tasks
        tasks = {}
        for name, spec in select_sources("probed").items():
            if not spec.get_address(self._target):
                continue  # The snapshot's field keeps its default.
            if isinstance(source := open_source(name, self._target), Unavailable):
                self._unavailable[name] = source
            else:
                tasks[name] = ProbeTask(source, is_composite=spec.is_composite)
        self._tasks = tasks
        return tasks
