"""The record: what was answered, decided, done and agreed. docs/record-format.md describes it."""

import re
from datetime import UTC, datetime
from itertools import takewhile
from typing import Annotated, Any, Literal, Self, override

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, field_serializer, model_validator

from advisor.analysis.engine.check_result import CheckResult, CountedResult, Status
from advisor.analysis.engine.context import AnswerValue
from advisor.models.identity import StackIdentity
from advisor.models.plan import Plan

FORMAT = 1
MAX_SIGNATURES = 100
_LEGACY_COUNT_PATTERNS = {
    "workflows": "{} workflows?",
    "published_workflows": "{} published workflows?",
    "credentials": "{} credentials?",
    "last_execution_id": "last execution: {}",
}
_LEGACY_LOWER_BOUND_PREFIX = "a lower bound"

# Within these bounds, no time zone conversion or age calculation overflows.
type Timestamp = Annotated[
    AwareDatetime, Field(ge=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))
]


class TomlModel(BaseModel):
    """An alias is a field's key in the file. Only the constructor accepts the attribute name."""

    model_config = ConfigDict(
        extra="forbid",
        defer_build=True,
        hide_input_in_errors=True,
        serialize_by_alias=True,
        validate_by_name=True,
    )

    @classmethod
    @override
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        return super().model_validate(obj, by_name=False, **options)


class _FrozenModel(TomlModel):
    """Immutable, so the deep copy that each save makes of a record can share it."""

    model_config = ConfigDict(frozen=True)

    @override
    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self


class RecordAnswer(TomlModel):
    question: str
    measured: AnswerValue | None = None
    source: str | None = None
    """The source of `measured`."""
    measured_at: Timestamp | None = None
    lower_bound_reason: str | None = None
    """Why the real value may be higher than `measured`. None if `measured` is exact."""
    user_value: AnswerValue | None = Field(default=None, alias="typed")
    by: str | None = None

    @model_validator(mode="after")
    def _parse_legacy_lower_bound(self) -> Self:
        """Up to release 0.2.0, only the start of `source` marked a lower bound."""
        source = self.source or ""
        if self.lower_bound_reason is None and source.startswith(_LEGACY_LOWER_BOUND_PREFIX):
            self.lower_bound_reason = source.removeprefix(f"{_LEGACY_LOWER_BOUND_PREFIX}: ")
            self.model_fields_set.discard("lower_bound_reason")
        return self

    @field_serializer("lower_bound_reason")
    def _omit_legacy_lower_bound(self, reason: str | None) -> str | None:
        """Writing a key that the file lacked would change a signed record's digest."""
        return reason if "lower_bound_reason" in self.model_fields_set else None

    @property
    def value(self) -> AnswerValue | None:
        return self.measured if self.user_value is None else self.user_value

    @property
    def is_lower_bound(self) -> bool:
        return self.lower_bound_reason is not None

    @property
    def user_source(self) -> str:
        return f"typed by {self.by}" if self.by else "typed"

    @property
    def is_overridden(self) -> bool:
        """A user value above a measured lower bound does not contradict it."""
        value, measured, is_bound = self.user_value, self.measured, self.is_lower_bound
        if is_bound and isinstance(value, int | float) and isinstance(measured, int | float):
            return value < measured
        return None not in (value, measured) and value != measured


class Decision(TomlModel):
    id: str
    text: str
    recommendations: list[str] = Field(default=[], alias="to_do")
    reasons: list[str] = Field(default=[], alias="because")
    would_change: list[str] = []
    requires: list[str] = []
    """Procedures that must be finished before sign-off."""
    open_questions: list[str] = []
    """Unanswered questions that could still change it. They block sign-off."""

    @property
    def title(self) -> str:
        """For display only. `text` is the verdict's title, then its reason."""
        return self.text.partition(". ")[0].removesuffix(".")


class Evidence(_FrozenModel):
    title: str
    status: Status
    summary: str
    details: list[str] = []
    counts: dict[str, int] = {}
    """Values that a later check compares. `details` only displays them."""
    stack: str
    at: Timestamp

    def to_result(self) -> CheckResult:
        fields = self.status, self.summary, tuple(self.details)
        if counts := self.get_counts():
            return CountedResult(*fields, at=self.at, counts=counts)
        return CheckResult(*fields, at=self.at)

    def get_counts(self) -> dict[str, int]:
        return self.counts


class _LegacyCounts(Evidence):
    """Up to release 0.2.0, `sqlite-counted` had its counts only in `details`.

    A step serializes the fields of `Evidence` alone, so a signed record keeps its digest.
    """

    parsed_counts: dict[str, int]

    @override
    def get_counts(self) -> dict[str, int]:
        return self.parsed_counts


class Waiver(_FrozenModel):
    by: str
    at: Timestamp
    reason: str


