"""The outcome of the switch. It is derived from the record, so it is not in the digest."""

from typing import Literal

from advisor.procedures import attempts
from advisor.procedures.attempts import CUTOVER, PRODUCTION_STEP, SWITCH
from advisor.procedures.record import Record, StepRecord

type RecordOutcome = Literal["planned", "in-progress", "switched", "rolled-back", "not-switching"]

_RESTART_STEP = "main"
_QUEUE_MODE_CHECKS = ("queue-mode", "workers-connected")


def derive_outcome(record: Record) -> RecordOutcome:
    if attempts.has_attempt_ended(record):
        return "rolled-back"
    if is_rolling_back(record):
        return "in-progress"
    if _has_switched(record):
        return "switched"
    if any(step.state == "done" for step in attempts.iter_attempt_steps(record)):
        return "in-progress"
    if record.attempts:
        production = _get_step(record, CUTOVER, PRODUCTION_STEP)
        # A cancelled retry leaves production in the state of the last rollback.
        return "rolled-back" if production and production.state == "skipped" else "in-progress"
    return "planned" if _is_switch_planned(record) else "not-switching"


def is_rolling_back(record: Record) -> bool:
    return attempts.has_rollback_begun(record) and not attempts.get_rollback_end(record)


def is_stale(record: Record, step: StepRecord) -> bool:
    """Whether `step` was closed before the latest finished rollback."""
    if attempts.get_rollback_end(record):
        return attempts.is_before_rollback(record, step)
    return bool(record.attempts and step.at and step.at < record.attempts[-1].ended_at)


def _has_switched(record: Record) -> bool:
    switch = record.procedures.get(SWITCH)
    production = _get_step(record, CUTOVER, PRODUCTION_STEP)
    restart = _get_step(record, SWITCH, _RESTART_STEP)
    is_switch_closed = switch is not None and not attempts.has_open_step(switch)
    for step in attempts.iter_attempt_steps(record):
        is_eligible = is_switch_closed or step is production
        if not is_eligible or step.state == "open" or is_stale(record, step):
            continue
        if step.state == "done" and (step is production or step is restart):
            return True
        results = (step.evidence.get(name) for name in _QUEUE_MODE_CHECKS)
        if any(result and result.status == "pass" for result in results):
            return True
    return False


def _is_switch_planned(record: Record) -> bool:
    """A record without a verdict counts as planned, unless only other procedures have started."""
    if record.has_started(CUTOVER) or record.has_started(SWITCH):
        return True
    if verdict := record.verdict:
        return bool(verdict.open_questions) or CUTOVER in verdict.requires
    return record.plan is not None or not any(map(record.has_started, record.procedures))


def _get_step(record: Record, procedure_id: str, step_id: str) -> StepRecord | None:
    run = record.procedures.get(procedure_id)
    return run.steps.get(step_id) if run else None
