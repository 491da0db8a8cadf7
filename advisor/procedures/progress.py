"""The progress of a record, derived from the record alone."""

from advisor.analysis.workflows.placement.record_section import list_sign_off_blockers
from advisor.procedures.attempts import CUTOVER, SWITCH, get_attempt_number
from advisor.procedures.labels import format_step
from advisor.procedures.outcome import derive_outcome
from advisor.procedures.record import ProcedureRun, Record, StepRecord
from advisor.procedures.schema import END


def list_blocking_checks(step: StepRecord) -> list[str]:
    """The names of the failing checks without a waiver."""
    failing = (name for name, evidence in step.evidence.items() if evidence.status == "fail")
    return [name for name in failing if name not in step.waivers]


def count_closed_steps(run: ProcedureRun) -> int:
    return sum(step.state != "open" for step in run.steps.values())


def list_unfinished(run: ProcedureRun) -> list[str]:
    items = []
    for step in run.list_steps():
        if step.state == "open" and step.required:
            items.append(f"{format_step(run, step)} is open")
        elif step.state == "done" and list_blocking_checks(step):
            items.append(f"{format_step(run, step)} has a failing check")
    if not items and run.kind == "runbook" and run.current != END:
        return [f"{run.title} has not reached its end"]
    return items


def list_required_procedures(record: Record) -> list[str]:
    """The ids of the procedures that must be finished before sign-off."""
    required = record.verdict.requires if record.verdict else []
    started = list(filter(record.has_started, record.procedures))
    if derive_outcome(record) == "rolled-back":
        return [name for name in started if name not in (CUTOVER, SWITCH, *required)]
    return list(dict.fromkeys([*required, *started]))


def list_open_items(record: Record) -> list[str]:
    """The items that block the sign-off of `record`."""
    required = list_required_procedures(record)
    has_content = record.verdict or record.plan or record.sections or record.measurements
    if not (required or has_content or record.attempts):
        return ["nothing has been decided or done yet"]
    items = list_sign_off_blockers(record.sections)
    if verdict := record.verdict:
        items += [f"unanswered: {question}" for question in verdict.open_questions]
        if CUTOVER in verdict.requires and CUTOVER in required and record.plan is None:
            items.append("no fleet plan has been accepted")
    missing = (name for name in required if name not in record.procedures)
    items += [f"the checklist {name!r} has not been started" for name in missing]
    for name, run in record.procedures.items():
        if name in required:
            items += list_unfinished(run)
    if not items and record.attempts and derive_outcome(record) == "in-progress":
        items.append(f"attempt {get_attempt_number(record)} has neither switched nor rolled back")
    return items
