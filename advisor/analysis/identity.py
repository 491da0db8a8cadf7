"""Compares stack identities. docs/review.md gives the rationale, under "Stack identity"."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from advisor.models.identity import SERVER_LABELS, ServerIdentity, StackIdentity


@dataclass(frozen=True, slots=True)
class StackComparison:
    verdict: Literal["same", "other", "unknown"]
    reason: str = ""
    """Why the verdict is not "same"."""

    @property
    def is_same(self) -> bool:
        return self.verdict == "same"

    def describe(self, subject: object) -> str:
        """`subject` is the record or recording."""
        verb = "belongs" if self.verdict == "other" else "may belong"
        return f"{subject} {verb} to another stack: {self.reason}"


SAME = StackComparison("same")


class _Match(Enum):
    """The result of comparing one server's identities."""

    PROVEN = auto()
    RESTARTED = auto()
    """Sufficient, unless another server is DOUBTFUL."""
    POSSIBLE = auto()
    """Needs another server or the deployment to agree."""
    DOUBTFUL = auto()
    """Requires a PROVEN server or a common marker."""
    DIFFERENT = auto()


type _Result = tuple[_Match, str]


def compare_stacks(recorded: StackIdentity, current: StackIdentity) -> StackComparison:
    results = _compare_servers(recorded, current)
    reasons = dict(results.values())
    if _Match.DIFFERENT in reasons:
        reason = reasons[_Match.DIFFERENT]
        for kind, (match, _) in results.items():
            if match == _Match.PROVEN:
                return StackComparison("unknown", f"{reason}, but {SERVER_LABELS[kind]} matches")
        return StackComparison("other", reason)
    if _Match.PROVEN in reasons or _has_common_item(recorded.markers, current.markers):
        return SAME
    if conflict := _find_deployment_conflict(recorded, current):
        return StackComparison("other", conflict)
    if _Match.DOUBTFUL in reasons:
        return StackComparison("unknown", reasons[_Match.DOUBTFUL])
    if _Match.RESTARTED in reasons:
        return SAME
    if recorded.servers and current.has_server_address and not current.servers:
        # The same files can be given with a tunnel to any server.
        return StackComparison("unknown", "no server here answers with its identity")
    if recorded.files_digest and recorded.files_digest == current.files_digest:
        return SAME
    if not recorded.has_evidence:
        return StackComparison("unknown", "it does not identify its servers")
    reason = reasons.get(_Match.POSSIBLE, "none of its servers is seen here")
    return StackComparison("unknown", reason)


class IdentityTracker:
    """Follows one stack through restarts and outages, from snapshot to snapshot."""

    def __init__(self, identity: StackIdentity | None = None) -> None:
        """With no `identity`, it takes the first stack that it observes."""
        self.identity = identity
        self.is_confirmed = False
        """Whether the current connection has been matched to `identity`."""

    def observe(self, current: StackIdentity) -> StackComparison:
        comparison = SAME
        # An outage leaves no server to compare, and is not evidence of another stack.
        if self.identity and (not self.is_confirmed or _compare_servers(self.identity, current)):
            comparison = compare_stacks(self.identity, current)
        if comparison.is_same:
            self.accept(current)
        else:
            self.is_confirmed = False
        return comparison

    def accept(self, current: StackIdentity) -> None:
        self.identity = self.identity.merge(current) if self.identity else current
        self.is_confirmed = True


def _compare_servers(recorded: StackIdentity, current: StackIdentity) -> dict[str, _Result]:
    return {
        kind: _compare_server(kind, server, current.servers[kind])
        for kind, server in recorded.servers.items()
        if kind in current.servers
    }


def _compare_server(kind: str, old: ServerIdentity, new: ServerIdentity) -> _Result:
    if _are_different(old.scope, new.scope):
        label = "the queue here is in" if kind == "redis" else "the database here is"
        return _Match.DIFFERENT, f"{label} {new.scope}, not {old.scope}"
    if _are_different(old.tables, new.tables):
        return _Match.DIFFERENT, f"n8n's tables here are {new.tables}, not {old.tables}"
    comparers = {"redis": _compare_redis, "postgres": _compare_postgres, "sqlite": _compare_sqlite}
    return comparers[kind](old, new)


def _compare_redis(old: ServerIdentity, new: ServerIdentity) -> _Result:
    if old.run_id == new.run_id or _has_common_item(old.replication_ids, new.replication_ids):
        return _Match.PROVEN, ""
    if _has_uptime_overlap(old, new):
        return _Match.DIFFERENT, f"Redis at {new.address} is another server"
    if _has_common_item(old.markers, new.markers):
        return _Match.PROVEN, ""
    reason = f"Redis at {new.address} has restarted or is another server"
    same_address = old.address == new.address
    same_host = old.host_digest is not None and old.host_digest == new.host_digest
    if same_address and same_host:
        return _Match.RESTARTED, ""
    return (_Match.POSSIBLE if same_address or same_host else _Match.DOUBTFUL), reason


def _compare_postgres(old: ServerIdentity, new: ServerIdentity) -> _Result:
    subject = f"Postgres at {new.address}"
    if old.run_id == new.run_id:
        return _Match.PROVEN, ""
    if _are_different(old.system_id, new.system_id):
        if _has_uptime_overlap(old, new):
            return _Match.DIFFERENT, f"{subject} is another server"
        return _Match.DOUBTFUL, f"{subject} is another server, or was upgraded or restored"
    if _has_uptime_overlap(old, new):
        return _Match.DOUBTFUL, f"{subject} is another server: a standby, or a copy for staging"
    if old.system_id is not None and old.system_id == new.system_id:
        return _Match.RESTARTED, ""
    reason = f"{subject} hides its system identifier, and has restarted or is another server"
    return (_Match.POSSIBLE if old.address == new.address else _Match.DOUBTFUL), reason


def _compare_sqlite(old: ServerIdentity, new: ServerIdentity) -> _Result:
    if old.address == new.address:
        return (_Match.PROVEN if old.run_id == new.run_id else _Match.RESTARTED), ""
    if old.run_id == new.run_id:
        return _Match.RESTARTED, ""  # Moved, or mounted at another path.
    return _Match.DOUBTFUL, "this is another SQLite file"


def _find_deployment_conflict(old: StackIdentity, new: StackIdentity) -> str | None:
    if _are_different(old.compose_project, new.compose_project):
        return f"the Compose project here is {new.compose_project}, not {old.compose_project}"
    if _are_different(old.namespace, new.namespace):
        return f"the namespace here is {new.namespace}, not {old.namespace}"
    return None


def _has_uptime_overlap(old: ServerIdentity, new: ServerIdentity) -> bool:
    """If both were up at the same time, `new` is not a restart of `old`."""
    if not (old.started_at and new.started_at):
        return False
    return new.started_at < old.seen_at and old.started_at < new.seen_at


def _are_different(old: str | None, new: str | None) -> bool:
    return None not in (old, new) and old != new


def _has_common_item(old: list[str], new: list[str]) -> bool:
    return not set(old).isdisjoint(new)
