"""Formats a record's steps, keys and values for display."""

from advisor.analysis.worksheet.questions import QUESTIONS
from advisor.procedures.record import ProcedureRun, StepRecord


def format_step(run: ProcedureRun, step: StepRecord) -> str:
    return f"{run.title}, step {step.number} ({step.title})"


def format_key(key: str) -> str:
    return key.replace("_", " ")


def format_answer(question: str, value: object) -> str:
    """The label of the choice `value`, if this release still has that choice."""
    bands = QUESTIONS[question].bands if question in QUESTIONS else ()
    return next((band.label for band in bands if band.name == value), "") or format_value(value)


def format_value(value: object) -> str:
    match value:
        case None | "" | []:
            return "none"
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:,.10g}"
        case list():
            return ", ".join(map(format_value, value))
        case dict():
            pairs = (f"{format_key(key)} {format_value(item)}" for key, item in value.items())
            return "; ".join(pairs)
    return str(value)