class StepRecord(TomlModel):
    number: int
    title: str
    rationale: str = Field(alias="why")
    required: bool = True
    state: Literal["open", "done", "skipped"] = "open"
    by: str | None = None
    at: Timestamp | None = None
    began_at: Timestamp | None = None
    reason: str | None = None
    """The reason for skipping it."""
    note: str | None = None
    question: str | None = None
    answer: bool | None = None
    answered_by: str | None = None
    """A person, or "probes"."""
    commands: list[str] = []
    confirmed: dict[str, bool] = {}
    evidence: dict[str, Evidence] = {}
    observed: dict[str, Evidence] = {}
    """Results of the other checks. Unlike `evidence`, they are not conditions of the step."""
    waivers: dict[str, Waiver] = {}

    @model_validator(mode="after")
    def _parse_legacy_counts(self) -> Self:
        if (evidence := self.evidence.get("sqlite-counted")) and not evidence.counts:
            counts = {
                name: int(match[1].replace(",", ""))
                for name, pattern in _LEGACY_COUNT_PATTERNS.items()
                for line in evidence.details
                if (match := re.fullmatch(pattern.format("([0-9][0-9,]{0,25})"), line))
            }
            fields = vars(evidence) | {"parsed_counts": counts}
            self.evidence["sqlite-counted"] = _LegacyCounts(**fields)
        return self

    @override
    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """Copies only its lists and dicts, since their items are immutable."""
        fields = vars(self).items()
        copies = {name: value.copy() for name, value in fields if isinstance(value, list | dict)}
        return self.model_copy(update=copies)


class LegacyRetryStep(StepRecord):
    """A step that release 0.2.0 closed after a rollback, within the rollback's last second."""


class ProcedureRun(TomlModel):
    title: str
    kind: Literal["checklist", "runbook"]
    current: str
    steps: dict[str, StepRecord] = {}

    def list_steps(self) -> list[StepRecord]:
        return sorted(self.steps.values(), key=lambda step: step.number)


class MaintenanceWindow(TomlModel):
    ends_at: Timestamp
    rollback_minutes: int = Field(ge=0)


class Attempt(_FrozenModel):
    """An earlier attempt at the switch, which a rollback has ended."""

    ended_at: Timestamp
    window: MaintenanceWindow | None = None
    measurements: dict[str, Evidence] = Field(default={}, alias="proofs")
    procedures: dict[str, ProcedureRun] = {}
    """The switch, the rollback, and the cutover with its production step only."""


class TimelineEvent(_FrozenModel):
    at: Timestamp
    by: str
    description: str = Field(alias="what")


class Seal(TomlModel):
    name: str
    at: Timestamp
    digest: str


class Signature(TomlModel):
    name: str
    role: str
    at: Timestamp
    signature: str | None = None
    """From `ssh-keygen -Y sign`; absent when the person signed by name alone."""

    def __str__(self) -> str:
        return f"{self.name} ({self.role})" if self.role else self.name


class VoidedSignOff(TomlModel):
    """A sign-off that was undone by reopening the record."""

    at: Timestamp
    by: str
    reason: str
    digest: str
    signers: list[str]


class Record(TomlModel):
    format: Literal[1] = 1
    title: str
    created_at: Timestamp
    created_by: str
    screen_id: str | None = Field(default=None, alias="place")
    """The screen to resume at."""
    identity: StackIdentity | None = None
    """Of the stack that it was last saved on. Staging steps and drills leave it as it is."""
    window: MaintenanceWindow | None = None
    verdict: Decision | None = None
    plan: Plan | None = None
    answers: dict[str, RecordAnswer] = {}
    sections: dict[str, dict[str, Any]] = Field(default={}, alias="sheets")
    """Other tables, by name: sizing inputs, an isolation plan, a workflow's placement."""
    measurements: dict[str, Evidence] = Field(default={}, alias="proofs")
    """The results of drills and the watch, by check id."""
    procedures: dict[str, ProcedureRun] = {}
    attempts: list[Attempt] = []
    """Oldest first. The current attempt is in `procedures`, `window` and `measurements`."""
    timeline: list[TimelineEvent] = []
    voided: list[VoidedSignOff] = []
    seal: Seal | None = None
    signatures: list[Signature] = Field(default=[], max_length=MAX_SIGNATURES)

    @model_validator(mode="after")
    def _parse_legacy_retry(self) -> Self:
        """Timestamps have a resolution of one second, so the timeline's order breaks a tie."""
        if (rollback := self.procedures.get("rollback")) and rollback.current == "end":
            events = (event.description for event in reversed(self.timeline))
            later = set(takewhile(lambda text: not text.startswith(f"{rollback.title}, "), events))
            times = {step.at for step in rollback.steps.values()}
            for run in self.procedures.values():
                for key, step in run.steps.items():
                    if step.at in times and f"{run.title}, {step.title}: done" in later:
                        run.steps[key] = LegacyRetryStep(**vars(step))
        return self

    def has_started(self, procedure_id: str) -> bool:
        """Whether a step is closed. Viewing a procedure does not start it."""
        run = self.procedures.get(procedure_id)
        return run is not None and any(step.state != "open" for step in run.steps.values())

    def add_event(self, at: datetime, by: str, description: str) -> None:
        self.timeline.append(TimelineEvent(at=at, by=by, description=description))
