"""The executions of the last 30 days, as arrays: there can be millions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from advisor.common.errors import InputError

WINDOW_DAYS = 30
SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
IN_PROCESS_WAIT_LIMIT = 65 * SECOND
"""A Wait node holds its slot for a shorter wait, and releases it for a longer one."""

MODES = ("webhook", "trigger", "chat", "error", "retry", "evaluation", "manual", "integrated")
"""n8n's execution modes. All before `manual` take a worker's slot."""

COLUMN_TYPES = {
    "arrived": "<i8",
    "waited": "<i4",
    "ran": "<i4",
    "workflow": "<i4",
    "mode": "u1",
    "failed": "?",
    "size": "<u4",
}


class Runs:
    """One entry per execution, in order of arrival. Times are integer milliseconds."""

    __slots__ = tuple(COLUMN_TYPES)

    arrived: NDArray[np.int64]
    """Since 1970, UTC."""
    waited: NDArray[np.int32]
    ran: NDArray[np.int32]
    """How long it held its slot; at least 1."""
    workflow: NDArray[np.int32]
    """Index into `History.workflows`."""
    mode: NDArray[np.uint8]
    """Index into `MODES`."""
    failed: NDArray[np.bool_]
    size: NDArray[np.uint32]
    """Bytes of JSON and binary data; 0 where n8n does not store it."""

    def __init__(self, **columns: NDArray[Any]) -> None:
        for name in COLUMN_TYPES:
            setattr(self, name, columns[name])

    @classmethod
    def from_columns(cls, arrived: ArrayLike, ran: ArrayLike, **others: ArrayLike) -> Self:
        """Takes unsorted sequences or scalars. An omitted column is zero."""
        order = np.argsort(np.asarray(arrived), kind="stable")
        columns: dict[str, Any] = {"arrived": arrived, "ran": np.maximum(ran, 1), **others}
        for name, dtype in COLUMN_TYPES.items():
            columns[name] = np.broadcast_to(columns.get(name, 0), order.shape).astype(dtype)[order]
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.arrived)

    def __getitem__(self, selector: slice | NDArray[Any]) -> Runs:
        """`selector` is a slice, a mask or an array of indexes."""
        return Runs(**{name: getattr(self, name)[selector] for name in COLUMN_TYPES})

    def replace_columns(self, **columns: NDArray[Any]) -> Runs:
        """Returns a copy with `columns` replaced, sorted by arrival."""
        merged = {name: getattr(self, name) for name in COLUMN_TYPES} | columns
        return Runs.from_columns(**merged) if "arrived" in columns else Runs(**merged)

    def apply_mask(self, mask: NDArray[np.bool_]) -> None:
        """Filters in place, one column at a time, to avoid a second copy in memory."""
        for name in COLUMN_TYPES:
            setattr(self, name, getattr(self, name)[mask])

    @property
    def started(self) -> NDArray[np.int64]:
        return self.arrived + self.waited

    @property
    def stopped(self) -> NDArray[np.int64]:
        return self.started + self.ran

    def find_range(self, start: int, end: int) -> slice:
        """The runs that arrived from `start` until before `end`."""
        return slice(*np.searchsorted(self.arrived, (start, end)).tolist())


@dataclass(frozen=True, slots=True)
class NamedWorkflow:
    id: str
    name: str


@dataclass(frozen=True, slots=True)
class Insights:
    """n8n's own counters, which include unsaved runs and are not affected by pruning."""

    since: datetime
    executions: int
    by_hour: Mapping[int, int]
    """Executions by hours since 1970."""


@dataclass(frozen=True, slots=True, eq=False)
class History:
    database: Literal["postgres", "sqlite"]
    read_at: datetime
    workflows: tuple[NamedWorkflow, ...]
    runs: Runs
    """The executions that take a worker's slot in queue mode."""
    manual: Runs = field(default_factory=lambda: Runs.from_columns([], []))
    """Manual runs that stay on main. When they are offloaded they are in `runs` instead."""
    sub_workflows: Mapping[str, int] = field(default_factory=dict)
    """Runs as a sub-workflow, by workflow id."""
    saved_rows: int = 0
    """Rows of every mode and status: what n8n's pruning counts."""
    estimated: Mapping[str, int] = field(default_factory=dict)
    """How many of `runs` have an estimated run time, by reason."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    pruned: bool = False
    """Whether rows within the window, older than the oldest retained one, were deleted."""
    missing_ids: int = 0
    """Ids between the retained rows with no row, or a deleted one: runs that were not saved."""
    insights: Insights | None = None
    largest_json_bytes: int | None = None
    largest_binary_bytes: int | None = None
    waits_told_apart: bool = True
    """False when the workflows' nodes could not be read: time in a Wait may count as running."""

    def to_bytes(self) -> bytes:
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        parts |= {"runs": _pack_runs(self.runs), "manual": _pack_runs(self.manual)}
        return msgspec.msgpack.encode(parts)

    @staticmethod
    def from_bytes(data: bytes) -> History:
        try:
            history = msgspec.msgpack.decode(data, type=History, dec_hook=_unpack_runs)
        except (ValueError, msgspec.MsgspecError) as error:
            raise InputError(f"the recorded history is damaged: {error}") from None
        now = to_milliseconds(history.read_at)
        earliest = now - (WINDOW_DAYS + 1) * DAY
        for runs in (history.runs, history.manual):
            has_workflow = (runs.workflow >= 0) & (runs.workflow < len(history.workflows))
            in_window = (runs.arrived >= earliest) & (runs.arrived <= now + DAY)
            if not (has_workflow & in_window & (runs.waited >= 0) & (runs.mode < len(MODES))).all():
                raise InputError("the recorded history is damaged: it has a run that cannot be")
        return history


def _pack_runs(runs: Runs) -> dict[str, bytes]:
    columns = {name: getattr(runs, name) for name in COLUMN_TYPES}
    # Deltas compress far better than timestamps.
    columns["arrived"] = np.diff(runs.arrived, prepend=0)
    return {name: column.astype(COLUMN_TYPES[name]).tobytes() for name, column in columns.items()}


def _unpack_runs(_: type, packed: dict[str, bytes]) -> Runs:
    if set(packed) != set(COLUMN_TYPES):
        raise ValueError("a column is missing")
    columns = {name: np.frombuffer(packed[name], dtype) for name, dtype in COLUMN_TYPES.items()}
    return Runs.from_columns(**columns | {"arrived": columns["arrived"].cumsum()})


def to_datetime(milliseconds: float) -> datetime:
    return datetime.fromtimestamp(milliseconds / SECOND, UTC)


def to_milliseconds(timestamp: datetime) -> int:
    return round(timestamp.timestamp() * SECOND)
