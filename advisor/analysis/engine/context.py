"""The facts available to a check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from advisor.analysis.engine.cache import ResultCache
from advisor.models.unavailable import NO_DATABASE, Unavailable

if TYPE_CHECKING:
    from advisor.analysis.engine.check_result import CheckResult
    from advisor.models.deployment import Deployment
    from advisor.models.history import History
    from advisor.models.plan import Plan
    from advisor.models.snapshot import Snapshot
    from advisor.models.storage import Storage
    from advisor.models.workflow import WorkflowSet

type AnswerValue = bool | int | float | str
type CommandForm = Literal["plain", "compose", "kubectl"]

NO_DEPLOYMENT = Unavailable("not configured", "give --from or --docker")


@dataclass(frozen=True)
class Context:
    samples: tuple[Snapshot, ...]
    """The last minutes' snapshots, oldest first. Never empty."""
    history: History | Unavailable = NO_DATABASE
    deployment: Deployment | Unavailable = NO_DEPLOYMENT
    workflows: WorkflowSet | Unavailable = NO_DATABASE
    storage: Storage | Unavailable = NO_DATABASE
    production: Context | None = None
    """Set when this stack is staging."""
    answers: Mapping[str, AnswerValue] = field(default_factory=dict)
    """The worksheet's effective answers, by question id."""
    plan: Plan | None = None
    measurements: Mapping[str, CheckResult] = field(default_factory=dict)
    """The results that drills and the watch have recorded, by check id."""
    earlier_results: Mapping[str, CheckResult] = field(default_factory=dict)
    """The recorded results of completed steps, by check id."""
    sections: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """The record's other tables, such as the isolation plan, by name."""
    since: datetime | None = None
    """The start time of the current step. Checks ignore executions before it."""
    target: tuple[str, ...] = ()
    """The arguments that name this stack on a command line, without passwords."""
    record_path: str | None = None
    attempt_number: int = 1
    cache: ResultCache = field(default_factory=ResultCache, compare=False, repr=False)
    """A poller passes the same cache to all its contexts."""

    @property
    def snapshot(self) -> Snapshot:
        return self.samples[-1]
