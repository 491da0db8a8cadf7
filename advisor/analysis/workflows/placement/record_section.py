"""Stores a placement as a section of the record."""

from collections.abc import Mapping

from advisor.analysis.workflows.placement.questions import QUESTIONS
from advisor.analysis.workflows.placement.verdict import Placement
from advisor.models.workflow import Workflow

type _Sections = Mapping[str, Mapping[str, object]]

PREFIX = "placement-"


def get_section_name(workflow: Workflow) -> str:
    return PREFIX + (workflow.id or workflow.name)


def get_user_answers(sections: _Sections, workflow: Workflow) -> dict[str, bool]:
    stored = sections.get(get_section_name(workflow), {}).get("typed")
    answers = stored.items() if isinstance(stored, dict) else ()
    return {name: value for name, value in answers if name in QUESTIONS and isinstance(value, bool)}


def list_sign_off_blockers(sections: _Sections) -> list[str]:
    return [
        f'the placement of "{section.get("workflow")}" has open questions'
        for name, section in sections.items()
        if name.startswith(PREFIX) and section.get("verdict") == "undecided"
    ]


def build_section(placement: Placement, author: str) -> dict[str, object]:
    return {
        "workflow": placement.workflow.name,
        "verdict": placement.decision,
        "open_questions": [QUESTIONS[name].text for name in placement.open_questions],
        "because": placement.reasons,
        "to_mend": placement.fixes,
        "nodes_to_move": placement.nodes,
        "new_job_needs": placement.job_needs,
        "answers": [_format_answer(placement, name) for name in QUESTIONS],
        "typed": dict(placement.user_answers),
        "by": author,
    }


def format_value(value: bool | None) -> str:
    return "open" if value is None else "yes" if value else "no"


def format_source(placement: Placement, name: str) -> str:
    measured, evidence = placement.observations[name]
    if name not in placement.user_answers:
        return evidence if measured is None else f"measured: {evidence}"
    if measured in (None, placement.user_answers[name]):
        return "typed"
    return f"typed, over a measured {format_value(measured)}: {evidence}"


def _format_answer(placement: Placement, name: str) -> str:
    value, source = format_value(placement.get_value(name)), format_source(placement, name)
    return f"{QUESTIONS[name].text} {value}" + (f" ({source})" if source else "")
