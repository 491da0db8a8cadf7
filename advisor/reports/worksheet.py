"""The worksheet's verdict, its open questions and its answers."""

from collections.abc import Iterator

from advisor.analysis.engine.check_result import Status
from advisor.analysis.engine.context import AnswerValue
from advisor.analysis.worksheet import rules
from advisor.analysis.worksheet.questions import CUTOVER_QUESTIONS, QUESTIONS
from advisor.common.formatting import format_duration
from advisor.procedures.record import RecordAnswer
from advisor.procedures.worksheet import Worksheet
from advisor.reports.builders import select_fields
from advisor.reports.document import Block, Command, Heading, Item, Report, Table, Text

_PASSING_VERDICTS = (rules.STAY_REGULAR.id, rules.SWITCH.id, rules.CLOUD_PLAN.id)
_RECENT_S = 120


def build_worksheet_report(worksheet: Worksheet) -> Report:
    if worksheet.is_decided:
        blocks = build_verdict_blocks(worksheet)
    else:
        blocks = [*_build_status(worksheet), *_build_open_questions(worksheet)]
    if rows := [(name, *_describe_answer(worksheet, name)) for name in worksheet.answers]:
        blocks += [Heading("Answers"), Table(("Question", "Answer", "From"), rows)]
    status: Status = "pass" if worksheet.is_decided else "unknown"
    data = _serialize_worksheet(worksheet)
    return Report("Should this n8n switch to queue mode?", blocks, data, status)


def _build_status(worksheet: Worksheet, with_details: bool = True) -> list[Block]:
    decision, provisional = worksheet.decision, worksheet.evaluation.provisional
    if worksheet.is_decided:
        mark: Status = "pass" if decision.id in _PASSING_VERDICTS else "warn"
        text, label, details = decision.title, "verdict", [decision.text.partition(". ")[2]]
    else:
        count = len(decision.open_questions)
        text = f"Up to {count} questions to go" if count > 1 else "One question to go"
        names = dict.fromkeys(verdict.short_title for verdict in worksheet.evaluation.possible)
        mark, label, details = "unknown", "open", [f"Still possible: {', '.join(names)}."]
        if provisional:
            text += f"; leaning: {provisional.short_title}"
            details.append("The leaning holds only if the open questions turn up nothing wrong.")
    headline = Item(text, mark, details if with_details else (), label, strong=True)
    return [headline, *_build_notices(worksheet)]


def _build_notices(worksheet: Worksheet) -> Iterator[Item]:
    """The source errors, and any difference between the stored verdict and the current one."""
    yield from (Item(line, "unknown", label="unread") for line in worksheet.source_errors)
    current, reason = worksheet.evaluation.verdict, worksheet.lock_reason
    if reason and current and current.id != worksheet.decision.id:
        text = f"Today's answers give: {current.title}. The verdict stands, since {reason}."
        details = ["It cannot be signed until the answers give it, or you decide again."]
        yield Item(text, "warn", details, "changed")
    elif reason:
        yield Item(f"The verdict stands as recorded, since {reason}.", "note", label="held")
    elif change := worksheet.setup_change:
        yield Item(f"{change}, so the signs of load are asked anew.", "note", label="changed")
    elif worksheet.replaces:
        yield Item(f"The record still says: {worksheet.replaces.title}.", "note", label="unsaved")


def build_verdict_blocks(worksheet: Worksheet) -> list[Block]:
    decision = worksheet.decision
    blocks = _build_status(worksheet)
    if worksheet.recommendations:
        blocks.append(Heading("What to do"))
    for action in worksheet.recommendations:
        blocks += [Item(action.text), *([Command(action.command)] if action.command else [])]
    if decision.requires:
        blocks.append(Item(f"Finish before sign-off: {', '.join(decision.requires)}."))
    blocks += [Heading("Because"), *map(Item, decision.reasons)]
    return [*blocks, Heading("What would change it"), *map(Item, decision.would_change)]


def _describe_answer(worksheet: Worksheet, name: str) -> tuple[str, str]:
    return format_answer(worksheet, name), describe_origin(worksheet, name)


