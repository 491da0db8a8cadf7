"""One schema for checklists and runbooks."""

from collections import Counter
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from advisor.procedures.record import TomlModel

END = "end"
MAX_STEPS = 1000

type Id = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]*$")]


class _SchemaModel(TomlModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True)


class StepCommand(_SchemaModel):
    """`{{name}}` is a placeholder for one of the stack's values."""

    label: str = ""
    plain: str
    """The default for `compose` and `kubectl`. An empty template omits the command."""
    compose: str | None = None
    kubectl: str | None = None
    after_write: Literal["postgres", "redis", "queue"] | None = None
    """The overlay that it requires. An export renders the command as if that were written."""

    def get_template(self, form: Literal["plain", "compose", "kubectl"]) -> str:
        template = {"plain": self.plain, "compose": self.compose, "kubectl": self.kubectl}[form]
        return self.plain if template is None else template


class Branch(_SchemaModel):
    """A question that selects the next step. With `check`, a conclusive result answers it."""

    question: str
    yes: Id
    no: Id
    check: Id | None = None
    yes_when: Literal["pass", "fail"] = "fail"


class ProcedureStep(_SchemaModel):
    id: Id
    title: str
    rationale: str = Field(alias="why")
    stack: Literal["production", "staging"] = "production"
    required: bool = True
    reads_files: bool = False
    """For a Docker target, its checks read the Compose files instead of the containers."""
    checks: tuple[Id, ...] = ()
    """A failing check blocks the step until it passes or is waived."""
    shows: tuple[Id, ...] = ()
    """Checks that are shown and recorded as evidence, but block nothing."""
    production_checks: tuple[Id, ...] = ()
    """In a staging step, conditions that are evaluated on production."""
    confirm: tuple[str, ...] = Field(default=(), max_length=9)
    """Claims that no probe can check. A user confirms each."""
    commands: tuple[StepCommand, ...] = ()
    branch: Branch | None = None
    next: Id | None = None
    """The step after this one, or "end". By default, the next in the file."""
    include: Id | None = None
    """A checklist whose steps are this step's sequence."""
    see: Id | None = None
    """Another procedure that this step offers, and does not wait for."""
    screen_id: Id | None = Field(default=None, alias="place")
    """A screen that this step offers, such as "sizing"."""
    help: str = ""

    @property
    def procedures(self) -> list[str]:
        return [name for name in (self.include, self.see) if name]

    @property
    def check_ids(self) -> tuple[str, ...]:
        branch_check = (self.branch.check,) if self.branch and self.branch.check else ()
        return tuple(dict.fromkeys((*branch_check, *self.conditions, *self.shows)))

    @property
    def conditions(self) -> tuple[str, ...]:
        return (*self.checks, *self.production_checks)


class Procedure(_SchemaModel):
    id: Id
    title: str
    summary: str
    kind: Literal["checklist", "runbook"] = "checklist"
    order: int = 100
    """Lower comes first in the list."""
    in_order: bool = False
    """A step can be done only after those before it."""
    extends: Id | None = None
    """The id of a procedure to append these steps to."""
    steps: tuple[ProcedureStep, ...] = Field(min_length=1, max_length=MAX_STEPS)

    @model_validator(mode="after")
    def _validate_step_links(self) -> Self:
        ids = Counter(step.id for step in self.steps)
        if END in ids:
            raise ValueError(f"no step can have the id {END!r}, which stands for the end")
        for step in self.steps:
            if ids[step.id] > 1:
                raise ValueError(f"two steps have the id {step.id!r}")
            for target in (step.next, *((step.branch.yes, step.branch.no) if step.branch else ())):
                if target not in (None, END) and target not in ids:
                    raise ValueError(f"step {step.id!r} leads to {target!r}, which is no step")
        return self

    @cached_property
    def has_branches(self) -> bool:
        """Whether a run may bypass some steps."""
        return any(step.branch or step.next for step in self.steps)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each step's position in the file, from 1."""
        return {step.id: number for number, step in enumerate(self.steps, 1)}

    def get_step(self, step_id: str) -> ProcedureStep:
        return self.steps[self.numbers[step_id] - 1]
