"""Adds a record's contents to the context that checks read."""

from dataclasses import replace

from advisor.analysis.engine.context import Context
from advisor.procedures.attempts import get_attempt_number
from advisor.procedures.record import Record


def apply_record(context: Context, record: Record) -> Context:
    answers = {name: answer.value for name, answer in record.answers.items()}
    steps = (step for run in record.procedures.values() for step in run.steps.values())
    done = (step.evidence for step in steps if step.state == "done")
    latest = {name: entry for evidence in done for name, entry in evidence.items()}
    return replace(
        context,
        answers={name: value for name, value in answers.items() if value is not None},
        plan=record.plan,
        measurements={name: entry.to_result() for name, entry in record.measurements.items()},
        earlier_results={name: entry.to_result() for name, entry in latest.items()},
        sections=record.sections,
        attempt_number=get_attempt_number(record),
    )
