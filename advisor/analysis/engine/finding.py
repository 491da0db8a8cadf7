"""What a deployment rule, a workflow rule or a cause reports."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from advisor.analysis.engine.missing_value import MaybeCommand

type Severity = Literal["error", "warning", "note"]

SEVERITY_ORDER: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True, slots=True)
class RemediationCommand:
    label: str
    command: MaybeCommand
    """A shell command, or a `NAME=value` line for n8n's environment. Shown, never run."""


@dataclass(frozen=True, slots=True)
class AlternativeCause:
    """Another `cause` with the same symptoms, and the `test` that distinguishes the two."""

    cause: str
    test: str

    def __str__(self) -> str:
        return f"It could also be {self.cause}. To settle it, {self.test}."


# A frozen dataclass is several times slower to build, and workflows have findings by the 10,000.
class Finding(NamedTuple):
    """The runner of a rule's family fills in `rule`, the location and `waived`."""

    message: str
    fix: str
    severity: Severity = "error"
    rule: str = ""
    subject: str = ""
    """The service, workload or node at fault."""
    file: str = ""
    line: int | None = None
    waived: str | None = None
    """The reason given in its waiver."""

    workflow_index: int = 0
    """In `WorkflowSet.workflows`."""
    workflow_name: str = ""
    related_node: str | None = None
    """Another node whose notes may waive it."""

    evidence: tuple[str, ...] = ()
    steps: tuple[RemediationCommand, ...] = ()
    avoid: str = ""
    alternative: AlternativeCause | None = None
