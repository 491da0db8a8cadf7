"""Attempts at the switch: which parts of a record belong to one, and how one ends."""

from collections.abc import Iterator
from datetime import datetime

from advisor.common.errors import InputError
from advisor.procedures.record import Attempt, LegacyRetryStep, ProcedureRun, Record, StepRecord
from advisor.procedures.schema import END

CUTOVER = "cutover"
SWITCH = "switch"
ROLLBACK = "rollback"
PRODUCTION_STEP = "production"
"""The cutover's step that includes the switch."""
WATCH_MEASUREMENT = "watch-after-cutover"
_DEFINITION_FIELDS = ("number", "title", "rationale", "required")


def is_attempt_step(procedure_id: str, step_id: str) -> bool:
    """Whether the step belongs to the switch, as opposed to its preparation or its rollback."""
    return procedure_id == SWITCH or (procedure_id, step_id) == (CUTOVER, PRODUCTION_STEP)


def iter_attempt_steps(record: Record) -> Iterator[StepRecord]:
    for procedure_id, run in record.procedures.items():
        yield from (step for key, step in run.steps.items() if is_attempt_step(procedure_id, key))


def has_cutover(record: Record) -> bool:
    """False for an incident record, whose attempts consist of a rollback only."""
    return CUTOVER in record.procedures or SWITCH in record.procedures


def get_attempt_number(record: Record) -> int:
    return len(record.attempts) + 1 + is_retried_in_place(record)


def get_rollback_end(record: Record) -> datetime | None:
    """None unless the rollback has finished."""
    run = record.procedures.get(ROLLBACK)
    if run is None or run.current != END or has_open_step(run) or not has_rollback_begun(record):
        return None
    return max((step.at for step in run.steps.values() if step.at), default=None)


def has_open_step(run: ProcedureRun) -> bool:
    return any(step.required and step.state == "open" for step in run.steps.values())


def has_rollback_begun(record: Record) -> bool:
    """A skipped step or an answered question does not change production, so neither counts."""
    steps = run.steps.values() if (run := record.procedures.get(ROLLBACK)) else ()
    return any(step.state == "done" and not step.question for step in steps)


def has_attempt_ended(record: Record) -> bool:
    """Whether a finished rollback is the last thing that happened to production."""
    return get_rollback_end(record) is not None and not is_retried_in_place(record)


def is_retried_in_place(record: Record) -> bool:
    """Release 0.2.0 had no attempts, so a retry closed steps of the same run after the rollback."""
    if get_rollback_end(record) is None:
        return False
    done = (step for step in iter_attempt_steps(record) if step.state == "done")
    later = (step for step in done if not is_before_rollback(record, step))
    # A failing `queue-mode` was waived in order to close the record, with main in regular mode.
    modes = (step.evidence.get("queue-mode") for step in later)
    return any(mode is None or mode.status != "fail" for mode in modes)


def is_before_rollback(record: Record, step: StepRecord) -> bool:
    """Whether `step` was closed before the record's finished rollback ended."""
    ended_at = get_rollback_end(record)
    if ended_at is None or step.at is None:
        return False
    return step.at <= ended_at and not (step.at == ended_at and isinstance(step, LegacyRetryStep))


def get_current_attempt_runs(record: Record) -> dict[str, ProcedureRun]:
    """Copies of the runs of the current attempt; the cutover's has its production step only."""
    runs = {}
    for procedure_id, run in record.procedures.items():
        steps = {
            step_id: step.model_copy(deep=True)
            for step_id, step in run.steps.items()
            if procedure_id == ROLLBACK or is_attempt_step(procedure_id, step_id)
        }
        if steps:
            runs[procedure_id] = run.model_copy(update={"steps": steps})
    return runs


def can_start_attempt(procedure_id: str, record: Record) -> bool:
    """Whether the screen of `procedure_id` offers `start_next_attempt`."""
    if record.seal:
        return False
    if procedure_id == ROLLBACK:
        return get_rollback_end(record) is not None
    return procedure_id in (CUTOVER, SWITCH) and has_attempt_ended(record)


def start_next_attempt(record: Record, by: str, at: datetime) -> None:
    """Move the attempt that a rollback has ended into `record.attempts`."""
    ended_at = get_rollback_end(record)
    if ended_at is None:
        raise InputError("This attempt has not ended: finish its rollback first")
    description = "Started another rollback"
    if is_retried_in_place(record):
        _archive_before_retry(record, ended_at)
    else:
        _archive_attempt(record, ended_at)
        if has_cutover(record):
            description = f"Started attempt {len(record.attempts) + 1}"
    del record.procedures[ROLLBACK]
    record.add_event(at, by, description)


def _archive_attempt(record: Record, ended_at: datetime) -> None:
    runs = get_current_attempt_runs(record)
    attempt = Attempt(ended_at=ended_at, window=record.window, procedures=runs)
    if measurement := record.measurements.pop(WATCH_MEASUREMENT, None):
        attempt.measurements[WATCH_MEASUREMENT] = measurement
    record.attempts.append(attempt)
    record.window = None
    if switch := record.procedures.get(SWITCH):
        switch.steps = {step_id: _reset_step(step) for step_id, step in switch.steps.items()}
        switch.current = min(switch.steps, key=lambda key: switch.steps[key].number, default=END)
    cutover = record.procedures.get(CUTOVER)
    if cutover and (step := cutover.steps.get(PRODUCTION_STEP)):
        cutover.steps[PRODUCTION_STEP] = _reset_step(step)
        cutover.current = PRODUCTION_STEP


def _archive_before_retry(record: Record, ended_at: datetime) -> None:
    """The retry is the current attempt, so only the rollback is removed; older steps are copied."""
    runs = get_current_attempt_runs(record)
    for procedure_id, run in runs.items():
        if procedure_id != ROLLBACK:
            steps = run.steps.items()
            run.steps = {key: step for key, step in steps if is_before_rollback(record, step)}
    runs = {procedure_id: run for procedure_id, run in runs.items() if run.steps}
    record.attempts.append(Attempt(ended_at=ended_at, procedures=runs))


def _reset_step(step: StepRecord) -> StepRecord:
    return StepRecord(**{name: getattr(step, name) for name in _DEFINITION_FIELDS})
