"""Detects the workflows that release their slot in a Wait, which a finished row does not show."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from statistics import fmean

import msgspec

from advisor.models.history import DAY, to_datetime
from advisor.models.workflow import Node
from advisor.sources.database.client import ReadOnlyDatabase
from advisor.sources.workflows.nodes import read_nodes
from advisor.sources.workflows.parameters import SavedNode
from advisor.sources.workflows.schema import UNDECODABLE

_MAX_DATA_BYTES = 1 << 20


class WaitDetector:
    """Identifies a workflow by its index in `ids`."""

    def __init__(self, database: ReadOnlyDatabase, ids: Sequence[str]) -> None:
        self._database, self._ids = database, ids
        self.can_read_nodes = database.can_read("workflow_entity", "id", "nodes")

    def find_suspending(self, workflows: Collection[int]) -> set[int]:
        """The `workflows` that can suspend, directly or by awaiting a sub-workflow that can."""
        suspending: set[str] = set()
        calls: dict[str, set[str]] = {}
        unread = {self._ids[index] for index in workflows}
        while unread and self.can_read_nodes:
            calls |= {workflow_id: set() for workflow_id in unread}
            rows = self._database.fetch_rows("history/nodes", ids=json.dumps(sorted(unread)))
            for workflow_id, nodes_json in rows:
                nodes = []
                with suppress(*UNDECODABLE):
                    saved = msgspec.json.decode(nodes_json or "[]", type=list[SavedNode])
                    nodes = [node for node in read_nodes(saved) if not node.disabled]
                awaited = (n for n in nodes if "call" in n.traits and "detached" not in n.traits)
                calls[workflow_id] = {node.target for node in awaited if node.target}
                if any(map(_can_suspend, nodes)):
                    suspending.add(workflow_id)
            unread = set().union(*calls.values()) - calls.keys()
        while callers := {key for key in calls if calls[key] & suspending} - suspending:
            suspending |= callers
        return {index for index in workflows if self._ids[index] in suspending}

    def read_node_times(self, stops: Sequence[int]) -> dict[int, int]:
        """By workflow, the mean time spent in nodes by the runs that stopped at these times."""
        if not (stops and self._database.can_read("execution_data", "executionId", "data")):
            return {}
        dates = (to_datetime(stop).replace(tzinfo=None) for stop in stops)
        times = json.dumps([date.isoformat(" ", "milliseconds") for date in dates])
        rows = self._database.fetch_rows("history/parked", stops=times, largest=_MAX_DATA_BYTES)
        samples: dict[str, list[int]] = {}
        for key, data in rows:
            if node_ms := _sum_node_times(data):
                samples.setdefault(key, []).append(node_ms)
        return {i: round(fmean(samples[key])) for i, key in enumerate(self._ids) if key in samples}


def _sum_node_times(data: str) -> int:
    """n8n flattens the data into one array, in which each run of a node is an entry."""
    with suppress(*UNDECODABLE, TypeError):
        entries = (entry for entry in msgspec.json.decode(data, type=list) if type(entry) is dict)
        total_ms = sum(entry.get("executionTime", 0) for entry in entries if "startTime" in entry)
        return int(min(max(total_ms, 0), DAY))
    return 0


def _can_suspend(node: Node) -> bool:
    if node.kind == "wait":
        return "short-wait" not in node.traits
    return node.kind == "form" or "waits-for-person" in node.traits
