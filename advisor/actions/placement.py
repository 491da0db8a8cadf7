"""Evaluates a workflow's placement, and stores it in a record."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from advisor.analysis.workflows.placement import record_section
from advisor.analysis.workflows.placement.verdict import Placement, evaluate_placement
from advisor.common.errors import InputError
from advisor.models.workflow import Workflow, WorkflowSet

if TYPE_CHECKING:
    from advisor.procedures.record import Record

_MAX_LISTED_NAMES = 5


def find_workflow(workflows: WorkflowSet, query: str | None) -> Workflow:
    """Matches `query` against ids, then names, then substrings. None matches every workflow."""
    candidates, substring = workflows.workflows, (query or "").casefold()
    matches = (
        [workflow for workflow in candidates if query and workflow.id == query]
        or [workflow for workflow in candidates if workflow.name.casefold() == substring]
        or [workflow for workflow in candidates if substring in workflow.name.casefold()]
    )
    if len(matches) == 1:
        return matches[0]
    if not matches:
        kind = "published workflow" if workflows.live else "workflow"
        raise InputError(f"no {kind} has the id or name {query!r}" if query else f"no {kind} found")
    labels = [f"{match.name!r} ({match.id or match.file})" for match in matches]
    names = ", ".join(labels[:_MAX_LISTED_NAMES])
    raise InputError(f"{len(matches):,} workflows fit; name one with --workflow: {names}")


def compute_placement(
    workflows: WorkflowSet,
    workflow: Workflow,
    record: Record | None,
    answers: Mapping[str, bool | None] = {},
) -> Placement:
    """`answers` override those in `record`. A value of None removes that answer."""
    stored = record_section.get_user_answers(record.sections, workflow) if record else {}
    inputs = {name: value for name, value in {**stored, **answers}.items() if value is not None}
    return evaluate_placement(workflow, workflows.get_activity(workflow), inputs)


def store_placement(record: Record, placement: Placement, user: str) -> None:
    name = record_section.get_section_name(placement.workflow)
    record.sections[name] = record_section.build_section(placement, user)
