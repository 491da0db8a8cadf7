"""The report of `checklist show`: a record for review, or an incident's write-up."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import datetime

from advisor.analysis.isolation.plan import SECTION as ISOLATION
from advisor.analysis.isolation.plan import get_isolation_plan
from advisor.analysis.workflows.placement.record_section import PREFIX as PLACEMENT
from advisor.common.formatting import format_count, format_duration, format_timestamp
from advisor.models.unavailable import get_or_none
from advisor.procedures import attempts, review_warnings
from advisor.procedures.attempts import CUTOVER, SWITCH
from advisor.procedures.document import to_document
from advisor.procedures.labels import format_answer, format_key, format_value
from advisor.procedures.outcome import derive_outcome, is_rolling_back
from advisor.procedures.progress import count_closed_steps, list_unfinished
from advisor.procedures.record import Evidence, ProcedureRun, Record, StepRecord
from advisor.procedures.review_warnings import ReviewWarning, get_all_evidence, is_measured
from advisor.procedures.signing import list_signing_blockers
from advisor.procedures.verification import Verification, verify_record
from advisor.reports.builders import add_heading, build_command_block
from advisor.reports.document import GLYPHS, Block, Heading, Item, Mark, Report, Table, Text
from advisor.reports.isolation import build_plan_blocks
from advisor.reports.placement import build_section_blocks
from advisor.reports.verification import build_verification_blocks, serialize_verification

_WARNING_MARKS: Mapping[str, Mark] = {"failing": "fail", "unknown": "unknown"}
_WARNING_LABELS = {"reopened": "voided", "overruled": "typed", "warning": "warn"}
_STEP_MARKS: Mapping[str, Mark] = {"done": "pass", "skipped": "warn", "open": "note"}


def build_record_report(
    record: Record, now: datetime, verification: Verification | None = None
) -> Report:
    """`verification` is that of the record's file. Without it, `record` itself is verified."""
    verification = verification or verify_record(record, to_document(record))
    warnings = review_warnings.list_warnings(record, now)
    blockers = list_signing_blockers(record, now)
    outcome, runs = derive_outcome(record), _list_started(record.procedures)
    blocks: list[Block] = [Text(f"Outcome: {outcome}. {_describe_outcome(record)}", "strong")]
    if record.seal or record.signatures:
        blocks += build_verification_blocks(verification)
        status = verification.status
    else:
        remaining = f"{format_count(len(blockers), 'thing')} to settle first"
        text = f"Not signed off: {remaining if blockers else 'ready to sign'}"
        blocks.append(Item(text, "note", label="draft", strong=True))
        status = "warn"
    blocks.append(Table(("", ""), list(_list_summary_rows(record, runs))))
    blocks += add_heading(f"Look at these first ({len(warnings)})", map(_build_warning, warnings))
    if not warnings and (record.verdict or runs):
        text = "No waiver, skipped step, unknown, overruled measurement or old evidence."
        blocks.append(Text(text))
    blocks += [
        *add_heading("What the probes found", map(_build_evidence_item, _list_failures(runs))),
        *add_heading("Before sign-off", map(Item, blockers)),
        *_build_decision(record),
        *(block for run in runs for block in _build_run(run)),
        *_build_attempts(record),
        *add_heading("Drills", map(_build_evidence_item, record.measurements.values())),
        *_build_answers(record),
        *_build_sections(record),
        *add_heading("Timeline", _build_timeline(record)),
    ]
    data = {
        "outcome": outcome,
        **serialize_verification(verification),
        "signed": record.seal is not None,
        "concerns": [asdict(warning) for warning in warnings],
        "open_items": blockers,
        "record": to_document(record),
    }
    return Report(f"{record.title}: {outcome}", blocks, data, status)


def _list_started(runs: Mapping[str, ProcedureRun]) -> list[ProcedureRun]:
    """Excludes the procedures that were only viewed."""
    return [
        run
        for run in runs.values()
        if any(step.state != "open" or step.note for step in run.steps.values())
    ]


def _list_summary_rows(record: Record, runs: list[ProcedureRun]) -> Iterator[tuple[str, str]]:
    is_rolled_back = derive_outcome(record) == "rolled-back"
    if record.verdict:
        yield "Verdict", ("Before the rollback: " if is_rolled_back else "") + record.verdict.text
    if plan := record.plan:
        slots = format_count(plan.slots, "slot")
        fleet = [f"{format_count(plan.workers, 'worker')} × {plan.concurrency} = {slots}"]
        fleet.append(format_count(plan.mains, "main"))
        if plan.webhook_processors:
            fleet.append(format_count(plan.webhook_processors, "webhook processor"))
        fleet.append(f"a pool of {format_count(plan.pool_size, 'connection')} each")
        yield "Fleet", ", ".join(fleet)
    for run in runs:
        progress = _describe_progress(run)
        if is_rolled_back and any(run is record.procedures.get(name) for name in (CUTOVER, SWITCH)):
            done = sum(step.state == "done" for step in run.steps.values())
            progress = f"rolled back, with {format_count(done, 'step')} done"
        yield run.kind.capitalize(), f"{run.title}: {progress}"
    for number, attempt in enumerate(record.attempts, 1):
        yield f"Attempt {number}", f"rolled back {format_timestamp(attempt.ended_at)}"
    if window := record.window:
        rollback = f"{window.rollback_minutes} min kept for a rollback"
        yield "Window", f"until {format_timestamp(window.ends_at)}, {rollback}"
    if record.identity:
        yield "Stack", str(record.identity)
    yield "Begun", f"{format_timestamp(record.created_at)} by {record.created_by}"


def _build_warning(warning: ReviewWarning) -> Item:
    label = _WARNING_LABELS.get(warning.kind, warning.kind)
    return Item(warning.subject, _WARNING_MARKS.get(warning.kind, "warn"), warning.details, label)


