"""Workflows as graphs of node traits. No node parameter is retained, so no secret is.

These are msgspec structs, because thousands are read at once.
"""

from typing import Literal

import msgspec

from advisor.common.errors import InputError
from advisor.models.unavailable import Unavailable

type Trait = Literal[
    # What starts a run.
    "trigger",  # by itself, in production
    "by-hand",
    "called",  # by another workflow
    "error-trigger",
    "inbound",  # requests from outside, which may overlap
    "redelivered",  # by a sender that retries when it gets no response
    "caller-waits",
    "answers-last",  # the caller gets the last node's output
    # How items are routed.
    "drops-unpaired",
    "passes-lone-input",
    "pads",  # outputs one empty item instead of none
    "branches",
    "batches",
    "once",  # runs for the first item alone
    "looks-up",
    "by-key",  # by a value from the current item
    "deduplicates",
    # What happens on an error.
    "retries",
    "continues",
    "error-output",
    # Side effects that are not idempotent.
    "payment",
    "message",
    "record",
    "post",  # a POST that may or may not change anything
    "keyed",  # by an idempotency key that a second delivery would repeat
    "keyed-per-run",
    "database-write",
    # What holds a slot.
    "call",
    "per-item",
    "detached",
    "calls-webhook",
    "own-host",
    "short-wait",
    "waits-for-person",
    "agent",
    "model",
    "fetches",  # a GET, whose response may be a list
    "unpaced",  # sends all its requests at once
    # What stays in one process or on one host.
    "chat-memory",
    "fills-vectors",
    "reads-vectors",
    "reads-disk",
    "writes-disk",
    "uses-host",
    "static-write",
    "static-lock",
    # What is large.
    "responds",
    "answers-binary",
    "answers-all",
    "loads-all",
    "whole-table",
]

# Items out for items in. "likely" is one for one, unless a response is a list.
# "list" is one for one for a list input, and otherwise outputs a list. "all" is every source row.
type Cardinality = Literal["same", "likely", "list", "one", "fewer", "many", "all"]

OWN_ID = "$workflow.id"


class _Struct(msgspec.Struct, frozen=True, gc=False):
    pass


class Node(_Struct, frozen=True, omit_defaults=True):
    name: str
    kind: str
    """n8n's node type, without the package for those that n8n ships."""
    yields: Cardinality = "same"
    traits: tuple[Trait, ...] = ()
    amount: float = 0
    """A Wait's seconds, an agent's iteration limit, or 1 for a loop over single items."""
    target: str | None = None
    """The id of the workflow called, or a checksum of the webhook path served or called."""
    tries: int = 1
    waivers: tuple[tuple[str, str], ...] = ()
    """Rule ids with the reasons given in the node's notes."""
    disabled: bool = False


class Link(_Struct, frozen=True):
    node: str | None = None
    index: int = 0


# n8n's own shape: source node, kind of connection, output number, the inputs that it feeds.
type NodeConnections = dict[str, dict[str, list[list[Link] | None] | None] | None]


class Workflow(_Struct, frozen=True):
    id: str | None
    name: str
    nodes: tuple[Node, ...]
    connections: NodeConnections
    published: bool | None
    """None when it is inactive in an export that may be n8n 1's, where it can run anyway."""
    error_workflow: str | None = None
    callers: tuple[str, ...] | None = None
    """The only workflows that may call it, where its settings limit them."""
    file: str | None = None
    span: tuple[int, int] = (0, 0)
    """The bytes of `file` that hold it."""


class MergeCounts(_Struct, frozen=True):
    """The observed item counts of one Merge by position."""

    node: str
    runs: int
    """Executions read in which it ran."""
    losing_runs: int = 0
    lost_items: int = 0
    received: tuple[int, ...] = msgspec.field(default=(), name="got")
    passed: int = 0
    """`received` and `passed` are from the newest run that lost items."""
    execution_ids: tuple[int, ...] = ()


class Medians(_Struct, frozen=True):
    runs: int
    items_in: float
    """Out of the first node."""
    items_peak: float
    items_out: float
    """Out of the last node."""
    shrinking: int
    """Runs that ended with fewer items than they began with."""
    wait_s: float | None
    start_s: float | None
    """From the start of the execution to its first node."""
    run_s: float | None


class Activity(_Struct, frozen=True):
    runs: int
    failures: int
    medians: Medians | None = None
    merges: tuple[MergeCounts, ...] = ()


class ExecutionStats(_Struct, frozen=True):
    """Counts from the newest finished production executions."""

    listed: int
    read: int
    bytes_read: int
    skipped: dict[str, int]
    """How many were not read, by cause."""
    by_workflow: dict[str, Activity]


class WorkflowSet(_Struct, frozen=True):
    workflows: tuple[Workflow, ...]
    """All workflows in a file, or those in a database that can run."""
    live: bool = False
    """Whether it is from a database, so that a workflow which is not listed does not exist."""
    inactive: dict[str, str] = msgspec.field(default_factory=dict, name="dormant")
    """Names, by id, of the workflows that cannot run: unpublished or archived."""
    unreadable: dict[str, str] = {}
    """Why a workflow could not be read, by its id or file."""
    executions: ExecutionStats | None = None
    executions_error: Unavailable | None = msgspec.field(default=None, name="executions_unseen")

    def get_activity(self, workflow: Workflow) -> Activity | None:
        return self.executions.by_workflow.get(workflow.id or "") if self.executions else None

    def to_bytes(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> WorkflowSet:
        try:
            return msgspec.json.decode(data, type=cls)
        except (ValueError, RecursionError) as error:
            raise InputError(f"the recorded workflows are damaged: {error}") from None
