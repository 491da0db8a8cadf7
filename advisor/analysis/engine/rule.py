"""A rule of any family: a deployment rule, a workflow rule, a cause or a named check."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from advisor.analysis.engine.finding import Severity
from advisor.analysis.engine.inconclusive import InconclusiveError

if TYPE_CHECKING:
    from advisor.models.workflow import Trait

type Component = Literal["queue", "postgres", "any"]


@dataclass(frozen=True, slots=True)
class Rule[**P, R]:
    id: str
    family: str
    summary: str
    """What a deployment or workflow rule finds; for a cause or a check, what holds on a pass."""
    function: Callable[P, R]
    severity: Severity = "error"
    """The highest severity that it reports."""
    requires: tuple[str, ...] = ()
    """The lazily loaded fields of `Context` that it reads, such as "history"."""

    traits: tuple[Trait, ...] = ()
    """Workflow rules: it evaluates each node that has one of these."""
    applies_to_manual: bool = False
    """Workflow rules: it also applies in full to a manually triggered workflow."""
    rank: int = 0
    """Causes: the lowest is evaluated and reported first, so a root cause precedes its effects."""
    masked_by: tuple[str, ...] = ()
    """Causes: those of a lower `rank` that would produce its symptoms too."""
    component: Component = "any"
    """Causes: regular mode has no queue, and SQLite none of Postgres's faults."""
    persistent: bool = True
    """Checks: False if it holds only during one step, so a later change is not drift."""

    def evaluate(self, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return self.function(*args, **kwargs)
        except Exception as error:
            self.log_crash(error)
            raise

    def log_crash(self, error: Exception) -> None:
        """For the `except` block that has caught `error` from `function`."""
        if not isinstance(error, InconclusiveError):
            from advisor.common.log import get_logger

            get_logger(__name__).exception("rule %s (%s) crashed", self.id, self.family)
