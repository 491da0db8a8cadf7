"""The Postgres server behind n8n's tables: its limits, its sessions and its lock waits."""

from datetime import datetime
from typing import Any

from advisor.models.database import Blocker, Postgres, Sessions
from advisor.models.unavailable import Unavailable
from advisor.sources.database.client import ReadOnlyDatabase, TableLayout
from advisor.sources.database.session import Rows
from advisor.sources.errors import run_probe

type _Session = dict[str, Any]

_COMPATIBLE_PRODUCTS = {"CockroachDB": "CockroachDB", "-YB-": "YugabyteDB"}


def read_postgres(
    database: ReadOnlyDatabase, layout: TableLayout | None
) -> tuple[Postgres, datetime]:
    """Returns the server and its current time."""
    table = layout and f"{layout.prefix}execution_entity"
    parameters = {"schema": layout and layout.schema, "table": table}
    [[row]], groups = database.fetch_batch(["probe/server", "probe/sessions"], **parameters)
    sessions = tuple(Sessions.model_validate(group) for [group] in groups)
    locks = run_probe(lambda: database.fetch_rows("probe/locks", **parameters))
    info = database.session.connection_info
    assert info is not None
    products = (name for marker, name in _COMPATIBLE_PRODUCTS.items() if marker in row["banner"])
    row |= {
        "version": row["version"].split()[0],
        "lookalike": row["lookalike"] or next(products, None),
        "pooled": row["pid"] != info.pid,  # A pooler gives its client a fake backend pid.
        "tls": info.tls,
        "used": sum(group.count for group in sessions),
        "sessions": sessions,
        "blockers": _build_blockers(locks, row["n8n_role"], layout),
    }
    return Postgres.model_validate(row), datetime.fromisoformat(row["now"])


def _build_blockers(
    rows: Rows | Unavailable, n8n_role: str | None, layout: TableLayout | None
) -> tuple[Blocker, ...] | Unavailable:
    if isinstance(rows, Unavailable):
        return rows
    sessions: dict[int, _Session] = {row["pid"]: row for [row] in rows}
    waiters_by_pid = {pid: list[_Session]() for pid, row in sessions.items() if row["exclusive"]}
    for row in sessions.values():
        for root in _find_root_blockers(row, sessions):
            waiters_by_pid.setdefault(root, []).append(row)
    tables = {f"{layout.prefix}{name}_entity" for name in ("execution", "workflow") if layout}

    def is_n8n_session(waiter: _Session) -> bool:
        has_n8n_login = waiter["role"] == n8n_role and not waiter["application"]
        return has_n8n_login or not tables.isdisjoint(waiter["tables"])

    blockers = []
    for pid, waiters in waiters_by_pid.items():
        totals = {
            "waiters": len(waiters),
            "n8n_waiters": sum(map(is_n8n_session, waiters)),
            "longest_wait_s": max(filter(None, (row["wait_s"] for row in waiters)), default=None),
            "tables": sorted({name for waiter in waiters for name in waiter["tables"]}),
        }
        blockers.append(Blocker.model_validate({"pid": pid, **sessions.get(pid, {}), **totals}))
    return tuple(sorted(blockers, key=lambda blocker: -blocker.waiters))


def _find_root_blockers(waiter: _Session, sessions: dict[int, _Session]) -> set[int]:
    """The sessions that block `waiter` transitively and are not blocked themselves."""
    roots, visited, pending = set(), {waiter["pid"]}, list(waiter["blocked_by"])
    while pending:
        if (pid := pending.pop()) not in visited:
            visited.add(pid)
            if blocked_by := sessions.get(pid, {}).get("blocked_by"):
                pending += blocked_by
            else:
                roots.add(pid)
    return roots
