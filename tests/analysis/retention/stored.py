"""Evenly spaced executions, as a `Storage` fact or as table rows."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from advisor.analysis.engine.context import Context
from advisor.models.deployment import Deployment, Origin, Process, Setting
from advisor.models.snapshot import Snapshot
from advisor.models.storage import Storage

NOW = datetime.now(UTC)


def list_stop_times(count, days, until=NOW):
    return [until - timedelta(days=days * (count - n) / count) for n in range(count)]


def make_storage(count, days, first_id=1, until=NOW, **parts):
    times = list_stop_times(count, days, until)
    return Storage(
        **{"engine": "postgres", "used_bytes": count * 10_240} | parts,
        read_at=NOW,
        by_hour=Counter(int(at.timestamp()) // 3600 for at in times),
        oldest=times[0],
        newest=times[-1],
        first_id=first_id,
        last_id=first_id + count - 1,
    )


def make_deployment(**variables):
    origin = Origin("compose.yaml", 7)
    settings = {
        f"EXECUTIONS_DATA_{name}": Setting(origin, text) for name, text in variables.items()
    }
    main = Process(name="n8n", origin=origin, role="main", settings=settings)
    return Deployment(kind="compose", files=("compose.yaml",), processes=(main,))


def make_context(storage=None, deployment=None, **parts):
    provided = {"storage": storage, "deployment": deployment}
    return Context((Snapshot(taken_at=NOW),), **{k: v for k, v in provided.items() if v}, **parts)


def insert_finished(tables, count, days, first_id=1, data="", workflow="wf"):
    common = {"status": "success", "finished": True, "mode": "webhook", "workflowId": workflow}
    rows = [
        {"id": key, "createdAt": at, "stoppedAt": at, **common}
        for key, at in enumerate(list_stop_times(count, days), first_id)
    ]
    tables.insert("execution_entity", *rows)
    if data:
        tables.insert("execution_data", *({"executionId": row["id"], "data": data} for row in rows))
