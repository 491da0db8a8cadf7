"""One step of a checklist or runbook."""

from collections.abc import Iterator, Mapping

from advisor.common.formatting import format_count, format_timestamp
from advisor.procedures.progress import count_closed_steps, list_unfinished
from advisor.procedures.record import Evidence, StepRecord
from advisor.procedures.schema import END, Procedure, ProcedureStep
from advisor.procedures.step_evaluation import StepEvaluation
from advisor.procedures.tracker import PROBES, Tracker
from advisor.reports.builders import add_heading, build_command_block, format_fix
from advisor.reports.document import Block, Heading, Item, Text

STATE_GLYPHS = {"open": "·", "done": "✓", "skipped": "–"}
_MIN_GROUP_SIZE = 3
"""At least this many unknown checks with the same summary share one item."""
_STATUS_ORDER = ("fail", "warn", "unknown", "pass")


def build_step_blocks(
    tracker: Tracker, evaluation: StepEvaluation | None, hint: str
) -> list[Block]:
    """`evaluation` is None until the checks have run. `hint` names the screen that Enter opens."""
    step = tracker.step
    entry = tracker.get_entry(step)
    is_open = entry.state == "open"
    source = step if is_open else entry
    blocks: list[Block] = [Heading(source.title), Text(reflow_text(source.rationale))]
    blocks.append(_build_open_item(tracker, evaluation) if is_open else _build_closed_item(entry))
    if tracker.is_finished and not is_open:
        blocks.append(Item(f"{tracker.procedure.title} is finished.", "pass", label="end"))
    if hint:
        blocks.append(Item(hint, "note", label="enter"))
    if entry.note:
        blocks.append(Item(entry.note, "note"))
    if not is_open:
        for name, evidence in _sort_by_status(entry.evidence | entry.observed):
            blocks.append(_build_check(name, evidence, entry))
    elif evaluation:
        blocks += _build_live_checks(evaluation, entry)
    for number, claim in enumerate(step.confirm, 1):
        if entry.confirmed.get(claim):
            blocks.append(Item(claim, "pass", label="ticked"))
        else:
            blocks.append(Item(claim, "note", label=f"press {number}"))
    if evaluation:
        blocks += _build_commands(evaluation, with_fixes=is_open)
    return blocks + add_heading("Answered so far", _build_answers(tracker))


def build_outline(procedure: Procedure) -> list[Block]:
    """Lists every step, including those on the branches that were not taken."""
    blocks: list[Block] = []
    for step in procedure.steps:
        blocks += [Heading(step.title), Text(reflow_text(step.rationale))]
        blocks += describe_route(procedure, step)
    return blocks


def describe_route(procedure: Procedure, step: ProcedureStep) -> Iterator[Block]:
    """Names the successors of `step`, unless that is just the next step in the file."""

    def get_title(step_id: str) -> str:
        return "the end" if step_id == END else f'"{procedure.get_step(step_id).title}"'

    if branch := step.branch:
        answers = f"Yes: {get_title(branch.yes)}. No: {get_title(branch.no)}."
        yield Item(branch.question, details=[answers])
    elif step.next:
        yield Text(f"Then {get_title(step.next)}.", "dim")


def describe_progress(tracker: Tracker, name: str) -> str:
    run = tracker.file.record.procedures.get(name)
    if run is None:
        return "not started"
    if list_unfinished(run):
        return f"{count_closed_steps(run)} of {len(run.steps)} closed"
    return "finished"


def _build_open_item(tracker: Tracker, evaluation: StepEvaluation | None) -> Item:
    if branch := tracker.step.branch:
        return Item(branch.question, "unknown", ["1 yes, 2 no"], "answer", strong=True)
    if evaluation is None:
        return Item("Checking", "note", label="open")
    text = "Nothing stands in the way. d marks it done."
    if blockers := tracker.list_blockers(evaluation.evidence):
        text = f"To do: {'; '.join(blockers)}."
    elif unknown_count := len(evaluation.unknown):
        text = f"{format_count(unknown_count, 'check')} cannot be seen. d records that and goes on."
    return Item(text, "note", label="open", strong=True)


def _build_closed_item(entry: StepRecord) -> Item:
    author = f"By {entry.by}, {format_timestamp(entry.at)}" if entry.at else f"By {entry.by}"
    if entry.state == "skipped":
        return Item(f"{author}: {entry.reason}", "warn", label="skipped", strong=True)
    details = [_format_answer(entry)] if entry.question else []
    return Item(author, "pass", details, "done", strong=True)


def _format_answer(entry: StepRecord) -> str:
    return f"{entry.question} {'Yes' if entry.answer else 'No'} ({entry.answered_by})"


def _build_live_checks(evaluation: StepEvaluation, entry: StepRecord) -> Iterator[Item]:
    unknown = {name: item for name, item in evaluation.evidence.items() if item.status == "unknown"}
    for name, evidence in _sort_by_status(evaluation.evidence):
        result = evaluation.results[name]
        fix = result.fix if result.status != "pass" else ""
        group = [other for other, item in unknown.items() if item.summary == evidence.summary]
        if len(group) < _MIN_GROUP_SIZE or name not in group:
            yield _build_check(name, evidence, entry, fix)
        elif name == group[0]:
            text = f"{len(group)} checks ({evidence.stack}): {evidence.summary}"
            yield Item(text, "unknown", [unknown[other].title for other in group] + format_fix(fix))


def _sort_by_status(evidence: Mapping[str, Evidence]) -> list[tuple[str, Evidence]]:
    return sorted(evidence.items(), key=lambda pair: _STATUS_ORDER.index(pair[1].status))


def _build_check(name: str, evidence: Evidence, entry: StepRecord, fix: str = "") -> Item:
    timestamp = "" if entry.state == "open" else f", {format_timestamp(evidence.at)}"
    text = f"{evidence.title} ({evidence.stack}{timestamp})"
    details = [evidence.summary, *evidence.details, *format_fix(fix)]
    if evidence.status == "fail" and (waiver := entry.waivers.get(name)):
        return Item(text, "warn", [f"Waived by {waiver.by}: {waiver.reason}", *details], "waived")
    return Item(text, evidence.status, details)


def _build_commands(evaluation: StepEvaluation, with_fixes: bool) -> list[Block]:
    own = [(command, label) for label, command in evaluation.labeled_commands]
    fixes = {
        command: evaluation.results[name].labels.get(command, f"Fix: {evidence.title}")
        for name, evidence in _sort_by_status(evaluation.evidence)
        for command in evaluation.results[name].commands
        if with_fixes and command not in dict(own)
    }
    return [build_command_block(command, label) for command, label in (*fixes.items(), *own)]


def _build_answers(tracker: Tracker) -> Iterator[Item]:
    for entry in map(tracker.get_entry, tracker.path):
        if entry.question:
            summaries = [item.summary for item in (entry.evidence | entry.observed).values()]
            details = summaries[:1] if entry.answered_by == PROBES else []
            yield Item(_format_answer(entry), details=details)


def reflow_text(text: str) -> str:
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in text.split("\n\n"))
