"""n8n's newest executions, its hourly Insights counts, and its inventory."""

import json
from collections import Counter
from collections.abc import Collection
from typing import Any

from advisor.models.database import Execution, Executions, Inventory
from advisor.sources.database.client import ReadOnlyDatabase, parse_stored_time
from advisor.sources.database.session import Rows

WINDOW_ROWS = 20_000
_MAX_LISTED = 1000
_MAX_FINISHED = 200
_REQUIRED_COLUMNS = {
    "workflows": ("workflow_entity", "id"),
    "active_workflows": ("workflow_entity", "active"),
    "credentials": ("credentials_entity", "id"),
    "n8n_version": ("instance_version_history", "id", "major", "minor", "patch"),
}


def read_executions(database: ReadOnlyDatabase, job_ids: Collection[int]) -> Executions:
    """`job_ids` are the executions that Redis's jobs name. They may be older than the window."""
    queries = [f"probe/{name}" for name in ("counts", "recent", "finished", "cut_off", "by_id")]
    ids = json.dumps(sorted(job_ids))
    counts, recent, finished, interrupted, job_rows = database.fetch_batch(
        queries, window=WINDOW_ROWS, listed=_MAX_LISTED, finished=_MAX_FINISHED, ids=ids
    )
    names = _read_workflow_names(database, [*recent, *finished, *interrupted, *job_rows])
    live = {row[0]: _build_execution(row, names) for row in recent}
    by_job = {row[0]: _build_execution(row, names) for row in job_rows}
    totals: Counter[tuple[str, bool]] = Counter()
    for status, mode, deleted, count, *_ in counts:
        totals[status, mode == "integrated"] += 0 if deleted else count
    first_id = min((row[4] for row in counts), default=0)
    for row in job_rows:
        if row[0] < first_id and row[3] in ("new", "running") and not row[7]:
            live[row[0]] = by_job[row[0]]
            totals[row[3], row[2] == "integrated"] += 1
    rows = [live[key] for key in sorted(live)]
    return Executions(
        last_id=max((row[5] for row in counts), default=0),
        is_complete=sum(row[3] for row in counts) < WINDOW_ROWS,
        queued=totals["new", False] + totals["new", True],
        running=totals["running", False],
        running_subworkflows=totals["running", True],
        waiting=totals["waiting", False] + totals["waiting", True],
        queued_rows=tuple(row for row in rows if row.status == "new"),
        running_rows=tuple(row for row in rows if row.status == "running"),
        finished_rows=tuple(_build_execution(row, names) for row in finished),
        last_success={row.mode: row for row in rows if row.status == "success"},
        job_rows={key: by_job.get(key) for key in sorted(job_ids)},
        rejected=_read_rejected(database, finished),
        interrupted_rows=tuple(_build_execution(row, names) for row in interrupted),
        stalled=_read_stalled(database, interrupted),
    )


def read_inventory(database: ReadOnlyDatabase) -> Inventory:
    readable = [name for name, columns in _REQUIRED_COLUMNS.items() if database.can_read(*columns)]
    results = database.fetch_batch([f"probe/{name}" for name in readable]) if readable else []
    values = {name: rows[0][0] for name, rows in zip(readable, results, strict=True) if rows}
    return Inventory.model_validate(values)


def read_hourly_counts(database: ReadOnlyDatabase, since_ms: int) -> dict[int, int]:
    """Executions by hours since 1970. Insights includes unsaved runs, and survives pruning."""
    if not (database.can_read("insights_raw") and database.can_read("insights_by_period")):
        return {}
    return dict(database.fetch_rows("history/insights", since=since_ms))


def _read_rejected(database: ReadOnlyDatabase, finished: Rows) -> dict[int, bool]:
    if not (ids := [row[0] for row in finished if row[3] == "error" and row[5] is None]):
        return {}
    first = max(min(ids), max(ids) - WINDOW_ROWS)
    return _match_errors(database, "probe/rejected", first=first, last=max(ids))


def _read_stalled(database: ReadOnlyDatabase, interrupted: Rows) -> dict[int, bool]:
    ids = [row[0] for row in interrupted if row[3] == "error" and row[5] is not None]
    return _match_errors(database, "probe/stalled", ids=json.dumps(ids)) if ids else {}


def _match_errors(database: ReadOnlyDatabase, query: str, **values: object) -> dict[int, bool]:
    if not database.can_read("execution_data", "executionId", "data"):
        return {}
    return {key: bool(is_match) for key, is_match in database.try_fetch_rows(query, **values)}


def _read_workflow_names(database: ReadOnlyDatabase, rows: Rows) -> dict[str, str]:
    if not (rows and database.can_read("workflow_entity", "id", "name")):
        return {}
    ids = json.dumps(sorted({str(row[1]) for row in rows}))
    return dict(database.try_fetch_rows("probe/names", ids=ids))


def _build_execution(row: tuple[Any, ...], names: dict[str, str]) -> Execution:
    key, workflow, mode, status, created, started, stopped, *_ = row
    return Execution(
        id=key,
        workflow_id=workflow and str(workflow),
        workflow_name=names.get(workflow),
        mode=mode or "",
        status=status or "unknown",
        created_at=created and parse_stored_time(created),
        started_at=started and parse_stored_time(started),
        stopped_at=stopped and parse_stored_time(stopped),
    )
