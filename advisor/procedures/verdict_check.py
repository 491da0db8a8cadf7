"""Checks that a record's verdict follows from its answers."""

from datetime import datetime

from advisor.analysis.worksheet.decide import evaluate_answers
from advisor.analysis.worksheet.next_steps import list_required_procedures
from advisor.common.errors import InputError
from advisor.procedures.answers import apply_restore_drill, read_answers, resolve_answers, to_values
from advisor.procedures.record import Record

_FIX = (
    "Open Decide, correct the answers (a), and accept the verdict with enter, "
    "or with d once the cutover has begun"
)
_FIRST_QUESTION = "hosting"


def find_verdict_mismatch(record: Record, now: datetime) -> str | None:
    """What differs and how to fix it, or None. It blocks signing, and never verification."""
    verdict = record.verdict
    if verdict is None or verdict.open_questions:
        return None
    try:
        answers = read_answers(record)
    except InputError as error:
        return str(error)
    if not record.seal:
        answers = apply_restore_drill(answers, record, now)
    evaluation = evaluate_answers(resolve_answers(answers))
    recorded = f'the verdict is "{verdict.title}"'
    fix = f"Reopen the record. {_FIX}" if record.seal else _FIX
    expected = evaluation.verdict
    if expected is None:
        # A verdict that no worksheet wrote only has to be consistent with the answers.
        is_from_worksheet = _FIRST_QUESTION in answers or bool(verdict.would_change)
        is_possible = any(item.id == verdict.id for item in evaluation.possible)
        if is_possible and (record.seal or not is_from_worksheet):
            return None
        return f"{recorded}, but the answers no longer give it. {fix}"
    # The seal covers `text`, so a later release can reword a title without blocking a co-signer.
    is_text_current = record.seal or verdict.text.startswith(expected.title)
    if expected.id != verdict.id or not is_text_current:
        return f'{recorded}, but the answers give "{expected.title}". {fix}'
    required = list_required_procedures(expected, to_values(answers))
    missing = [name for name in required if name not in verdict.requires]
    if missing and not record.seal:
        return f"{recorded}, but the answers also require the checklist {missing[0]!r}. {fix}"
    return None