def _list_failures(runs: list[ProcedureRun]) -> list[Evidence]:
    """The distinct failed checks of the runbooks in `runs`, oldest first."""
    failures = {
        (name, evidence.summary): evidence
        for run in runs
        if run.kind == "runbook"
        for step in run.steps.values()
        for name, evidence in get_all_evidence(step).items()
        if evidence.status == "fail"
    }
    return sorted(failures.values(), key=lambda evidence: evidence.at)


def _describe_progress(run: ProcedureRun) -> str:
    steps = run.steps.values()
    if run.kind == "checklist":
        measured = sum(map(is_measured, steps))
        closed = f"{count_closed_steps(run)} of {format_count(len(steps), 'step')} closed"
        return f"{closed}, {measured} backed by measured evidence"
    times = [timestamp for step in steps for timestamp in (step.began_at, step.at) if timestamp]
    span = f" in {format_duration((max(times) - min(times)).total_seconds())}" if times else ""
    state = "not finished" if list_unfinished(run) else "finished"
    return f"{format_count(count_closed_steps(run), 'step')}{span}, {state}"


def _build_decision(record: Record) -> Iterator[Block]:
    if verdict := record.verdict:
        if verdict.recommendations:
            yield Heading("What to do")
        for text, _, command in (action.partition("\n") for action in verdict.recommendations):
            yield from (Item(text), build_command_block(command)) if command else (Item(text),)
        yield from add_heading("Why this verdict", map(Item, verdict.reasons))
        yield from add_heading("What would change it", map(Item, verdict.would_change))


def _build_attempts(record: Record) -> Iterator[Block]:
    for number, attempt in enumerate(record.attempts, 1):
        yield Heading(f"Attempt {number}, rolled back {format_timestamp(attempt.ended_at)}")
        if attempt.window:
            yield Item(f"Its window lasted until {format_timestamp(attempt.window.ends_at)}")
        yield from map(_build_evidence_item, attempt.measurements.values())
        for run in _list_started(attempt.procedures):
            yield from _build_run(run, f"Attempt {number}: ")


def _build_run(run: ProcedureRun, prefix: str = "") -> Iterator[Block]:
    yield Heading(prefix + run.title)
    for step in run.list_steps():
        author = f" ({step.by}, {format_timestamp(step.at)})" if step.at else ""
        title = f"Step {step.number}: {step.title}{author}"
        yield Item(title, _STEP_MARKS[step.state], list(_describe_step(step)), step.state)


def _describe_step(step: StepRecord) -> Iterator[str]:
    if step.reason:
        yield f"Skipped because: {step.reason}"
    if step.question:
        yield f"{step.question} {format_value(step.answer).capitalize()}, says {step.answered_by}"
    for name, evidence in get_all_evidence(step).items():
        waiver = step.waivers.get(name)
        waived = f". Waived by {waiver.by}: {waiver.reason}" if waiver else ""
        origin = f"{evidence.stack}, {format_timestamp(evidence.at)}"
        status = f"{GLYPHS[evidence.status]} {evidence.status}"
        yield f"{status}  {evidence.title}: {evidence.summary} ({origin}){waived}"
    for claim, is_confirmed in step.confirmed.items():
        yield f"{'Confirmed' if is_confirmed else 'Not confirmed'}: {claim}"
    if step.note:
        yield f"Note: {step.note}"


def _build_evidence_item(evidence: Evidence) -> Item:
    details = [*evidence.details, f"On {evidence.stack}, {format_timestamp(evidence.at)}"]
    return Item(f"{evidence.title}: {evidence.summary}", evidence.status, details)


def _build_answers(record: Record) -> list[Block]:
    rows = []
    for name, answer in record.answers.items():
        source = answer.source or "measured"
        if answer.user_value is not None:
            measured = f"; measured: {format_answer(name, answer.measured)}"
            source = answer.user_source + measured * answer.is_overridden
        if answer.value is not None:
            rows.append((answer.question, format_answer(name, answer.value), source))
    return [Heading("Worksheet"), Table(("Question", "Answer", "From"), rows)] if rows else []


def _build_sections(record: Record) -> Iterator[Block]:
    for name, section in record.sections.items():
        if name == ISOLATION and (plan := get_or_none(get_isolation_plan(record.sections))):
            yield Heading("Isolation plan")
            yield from build_plan_blocks(plan, record.plan)
        elif name.startswith(PLACEMENT):
            yield from build_section_blocks(section)
        elif section:
            yield Heading(format_key(name).capitalize())
            rows = [(format_key(key), format_value(value)) for key, value in section.items()]
            yield Table(("", ""), rows)


def _build_timeline(record: Record) -> Iterator[Item]:
    for event in sorted(record.timeline, key=lambda event: event.at):
        yield Item(f"{format_timestamp(event.at, seconds=True)}, {event.by}: {event.description}")


def _describe_outcome(record: Record) -> str:
    number = attempts.get_attempt_number(record)
    match derive_outcome(record):
        case "planned":
            return "The switch has not begun."
        case "not-switching":
            return "This record plans no switch."
        case "switched" if number > 1:
            rollbacks = format_count(number - 1, "rollback")
            return f"Attempt {number} put production in queue mode, after {rollbacks}."
        case "switched":
            return "Production was put in queue mode."
        case "rolled-back":
            ended_at = attempts.get_rollback_end(record) or record.attempts[-1].ended_at
            return f"Production went back to regular mode, {format_timestamp(ended_at)}."
        case "in-progress" if is_rolling_back(record) or not attempts.has_cutover(record):
            return "A rollback is under way."
        case "in-progress":
            return f"Attempt {number} is under way."
