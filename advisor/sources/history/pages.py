"""Rows of `execution_entity` by ranges of ids, as arrays. No index starts with a date."""

import re
from collections.abc import Generator
from contextlib import suppress
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from advisor.sources.database.client import ReadOnlyDatabase
from advisor.sources.errors import ProbeError, submit_daemon_task

PAGE_IDS = 50_000
_POSTGRES_EPOCH_MS = 946_684_800_000
_SIZE_COLUMNS = ("jsonSizeBytes", "binaryDataSizeBytes")
_SIZE_UNIT = 64
_MAX_SEED = 20


class RowState(IntEnum):
    """The values match `sql/history/kind.sql`."""

    ENDED = 0
    FAILED = 1
    CRASHED = 2
    WAITING = 3
    RUNNING = 4
    QUEUED = 5
    DELETED = 6


class RowPage(NamedTuple):
    """Times are milliseconds since 1970, and negative where the row has none."""

    created: NDArray[np.int64]
    started: NDArray[np.int64]
    stopped: NDArray[np.int64]
    size: NDArray[np.uint32]
    kind: NDArray[np.uint8]
    """The `RowState` in the high 4 bits, and the index in `MODES` in the low 4."""
    workflow: NDArray[np.int32]


class PageReader:
    def __init__(self, database: ReadOnlyDatabase) -> None:
        self._database = database
        self.workflows: dict[str, int] = {}
        """The index in `RowPage.workflow`, by workflow id."""
        self.largest_json = self.largest_binary = 0
        kind_sql = database.build_sql("history/kind")
        self._sql = database.build_sql("history/page").replace("/*kind*/", kind_sql)
        if not database.can_read("execution_entity", *_SIZE_COLUMNS):
            self._sql = re.sub(f'"({"|".join(_SIZE_COLUMNS)})"', "CAST(0 AS bigint)", self._sql)
        self._index_by_hash: dict[int, int] = {}
        """Postgres sends a hash of the workflow id, which is faster to pack and to look up."""
        uses_hashes = database.engine == "postgres" and database.can_read("workflow_entity", "id")
        self._seed = self._choose_seed() if uses_hashes else 0

    def iter_pages(self, newest: int, since: int) -> Generator[tuple[int, RowPage]]:
        """Yields each page with its lower id bound, while prefetching the next page."""
        high: int | None = newest
        future = submit_daemon_task(partial(self._fetch_page, newest))
        try:
            while high is not None:
                top = high
                high, json_bytes, binary_bytes, *packed = future.result()
                if high is not None:
                    future = submit_daemon_task(partial(self._fetch_page, high))
                if packed[0] is None:
                    continue
                page = self._decode_page(top, *packed)
                if page.created.max() < since:
                    return
                self.largest_json = max(self.largest_json, json_bytes or 0)
                self.largest_binary = max(self.largest_binary, binary_bytes or 0)
                yield top - PAGE_IDS, page
        finally:
            # The connection must be idle before its owner closes it.
            with suppress(ProbeError):
                future.result()

    def _fetch_page(self, high: int) -> tuple[Any, ...]:
        options = {"binary": True} if self._database.engine == "postgres" else {}
        with self._database.open_transaction() as connection:
            cursor = connection.execute(self._sql, self._build_parameters(high), **options)
            return tuple(cursor.fetchone())

    def _build_parameters(self, high: int) -> dict[str, int]:
        return {"low": high - PAGE_IDS, "high": high, "seed": self._seed}

    def _decode_page(self, high: int, *columns: Any) -> RowPage:
        if self._database.engine == "postgres":
            return self._decode_binary(high, *columns)
        *lists, ids = columns
        created, started, stopped, size, kind = (
            np.fromstring(text, np.int64, sep=",") for text in lists
        )
        names = msgspec.json.decode(ids)
        for name in dict.fromkeys(names):
            self._intern_workflow(name)
        workflow = np.fromiter(map(self.workflows.__getitem__, names), np.int32, len(names))
        sizes, kinds = size.astype(np.uint32), kind.astype(np.uint8)
        return RowPage(created, started, stopped, sizes, kinds, workflow)

    def _decode_binary(self, high: int, *columns: bytes) -> RowPage:
        created, started, stopped = (
            np.frombuffer(column, ">i8") // 1000 + _POSTGRES_EPOCH_MS for column in columns[:3]
        )
        key, rest = np.frombuffer(columns[3], ">u4").reshape(-1, 2).T.astype(np.uint32, order="C")
        workflow = self._get_indexes(key)
        if workflow.min() < 0:
            parameters = self._build_parameters(high)
            self._add_hashes(self._database.fetch_rows("history/page_keys", **parameters))
            workflow = self._get_indexes(key)
            # A row whose hash is still unknown was deleted between the two queries.
            workflow[workflow < 0] = self._intern_workflow("")
        size = (rest >> 8) * np.uint32(_SIZE_UNIT)
        return RowPage(created, started, stopped, size, rest.astype(np.uint8), workflow)

    def _get_indexes(self, keys: NDArray[np.uint32]) -> NDArray[np.int32]:
        """The workflow index for each of `keys`, or -1."""
        known, indexes = np.array(sorted(self._index_by_hash.items()) or [(0, -1)]).T
        positions = np.searchsorted(known[:-1].astype(np.uint32), keys)
        return np.asarray(np.where(known[positions] == keys, indexes[positions], -1), np.int32)

    def _choose_seed(self) -> int:
        """Finds a seed with no hash collision among the workflows."""
        for seed in range(_MAX_SEED + 1):
            rows = self._database.fetch_rows("history/keys", seed=seed)
            if len({key for _, key in rows}) == len(rows):
                break
        self._add_hashes(rows)
        return seed

    def _add_hashes(self, rows: list[tuple[Any, ...]]) -> None:
        for workflow_id, key in rows:
            self._index_by_hash[key] = self._intern_workflow(workflow_id)

    def _intern_workflow(self, workflow_id: str) -> int:
        return self.workflows.setdefault(workflow_id, len(self.workflows))
