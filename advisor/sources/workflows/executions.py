"""Counts items in the newest executions, within limits on rows, bytes and time."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from statistics import median

import msgspec

from advisor.common.formatting import MIB, format_bytes
from advisor.models.workflow import Activity, ExecutionStats, Medians, MergeCounts, Node, Workflow
from advisor.sources.database.client import ReadOnlyDatabase
from advisor.sources.workflows.run_data import MALFORMED, ItemCounts, Pairing, RunData
from advisor.sources.workflows.schema import build_workflow, decode_workflow

MAX_LISTED = 50_000
MERGE_SAMPLE_SIZE = 200
DEFAULT_SAMPLE_SIZE = 20
MAX_RUNS = 5_000
MAX_RUN_BYTES = 8 * MIB
MAX_BYTES = 128 * MIB
TIMEOUT_S = 20
_PAGE_BYTES = 8 * MIB
_PAGE_RUNS = 500
_MAX_EXAMPLE_IDS = 5


@dataclass
class _WorkflowStats:
    """One workflow's executions, newest first."""

    has_merge: bool
    ids: list[int] = field(default_factory=list)
    failed: set[int] = field(default_factory=set)
    counts: dict[int, ItemCounts] = field(default_factory=dict)
    times: list[tuple[float | None, float, float]] = field(default_factory=list)

    @property
    def sampled_ids(self) -> list[int]:
        return self.ids[: MERGE_SAMPLE_SIZE if self.has_merge else DEFAULT_SAMPLE_SIZE]


def read_executions(
    database: ReadOnlyDatabase, workflows: Sequence[Workflow], progress: Callable[[float], None]
) -> ExecutionStats:
    by_id = {item.id or "": _WorkflowStats(bool(_list_merges(item))) for item in workflows}
    listed = database.fetch_rows("workflows/newest", limit=MAX_LISTED)
    for run_id, workflow_id, failed in listed:
        if stats := by_id.get(workflow_id):
            stats.ids.append(run_id)
            if failed:
                stats.failed.add(run_id)
    reader = _RunReader(database, by_id)
    reader.read(progress)
    return ExecutionStats(
        len(listed),
        sum(len(stats.counts) for stats in by_id.values()),
        reader.bytes_read,
        dict(+reader.skipped),
        {key: _build_activity(stats) for key, stats in by_id.items() if stats.ids},
    )


