"""Reads a `History` from n8n's database."""

from contextlib import closing
from functools import partial

from advisor.models.history import HOUR, MODES, History, Insights, NamedWorkflow, to_datetime
from advisor.models.unavailable import get_or_none
from advisor.sources.database.client import QuerySource, ReadOnlyDatabase
from advisor.sources.database.executions import read_hourly_counts
from advisor.sources.errors import run_probe
from advisor.sources.history.collector import WINDOW_MS, RunCollector
from advisor.sources.history.estimates import estimate_times
from advisor.sources.history.pages import PageReader
from advisor.sources.history.wait_detection import WaitDetector
from advisor.sources.source import ReadRequest

_OFFLOAD_SETTING = "OFFLOAD_MANUAL_EXECUTIONS_TO_WORKERS"
_PRECEDING_IDS = 1000
_MIN_MISSING_ROWS = 10


class HistorySource(QuerySource[History]):
    def query_fact(self, database: ReadOnlyDatabase, request: ReadRequest) -> History:
        newest, now = database.fetch_rows("history/newest")[0]
        since = now - WINDOW_MS
        oldest_id, oldest_at = _find_oldest(database, since) or ((newest or 0) + 1, now)
        pages, collector = PageReader(database), RunCollector(now, oldest_at)
        if newest is not None:
            with closing(pages.iter_pages(newest, since)) as page_iterator:
                for low_id, page in page_iterator:
                    collector.add_page(page)
                    request.report_progress(min((newest - low_id) / max(newest - oldest_id, 1), 1))
        runs, state = collector.build_runs()
        ids = list(pages.workflows)
        waits = WaitDetector(database, ids)
        # The releases that keep `startedAt` on resuming are among those with this column.
        resets_started_at = "storedAt" not in database.get_columns("execution_entity")
        estimated = estimate_times(runs, state, waits, resets_started_at)

        id_span = (newest or 0) - oldest_id + 1
        by_hour = get_or_none(run_probe(partial(read_hourly_counts, database, since))) or {}
        earlier_runs = sum(count for hour, count in by_hour.items() if hour < oldest_at // HOUR - 1)
        insights = None
        if by_hour:
            insights = Insights(to_datetime(min(by_hour) * HOUR), sum(by_hour.values()), by_hour)
        density = collector.saved_since_oldest / max(id_span, 1)
        has_earlier_runs = id_span > 0 and earlier_runs * density >= _MIN_MISSING_ROWS
        pruned = _has_deleted_rows(database, oldest_id, density) or has_earlier_runs
        if pruned and (exempt := runs.find_range(0, oldest_at - HOUR).stop):
            collector.excluded["older than the rest, spared by pruning"] = exempt
            runs = runs[exempt:]
        manual = runs.mode == MODES.index("manual")
        deployment = get_or_none(request.target.deployment)
        mains = deployment.mains if deployment else ()
        if any(main.get_value(_OFFLOAD_SETTING) in (True, "true") for main in mains):
            manual[:] = False
        if len(on_main := runs[manual]):
            collector.excluded["manual runs, which stay on main"] = len(on_main)
            runs.apply_mask(~manual)

        names: dict[str, str] = dict(database.try_fetch_rows("history/names"))
        return History(
            database=database.engine,
            read_at=to_datetime(now),
            workflows=tuple(NamedWorkflow(key, names.get(key) or key) for key in ids),
            runs=runs,
            manual=on_main,
            sub_workflows={ids[index]: total for index, total in collector.sub_workflows.items()},
            saved_rows=collector.saved_rows,
            estimated=estimated,
            left_out=dict(collector.excluded),
            pruned=pruned,
            missing_ids=max(id_span - collector.saved_since_oldest, 0),
            insights=insights,
            largest_json_bytes=pages.largest_json or None,
            largest_binary_bytes=pages.largest_binary if pages.largest_json else None,
            waits_told_apart=waits.can_read_nodes,
        )


def _find_oldest(database: ReadOnlyDatabase, since: int) -> tuple[int, int] | None:
    """The id and arrival time where contiguous history begins: pruning skips annotated rows."""
    annotated = set()
    if database.can_read("execution_annotations", "executionId"):
        annotated = {row[0] for row in database.fetch_rows("history/annotated")}
    rows = database.fetch_rows("history/oldest", since=since, limit=len(annotated) + 1)
    return next(((row[0], row[1]) for row in rows if row[0] not in annotated), None)


def _has_deleted_rows(database: ReadOnlyDatabase, oldest_id: int, density: float) -> bool:
    """Whether the ids just before the oldest have far fewer rows than those after it."""
    low = max(oldest_id - _PRECEDING_IDS, 1)
    expected = (oldest_id - low) * min(density, 1)
    if expected < _MIN_MISSING_ROWS:
        return False
    row_count: int = database.fetch_rows("history/kept", low=low, high=oldest_id)[0][0]
    return row_count < expected / 2
