"""Reads the size and time span of the saved executions, at a cost independent of table size."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from advisor.common.formatting import MIB
from advisor.models.storage import Storage
from advisor.sources.database.client import QuerySource, ReadOnlyDatabase, parse_stored_time
from advisor.sources.database.executions import read_hourly_counts
from advisor.sources.database.session import Rows
from advisor.sources.source import ReadRequest

NEWEST_ROWS = 12_000
"""Read in full, and more than n8n's default count limit retains. Older rows are sampled."""
_SAMPLE_ROWS = 4_000
_WEEK = timedelta(days=7)
_SQLITE_SCAN_BYTES = 64 * MIB
# If annotations are unreadable, this fraction of the oldest rows is assumed to be annotated.
_ANNOTATED_FRACTION = 0.005
_TABLES = {
    "entity": "execution_entity",
    "data": "execution_data",
    "metadata": "execution_metadata",
    "binary": "binary_data",
}


class StorageSource(QuerySource[Storage]):
    def query_fact(self, database: ReadOnlyDatabase, request: ReadRequest) -> Storage:
        names = {key: database.quote_table(table) for key, table in _TABLES.items()}
        queries = ["newest", "size"]
        if database.can_read("execution_annotations", "executionId"):
            queries.append("annotated")
        newest, ((used, binary, free),), *annotation_rows = _fetch_batch(
            database, *queries, newest=NEWEST_ROWS, **names
        )
        annotated = {key for rows in annotation_rows for (key,) in rows}
        exempt_count = len(annotated)
        if not annotation_rows and database.get_columns("execution_annotations"):
            exempt_count = int(len(newest) * _ANNOTATED_FRACTION)
        (first,) = _fetch_batch(database, "oldest", oldest=exempt_count + 1)
        first = [row for row in first if row[0] not in annotated] if annotated else first[-1:]
        last_id = newest[0][0] if newest else 0
        low, high = first[0][0] if first else last_id + 1, newest[-1][0] if newest else 0
        stride = max(1, -(-(high - low) // _SAMPLE_ROWS))
        older, ((before, purging),) = _fetch_batch(
            database, "sample", "before", low=low, high=high, stride=stride, steps=_SAMPLE_ROWS
        )

        by_hour: Counter[int] = Counter()
        stop_times, other_rows = [], before
        for rows, weight in ((newest, 1), (older, stride)):
            for key, stopped, deleted, unfinished in rows:
                if key < low:
                    continue
                if deleted or unfinished or stopped is None or key in annotated:
                    other_rows += weight
                else:
                    stop_times.append(parse_stored_time(stopped))
                    by_hour[int(stop_times[-1].timestamp()) // 3600] += weight

        payload = None
        can_scan = database.engine == "postgres" or used < _SQLITE_SCAN_BYTES
        is_small = can_scan and len(newest) < NEWEST_ROWS
        if is_small and database.can_read("execution_data", "data", "workflowData"):
            payload = int(database.fetch_rows("storage/payload")[0][0])
        now = datetime.now(UTC)
        is_truncated = bool(stop_times) and low > 1 and now - min(stop_times) < _WEEK
        since_ms = int((now - 2 * _WEEK).timestamp()) * 1000
        return Storage(
            engine=database.engine,
            read_at=now,
            by_hour=dict(by_hour),
            oldest=min(stop_times, default=None),
            newest=max(stop_times, default=None),
            first_id=low,
            last_id=last_id,
            other_rows=other_rows,
            pruning_now=bool(purging and stop_times),
            sampled=stride > 1,
            used_bytes=used,
            binary_bytes=binary,
            free_bytes=free,
            payload_bytes=payload,
            counted_by_hour=read_hourly_counts(database, since_ms) if is_truncated else {},
        )


def _fetch_batch(database: ReadOnlyDatabase, *names: str, **parameters: object) -> list[Rows]:
    return database.fetch_batch([f"storage/{name}" for name in names], **parameters)
