"""Counts the items in one execution's data. No item's content is ever decoded.

n8n stores it "flatted": one JSON array, in which every object, array and string that is nested
in another is replaced by its index, written as a string.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec

from advisor.models.workflow import Node

# The exceptions that a corrupt or unknown layout raises.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

_decode_entries = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode = msgspec.json.Decoder().decode


class Pairing(NamedTuple):
    """One run of a Merge."""

    received: tuple[int, ...]
    passed: int

    @property
    def lost(self) -> int:
        return max(0, max(self.received, default=0) - self.passed)


class ItemCounts(NamedTuple):
    items_in: int
    items_peak: int
    items_out: int
    first_node_at: float
    pairings: dict[str, list[Pairing]]


class _NodeRun(NamedTuple):
    started_ms: float
    outputs: list[int] | None
    """None when the node failed."""
    entry: dict[str, Any]


class RunData:
    def __init__(self, data: str) -> None:
        self._entries = _decode_entries(data)
        self._result = self._decode_at(self._decode_at("0")["resultData"])
        self._runs = {
            name: [self._read_node_run(run) for run in self._decode_at(runs) if run is not None]
            for name, runs in (self._decode_at(self._result.get("runData")) or {}).items()
        }

    def count_items(self, merges: Collection[Node]) -> ItemCounts | None:
        """None when no node ran."""
        all_runs = [run for runs in self._runs.values() for run in runs]
        if not all_runs:
            return None
        first = min(all_runs, key=lambda run: (run.started_ms, run.entry.get("executionIndex", 0)))
        last = self._runs.get(self._decode_at(self._result.get("lastNodeExecuted")), [])
        return ItemCounts(
            sum(first.outputs or ()),
            max(sum(run.outputs or ()) for run in all_runs),
            sum(sum(run.outputs or ()) for run in last),
            first.started_ms / 1000,
            {node.name: pairings for node in merges if (pairings := self._list_pairings(node))},
        )

    def _decode_at(self, index: str | None) -> Any:
        return None if index is None else _decode(self._entries[int(index)])

    def _read_node_run(self, index: str) -> _NodeRun:
        run = self._decode_at(index)
        main = self._decode_at((self._decode_at(run.get("data")) or {}).get("main"))
        outputs = None if main is None else [len(self._decode_at(items) or ()) for items in main]
        return _NodeRun(float(run["startTime"]), outputs, run)

    def _list_pairings(self, merge: Node) -> list[Pairing]:
        pairings = []
        for run in self._runs.get(merge.name, ()):
            if run.outputs is None or run.entry.get("error"):
                continue
            received = list(map(self._count_source_items, self._decode_at(run.entry["source"])))
            received += [0] * (2 - len(received))
            passed = sum(run.outputs)
            if "pads" in merge.traits and passed == 1 and 0 in received and self._is_blank(run):
                passed = 0
            pairings.append(Pairing(tuple(received), passed))
        return pairings

    def _count_source_items(self, index: str | None) -> int:
        if (source := self._decode_at(index)) is None:
            return 0
        runs = self._runs[self._decode_at(source["previousNode"])]
        run = runs[source.get("previousNodeRun") or 0]
        outputs, output = run.outputs or [], source.get("previousNodeOutput") or 0
        return outputs[output] if output < len(outputs) else 0

    def _is_blank(self, run: _NodeRun) -> bool:
        items = self._decode_at(self._decode_at(self._decode_at(run.entry["data"])["main"])[0])
        return bytes(self._entries[int(self._decode_at(items[0])["json"])]) == b"{}"
