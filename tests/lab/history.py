"""Execution histories for tests: in memory, or written into n8n's tables."""

import itertools
import json
from datetime import UTC, datetime

import numpy as np

from advisor.models.history import (
    DAY,
    HOUR,
    MINUTE,
    MODES,
    SECOND,
    History,
    NamedWorkflow,
    Runs,
    to_milliseconds,
)

NAMES = ["Sync orders", "Quote a price", "Enrich leads", "Send invoices", "Refresh stock"]
_CHUNK = 200_000
_COLUMNS = '"createdAt", "startedAt", "stoppedAt", "workflowId", mode, status, finished'
_POSTGRES = """
INSERT INTO {table} ({columns})
SELECT to_timestamp(a / 1e3::float8), to_timestamp((a + w) / 1e3::float8),
    to_timestamp((a + w + r) / 1e3::float8), (%(ids)s::text[])[f + 1], (%(modes)s::text[])[m + 1],
    CASE e WHEN 1 THEN 'error' ELSE 'success' END, e = 0 {size}
FROM (SELECT unnest(%(a)s::int8[]) a, unnest(%(w)s::int[]) w, unnest(%(r)s::int[]) r,
    unnest(%(f)s::int[]) f, unnest(%(m)s::int[]) m, unnest(%(e)s::int[]) e,
    unnest(%(s)s::int8[]) s) AS runs
"""


def make_history(arrived_s, ran_s, waited_s=0, *, days_ago=None, **columns):
    """Takes times in seconds. `arrived_s` is relative to a full hour; the last run is recent."""
    arrived, ran, waited = (np.round(np.asarray(s) * SECOND) for s in (arrived_s, ran_s, waited_s))
    now = datetime.now(UTC)
    length = np.max(arrived + waited + ran, initial=0) if days_ago is None else days_ago * DAY
    start = (to_milliseconds(now) - int(length)) // HOUR * HOUR
    runs = Runs.from_columns(start + arrived, ran, waited=waited, **columns)
    workflows = tuple(map(_make_workflow, range(runs.workflow.max(initial=0) + 1)))
    return History("postgres", now, workflows, runs, saved_rows=len(runs))


def generate_history(count, days=14, workflows=20, seed=0):
    """Webhooks that follow office hours, schedules that coincide on the hour, and a long tail."""
    random = np.random.default_rng(seed)
    hours = np.arange(round(days * 24))
    now = datetime.now(UTC)
    start = (to_milliseconds(now) // HOUR - len(hours) - 1) * HOUR
    clock = start // HOUR + hours
    office = np.exp(-(((clock % 24 - 13) / 4) ** 2)) * np.where((clock // 24 + 3) % 7 < 5, 1, 0.3)
    weight = (0.15 + office) * random.lognormal(0, 0.25, len(hours))
    popularity = 1 / np.arange(1, workflows + 1)
    workflow = random.choice(workflows, count, p=popularity / popularity.sum())
    scheduled = workflow % 5 == 4
    # However large the instance, only some dozens of schedules start simultaneously.
    slots = max(1, round(scheduled.sum() / len(hours) / 40))
    on_schedule = random.integers(0, len(hours) * slots, count) * HOUR // slots
    called = random.choice(hours, count, p=weight / weight.sum()) * HOUR
    arrived = start + np.where(
        scheduled,
        on_schedule + random.integers(0, SECOND, count),
        called + random.integers(0, HOUR, count),
    )
    typical = random.lognormal(np.log(2 * SECOND), 0.9, workflows)
    runs = Runs.from_columns(
        arrived,
        np.minimum(typical[workflow] * random.lognormal(0, 0.6, count), 20 * MINUTE),
        waited=random.integers(5, 60, count),
        workflow=workflow,
        mode=np.where(scheduled, MODES.index("trigger"), MODES.index("webhook")),
        failed=random.random(count) < 0.02,
        size=random.lognormal(9, 1, count),
    )
    named_workflows = tuple(map(_make_workflow, range(workflows)))
    return History("postgres", now, named_workflows, runs, saved_rows=count)


def fill_history(tables, count, **options):
    history = generate_history(count, **options)
    store_history(tables, history)
    return history


def store_history(tables, history):
    """`tables` comes from `create_tables`, or is `Tables(...)` on a real n8n's database."""
    known = {row[0] for row in tables.execute(f"SELECT id FROM {tables.prefix}workflow_entity")}
    if new := [{"id": w.id, "name": w.name} for w in history.workflows if w.id not in known]:
        tables.insert("workflow_entity", *new)
    table = f"{tables.prefix}execution_entity"
    with tables.connect() as connection:
        description = connection.execute(f"SELECT * FROM {table} LIMIT 0").description
        has_sizes = any(column[0] == "jsonSizeBytes" for column in description)
        columns = _COLUMNS + ', "jsonSizeBytes"' * has_sizes
        store = _insert_postgres if tables.engine == "postgres" else _insert_sqlite
        store(connection, table, columns, has_sizes, history)


def _insert_postgres(connection, table, columns, has_sizes, history):
    indexes = connection.execute(
        "SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index "
        "WHERE indrelid = %s::regclass AND NOT indisunique AND %s",
        [table, len(history.runs) > _CHUNK],
    ).fetchall()
    for name, _ in indexes:  # Rebuilding an index is far faster than updating it.
        connection.execute(f"DROP INDEX {name}")
    statement = _POSTGRES.format(table=table, columns=columns, size=", s" * has_sizes)
    names = {"ids": [workflow.id for workflow in history.workflows], "modes": list(MODES)}
    for first in range(0, len(history.runs), _CHUNK):
        runs = history.runs[first : first + _CHUNK]
        arrays = (
            "{" + json.dumps(array.astype(int).tolist())[1:-1] + "}" for array in _get_columns(runs)
        )
        connection.execute(statement, names | dict(zip("awrfmes", arrays, strict=True)))
    for _, definition in indexes:
        connection.execute(definition)
    connection.execute(f"VACUUM ANALYZE {table}")


def _get_columns(runs):
    return runs.arrived, runs.waited, runs.ran, runs.workflow, runs.mode, runs.failed, runs.size


def _insert_sqlite(connection, table, columns, has_sizes, history):
    runs = history.runs
    ids = np.array([workflow.id for workflow in history.workflows])
    values = [
        *(
            np.strings.replace(times.astype("datetime64[ms]").astype("U23"), "T", " ")
            for times in (runs.arrived, runs.started, runs.stopped)
        ),
        ids[runs.workflow],
        np.array(MODES)[runs.mode],
        np.where(runs.failed, "error", "success"),
        ~runs.failed,
        *[runs.size] * has_sizes,
    ]
    placeholders = ", ".join(itertools.repeat("?", len(values)))
    rows = zip(*(column.tolist() for column in values), strict=True)
    connection.execute("BEGIN")
    connection.executemany(f"INSERT INTO {table} ({columns}) VALUES ({placeholders})", rows)
    connection.execute("COMMIT")


def _make_workflow(number):
    cycle, index = divmod(number, len(NAMES))
    return NamedWorkflow(f"wf{number:014}", NAMES[index] + f" {cycle + 1}" * bool(cycle))
