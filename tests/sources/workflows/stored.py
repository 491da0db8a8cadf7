"""Workflows and executions as n8n stores them. tests/n8n checks this against a real n8n."""

import json
from datetime import UTC, datetime, timedelta

CREATED = datetime(2027, 1, 4, 12, tzinfo=UTC)


def store_workflow(tables, workflow, published=True, draft=None, **columns):
    version = f"v-{workflow['id']}"
    graph = {part: workflow[part] for part in ("nodes", "connections")}
    fields = {part: (draft or workflow)[part] for part in ("id", "name", "settings", *graph)}
    active = {"active": published, "activeVersionId": version if published else None}
    tables.insert("workflow_entity", fields | active | columns)
    tables.insert("workflow_history", {"versionId": version, "workflowId": workflow["id"], **graph})


def encode_flatted(root):
    entries = []

    def add_entry(value):
        if not isinstance(value, dict | list | str):
            return value
        entries.append(value)
        index = len(entries) - 1
        if isinstance(value, dict):
            entries[index] = {key: add_entry(item) for key, item in value.items()}
        elif isinstance(value, list):
            entries[index] = [add_entry(item) for item in value]
        return str(index)

    add_entry(root)
    return json.dumps(entries)


def make_merge_run(products, prices, merge="Merge"):
    """Waits 2 s, takes 0.5 s to its first node, and runs for 1 s."""

    def make_node_run(size, *sources):
        items = [{"json": {"note": "payload-marker"}}] * size
        source = [{"previousNode": name} for name in sources]
        started = CREATED.timestamp() * 1000 + 2500 + len(sources)
        return [{"startTime": started, "source": source, "data": {"main": [items]}}]

    runs = {
        "Webhook": make_node_run(1),
        "Products": make_node_run(products, "Webhook"),
        "Prices": make_node_run(prices, "Webhook"),
        merge: make_node_run(min(products, prices), "Products", "Prices"),
    }
    return encode_flatted({"resultData": {"runData": runs, "lastNodeExecuted": merge}})


def store_runs(tables, workflow, runs, **columns):
    """`runs` holds each one's data, oldest first; None is data that is stored elsewhere."""
    first = tables.execute("SELECT coalesce(max(id), 0) + 1 FROM execution_entity")[0][0]
    row = {
        "workflowId": workflow["id"],
        "status": "success",
        "createdAt": CREATED,
        "startedAt": CREATED + timedelta(seconds=2),
        "stoppedAt": CREATED + timedelta(seconds=3.5),
    }
    numbered = list(enumerate(runs, first))
    tables.insert("execution_entity", *({"id": number} | row | columns for number, _ in numbered))
    saved = [
        {"executionId": n, "data": data, "workflowData": workflow} for n, data in numbered if data
    ]
    if saved:
        tables.insert("execution_data", *saved)
