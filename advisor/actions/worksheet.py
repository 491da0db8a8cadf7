"""Fills in the worksheet from a stack's samples and history."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from advisor.actions.binding import require_same_stack
from advisor.actions.context import build_context
from advisor.actions.records import open_record
from advisor.actions.stack import Samples, Stack, open_stack
from advisor.actions.target_options import TargetOptions
from advisor.actions.user import get_current_user
from advisor.analysis.engine.context import AnswerValue
from advisor.analysis.worksheet.from_probes import MIN_SAMPLES, count_running
from advisor.analysis.worksheet.measure import measure_answers
from advisor.common.errors import InputError
from advisor.models.unavailable import get_or_none
from advisor.procedures.worksheet import Worksheet, build_worksheet

_RECORDED_S = 300


def run_worksheet(
    target: TargetOptions,
    user_answers: Mapping[str, AnswerValue],
    notify: Callable[[str], None],
    record: Path | None = None,
    save: bool = False,
    seconds: float | None = None,
) -> Worksheet:
    if save and record is None:
        raise InputError("--save needs --record FILE")
    if record and not save and not record.exists():
        raise InputError(f"{record}: no such file; add --save to start it")
    file, user = open_record(record), get_current_user()
    with open_stack(target) as stack:
        if record:
            require_same_stack(file, stack, notify)
        samples = _take_samples(stack, seconds)
        # After a failed probe of the database, both reads would time out too.
        fact_names = ["history", "workflows"] if get_or_none(samples[-1].database) else []
        context = build_context(stack, fact_names, samples=samples)
    context = replace(context, record_path=str(record) if record else None)
    worksheet = build_worksheet(file.record, context, measure_answers(context), user_answers, user)
    if save:
        file.change(lambda record: worksheet.write_into(record, user))
        return replace(worksheet, replaces=None)
    return worksheet


def _take_samples(stack: Stack, seconds: float | None) -> Samples:
    """Without `seconds`, samples main only if it is busy: an idle one shows no load."""
    if seconds is not None:
        return stack.take_samples(seconds)
    if recorded := stack.get_recorded_samples(_RECORDED_S):
        return recorded
    first = stack.take_snapshot()
    if count_running(first) and (main := get_or_none(first.main)) and get_or_none(main.health):
        return (first, *stack.take_samples(MIN_SAMPLES - 2))
    return (first,)