def format_answer(worksheet: Worksheet, name: str) -> str:
    if (answer := worksheet.answers.get(name)) is None:
        return "?" if name in worksheet.evaluation.open_questions else ""
    if answer.user_value is None:
        return _format_measured(name, answer)
    return QUESTIONS[name].format_value(answer.user_value)


def describe_origin(worksheet: Worksheet, name: str) -> str:
    """The source and age of the answer to `name`, or the reason that it has none."""
    if (answer := worksheet.answers.get(name)) is None:
        if name in worksheet.evaluation.open_questions:
            return get_hint(worksheet, name) or ""
        optional = name in worksheet.follow_ups or QUESTIONS[name] in CUTOVER_QUESTIONS
        return "optional: picks a checklist" if optional else "not needed"
    age = (worksheet.at - (answer.measured_at or worksheet.at)).total_seconds()
    age_text = "now" if age < _RECENT_S else f"{format_duration(age)} ago"
    source = answer.lower_bound_reason or answer.source or ""
    if answer.user_value is None:
        return f"read {age_text}: {source}"
    if answer.is_overridden:
        measured = _format_measured(name, answer)
        return f"{answer.user_source}, over {measured} (read {age_text}: {source})"
    return answer.user_source


def get_hint(worksheet: Worksheet, name: str) -> str | None:
    """An observation that is relevant to question `name` but does not answer it."""
    answer = worksheet.measured.get(name)
    return answer.source if answer and answer.value is None else None


def _format_measured(name: str, answer: RecordAnswer) -> str:
    assert answer.measured is not None
    bound = "at least " if answer.is_lower_bound else ""
    return bound + QUESTIONS[name].format_value(answer.measured)


def _build_open_questions(worksheet: Worksheet) -> Iterator[Block]:
    yield Heading("Open questions")
    yield Text("Answer from the top: an early answer often makes later ones needless.", "dim")
    for name in worksheet.evaluation.open_questions:
        answer, origin = _describe_answer(worksheet, name)
        detail = f"{answer}, {origin}" if name in worksheet.answers else origin
        text = f"{QUESTIONS[name].text}  --{name} {QUESTIONS[name].metavar}"
        yield Item(text, details=[detail] if detail else [])


def _serialize_worksheet(worksheet: Worksheet) -> dict[str, object]:
    decision, evaluation = worksheet.decision, worksheet.evaluation
    open_questions = () if worksheet.is_decided else evaluation.open_questions
    actions = worksheet.recommendations
    provisional = None if worksheet.is_decided else evaluation.provisional
    return {
        "verdict": decision.id,
        "text": decision.text,
        "leaning": provisional and provisional.id,
        "possible": list(dict.fromkeys(verdict.id for verdict in evaluation.possible)),
        "held": worksheet.lock_reason,
        "to_do": [{"text": item.text, "command": item.command or None} for item in actions],
        "because": decision.reasons,
        **select_fields(decision, "would_change", "requires"),
        "open_questions": [
            {
                "id": name,
                "question": QUESTIONS[name].text,
                "takes": QUESTIONS[name].metavar,
                "seen": get_hint(worksheet, name),
            }
            for name in open_questions
        ],
        "answers": {name: _serialize_answer(answer) for name, answer in worksheet.answers.items()},
        "unread": worksheet.source_errors,
    }


def _serialize_answer(answer: RecordAnswer) -> dict[str, AnswerValue | None]:
    bound = answer.user_value is None and answer.is_lower_bound
    stored = answer.model_dump(mode="json", exclude={"lower_bound_reason"})
    return {"value": answer.value, "at_least": bound, **stored}


def build_question_blocks(worksheet: Worksheet, name: str) -> list[Block]:
    """One question for the TUI. Its answer or hint precedes the help, as the panel is short."""
    text = QUESTIONS[name].help
    if name in worksheet.answers:
        text = f"Answer: {', '.join(_describe_answer(worksheet, name))}.\n{text}"
    elif hint := get_hint(worksheet, name):
        text = f"Seen: {hint.removesuffix('.')}.\n{text}"
    status = _build_status(worksheet, with_details=False)
    return [*status, Heading(QUESTIONS[name].text), Text(text)]
