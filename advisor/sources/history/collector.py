"""Converts pages of rows to runs, and counts the excluded rows by reason."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from advisor.models.history import COLUMN_TYPES, DAY, MODES, WINDOW_DAYS, Runs
from advisor.sources.history.pages import RowPage, RowState

type _Mask = NDArray[np.bool_]

WINDOW_MS = WINDOW_DAYS * DAY
_SUB_WORKFLOW = MODES.index("integrated")
_MAX_MS = 24 * DAY
"""Fits in a signed 32-bit integer."""
_COLUMNS = COLUMN_TYPES | {"state": "u1"}


class RunCollector:
    """Takes pages newest first. A run that has not stopped is assumed to last until `now`."""

    def __init__(self, now: int, oldest: int) -> None:
        self._since, self._now, self._oldest = now - WINDOW_MS, now, oldest
        # These grow in place: concatenating arrays at the end would double the peak memory.
        self._columns = {name: bytearray() for name in _COLUMNS}
        self.saved_rows = self.saved_since_oldest = 0
        self.excluded: Counter[str] = Counter()
        self.sub_workflows: Counter[int] = Counter()

    def add_page(self, page: RowPage) -> None:
        mode, state = page.kind & 15, page.kind >> 4
        recent = page.created >= self._since
        mask = self._exclude_rows(recent, state == RowState.DELETED, "deleted")
        self.saved_rows += int(np.count_nonzero(mask))
        self.saved_since_oldest += int(np.count_nonzero(mask & (page.created >= self._oldest)))
        calls = np.bincount(page.workflow[mask & (mode == _SUB_WORKFLOW)])
        self.sub_workflows.update({int(index): int(calls[index]) for index in calls.nonzero()[0]})
        mask = self._exclude_rows(mask, mode == _SUB_WORKFLOW, "sub-workflow runs")
        mask = self._exclude_rows(mask, mode >= len(MODES), "started outside the queue")
        mask = self._exclude_rows(mask, page.created > self._now + DAY, "dated in the future")
        unstarted = page.started < 0
        # n8n abandons a row that has no job within hours, so an older one is not queued.
        queued = (state == RowState.QUEUED) & (page.created > self._now - DAY)
        mask = self._exclude_rows(mask, unstarted & ~queued, "never started")

        started = np.where(unstarted, self._now, page.started)
        # A worker's clock can be behind main's.
        arrived = np.maximum(np.minimum(page.created, started), self._since)
        unstopped = page.stopped < 0
        state = np.where(unstopped & (state < RowState.CRASHED), np.uint8(RowState.RUNNING), state)
        columns: dict[str, NDArray[Any]] = {
            "arrived": arrived,
            "waited": np.clip(started - arrived, 0, _MAX_MS),
            "ran": np.clip(np.where(unstopped, self._now, page.stopped) - started, 1, _MAX_MS),
            "workflow": page.workflow,
            "mode": mode,
            "failed": (state == RowState.FAILED) | (state == RowState.CRASHED),
            "size": page.size,
            "state": np.where(unstarted, RowState.QUEUED, state),
        }
        rows = np.flatnonzero(mask)
        rows = rows[np.argsort(arrived[rows], kind="stable")][::-1]
        for name, dtype in _COLUMNS.items():
            self._columns[name] += columns[name].astype(dtype, copy=False)[rows].data

    def build_runs(self) -> tuple[Runs, NDArray[np.uint8]]:
        """Returns the runs, including manual ones, and the `RowState` of each."""
        arrived = np.frombuffer(self._columns["arrived"], np.int64)[::-1]
        order = None if (arrived[1:] >= arrived[:-1]).all() else arrived.argsort(kind="stable")
        del arrived
        columns = {}
        for name, dtype in _COLUMNS.items():
            column = np.frombuffer(self._columns.pop(name), dtype)[::-1]
            columns[name] = column.copy() if order is None else column[order]
        state = columns.pop("state")
        return Runs(**columns), state

    def _exclude_rows(self, mask: _Mask, condition: _Mask, reason: str) -> _Mask:
        if dropped := int(np.count_nonzero(mask & condition)):
            self.excluded[reason] += dropped
        return mask & ~condition