class _RunReader:
    def __init__(self, database: ReadOnlyDatabase, by_id: dict[str, _WorkflowStats]) -> None:
        self._database = database
        self._merging = _encode_json([key for key, stats in by_id.items() if stats.has_merge])
        workflows = sorted(by_id.values(), key=lambda stats: not stats.has_merge)
        self._stats_by_run = {run_id: stats for stats in workflows for run_id in stats.sampled_ids}
        # Round-robin, newest first, so that a limit truncates every workflow's sample equally.
        rounds = zip_longest(*(stats.sampled_ids for stats in workflows))
        self._queue = [run_id for run_ids in rounds for run_id in run_ids if run_id is not None]
        self._merge_cache: dict[str, list[Node]] = {}
        self.bytes_read = 0
        self.skipped: Counter[str] = Counter()

    def read(self, progress: Callable[[float], None]) -> None:
        if not self._database.can_read("execution_data", "data", "workflowData"):
            self.skipped["because this user may not read execution_data"] = len(self._queue)
            return
        self.skipped[f"past the limit of {MAX_RUNS:,} runs"] = len(self._queue[MAX_RUNS:])
        deadline = time.monotonic() + TIMEOUT_S
        pages = list(self._iter_pages(self._queue[:MAX_RUNS]))
        for index, page in enumerate(pages):
            progress(index / len(pages))
            if time.monotonic() > deadline:
                self.skipped[f"past the limit of {TIMEOUT_S} s"] += len(page)
            elif self.bytes_read + sum(page.values()) > MAX_BYTES:
                self.skipped[f"past the limit of {format_bytes(MAX_BYTES)}"] += len(page)
            else:
                self._read_page(list(page))

    def _iter_pages(self, run_ids: list[int]) -> Iterator[dict[int, int]]:
        rows = self._database.fetch_rows("workflows/sizes", ids=_encode_json(run_ids))
        sizes = {row[0]: row[1] for row in rows}
        page: dict[int, int] = {}
        page_bytes = 0
        for run_id in run_ids:
            if (size := sizes.get(run_id)) is None:
                self.skipped["whose data is not in the database"] += 1
            elif size > MAX_RUN_BYTES:
                self.skipped[f"larger than {format_bytes(MAX_RUN_BYTES)}"] += 1
            else:
                if page and (page_bytes + size > _PAGE_BYTES or len(page) == _PAGE_RUNS):
                    yield page
                    page, page_bytes = {}, 0
                page[run_id] = size
                page_bytes += size
        if page:
            yield page

    def _read_page(self, run_ids: list[int]) -> None:
        ids = _encode_json(run_ids)
        rows = self._database.fetch_rows("workflows/runs", ids=ids, merging=self._merging)
        self.skipped["pruned meanwhile"] += len(run_ids) - len(rows)
        for run_id, created, started, stopped, data, workflow in rows:
            self.bytes_read += len(data) + len(workflow or "")
            try:
                counts = RunData(data).count_items(self._get_saved_merges(workflow))
            except MALFORMED:
                self.skipped["in a layout that is not known"] += 1
                continue
            if counts is None:
                self.skipped["in which no node ran"] += 1
                continue
            stats = self._stats_by_run[run_id]
            stats.counts[run_id] = counts
            # n8n 1 rewrites the start when a Wait resumes, which invalidates the times.
            if started and stopped and counts.first_node_at >= started - 1:
                first = max(started, counts.first_node_at)
                wait = max(0, started - created) if created else None
                stats.times.append((wait, first - started, max(0, stopped - first)))

    def _get_saved_merges(self, workflow: str | None) -> list[Node]:
        """From the execution's copy of the workflow, since a Merge may have been edited."""
        if workflow is None:
            return []
        if workflow not in self._merge_cache:
            self._merge_cache[workflow] = _list_merges(build_workflow(decode_workflow(workflow)))
        return self._merge_cache[workflow]


def _list_merges(workflow: Workflow) -> list[Node]:
    merges = (node for node in workflow.nodes if "drops-unpaired" in node.traits)
    return [node for node in merges if "once" not in node.traits]


def _build_activity(stats: _WorkflowStats) -> Activity:
    by_merge: dict[str, dict[int, list[Pairing]]] = {}
    for run_id in sorted(stats.counts, reverse=True):
        for name, pairings in stats.counts[run_id].pairings.items():
            by_merge.setdefault(name, {})[run_id] = pairings
    merges = tuple(_count_merge_losses(name, runs) for name, runs in by_merge.items())
    return Activity(len(stats.ids), len(stats.failed), _compute_medians(stats), merges)


def _count_merge_losses(name: str, runs: dict[int, list[Pairing]]) -> MergeCounts:
    totals = {run_id: sum(item.lost for item in pairings) for run_id, pairings in runs.items()}
    losses = {run_id: total for run_id, total in totals.items() if total}
    if not losses:
        return MergeCounts(name, len(runs))
    received, passed = max(runs[next(iter(losses))], key=lambda pairing: pairing.lost)
    ids = tuple(losses)[:_MAX_EXAMPLE_IDS]
    return MergeCounts(name, len(runs), len(losses), sum(losses.values()), received, passed, ids)


def _compute_medians(stats: _WorkflowStats) -> Medians | None:
    """Item counts are from successful runs, since a failed run is incomplete."""
    successful = [counts for run_id, counts in stats.counts.items() if run_id not in stats.failed]
    if not successful:
        return None
    wait, start, length = (_compute_median(stats.times, column) for column in range(3))
    return Medians(
        len(successful),
        median(counts.items_in for counts in successful),
        median(counts.items_peak for counts in successful),
        median(counts.items_out for counts in successful),
        sum(counts.items_out < counts.items_in for counts in successful),
        wait,
        start,
        length,
    )


def _compute_median(rows: Sequence[Sequence[float | None]], column: int) -> float | None:
    known = [value for row in rows if (value := row[column]) is not None]
    return round(median(known), 3) if known else None


def _encode_json(values: Sequence[int | str]) -> str:
    return msgspec.json.encode(values).decode()
