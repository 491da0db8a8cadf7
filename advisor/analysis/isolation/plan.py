"""An isolation plan, as the record stores it. n8n does not read or enforce it."""

from collections.abc import Mapping
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from advisor.models.base import Fact
from advisor.models.unavailable import Unavailable

SECTION = "isolation"
MAX_SLOTS = 100_000

type ClassName = Literal["interactive", "recovery", "bulk"]
type Enforcement = Literal["instance", "pools", "gate"]
type LimitKind = Literal["configured cap", "provider's limit", "measured capacity"]
type Slots = Annotated[int, Field(ge=0, le=MAX_SLOTS, strict=True)]

CLASSES: tuple[ClassName, ...] = ("interactive", "recovery", "bulk")
UNCLASSIFIED = "unclassified"

RESOURCES = {
    "requests": "Provider requests",
    "tokens": "Model tokens",
    "database": "Database operations",
    "storage": "Attachment storage",
    "network": "Network connections",
    "review": "Human review",
}
ENFORCEMENTS: Mapping[Enforcement, tuple[str, str]] = {
    "instance": ("A second instance", "for bulk, with its own queue and database"),
    "pools": ("Worker pools", "licensed: each project gets its own workers"),
    "gate": ("A gate in the caller", "starts no more than the class's slots"),
}


class Resource(Fact, extra="forbid"):
    limit: str = ""
    kind: LimitKind = "configured cap"
    owner: str = ""


class IsolationPlan(Fact, extra="forbid"):
    fleet_slots: Slots | None = None
    """The total to allocate when the record has no fleet plan."""
    slots: dict[ClassName, Slots] = Field(default_factory=dict)
    enforced_by: Enforcement | None = None
    workflows: dict[ClassName, dict[str, str]] = Field(default_factory=dict)
    """By class, workflow names by id, so that the record is readable without a server."""
    resources: dict[str, Resource] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _validate_classes(self) -> Self:
        for first, second in combinations(self.workflows.values(), 2):
            if duplicates := first.keys() & second.keys():
                raise ValueError(f"workflow {min(duplicates)} is in two classes")
        return self

    @property
    def reserved(self) -> int:
        return sum(self.slots.values())

    def get_slots(self, name: str) -> int:
        """0 for `UNCLASSIFIED`, whose runs are held."""
        return next((slots for key, slots in self.slots.items() if key == name), 0)

    def get_class(self, workflow_id: str) -> str:
        classes = (name for name, members in self.workflows.items() if workflow_id in members)
        return next(classes, UNCLASSIFIED)

    @property
    def names(self) -> dict[str, str]:
        return {key: name for members in self.workflows.values() for key, name in members.items()}

    def copy_with(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def assign_class(self, target: str, names: Mapping[str, str]) -> Self:
        """Moves the workflows in `names` to the class `target`; `UNCLASSIFIED` removes them."""
        workflows = {}
        for name in CLASSES:
            members = self.workflows.get(name, {})
            members = {key: title for key, title in members.items() if key not in names}
            if members := members | (dict(names) if name == target else {}):
                workflows[name] = members
        return self.copy_with(workflows=workflows)

    def to_section(self) -> dict[str, object]:
        return {key: value for key, value in self.model_dump().items() if value not in (None, {})}


def get_isolation_plan(sections: Mapping[str, Mapping[str, object]]) -> IsolationPlan | Unavailable:
    if SECTION not in sections:
        return Unavailable("not configured", "make a plan on the Isolation screen")
    try:
        return IsolationPlan.model_validate(sections[SECTION])
    except ValidationError as error:
        problem = error.errors()[0]
        keys = ".".join(map(str, ("sheets", SECTION, *problem["loc"])))
        return Unavailable("failed", f"the record's {keys}: {problem['msg']}")
