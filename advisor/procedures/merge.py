"""Three-way merge of concurrent changes to one record."""

from typing import Any

from advisor.analysis.identity import compare_stacks
from advisor.models.identity import StackIdentity
from advisor.procedures import attempts
from advisor.procedures.attempts import CUTOVER, PRODUCTION_STEP, ROLLBACK, SWITCH
from advisor.procedures.record import Record

# Navigation state and measurements are not a user's work, so the later save wins.
_MEASUREMENT_KEYS = {"measured", "measured_at", "source", "lower_bound_reason"}
_LAST_WRITE_WINS = {"place", "current", "began_at", "verdict", *_MEASUREMENT_KEYS}
_APPEND_ONLY = {"timeline"}
_POSITION_FIELDS = {"number", "title", "rationale", "required", "began_at"}
"""Set by navigating to a step, so they are not a user's work."""


class MergeConflict(Exception):
    """Both sides changed one value. The argument is its key path or a description."""


def merge_values(base: Any, ours: Any, theirs: Any, keys: tuple[str, ...] = ()) -> Any:
    """None represents an absent value."""
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    if keys == ("identity",):
        return _merge_identities(ours, theirs)
    if keys and keys[-1] in _LAST_WRITE_WINS:
        return ours
    if keys and keys[-1] in _APPEND_ONLY:
        return [*(theirs or []), *(ours or [])[len(base or []) :]]
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        raise MergeConflict(".".join(keys))
    base = base or {}
    result = {
        key: merge_values(base.get(key), ours.get(key), theirs.get(key), (*keys, key))
        for key in theirs | ours
    }
    return {key: value for key, value in result.items() if value is not None}


def _merge_identities(ours: Any, theirs: Any) -> Any:
    """Every save updates the identity. Work on two different stacks must not be merged."""
    if not (ours and theirs):
        return ours or theirs
    our_stack, their_stack = map(StackIdentity.model_validate, (ours, theirs))
    if not compare_stacks(their_stack, our_stack).is_same:
        raise MergeConflict("its stack")
    return their_stack.merge(our_stack).model_dump()


def align_attempts(base: Record, ours: Record, theirs: Record) -> tuple[Record, Record]:
    """Prepares `ours` and `theirs` so that a merge moves no work from one attempt to the next."""
    ours_advanced = len(ours.attempts) != len(base.attempts)
    theirs_advanced = len(theirs.attempts) != len(base.attempts)
    if ours_advanced and theirs_advanced:
        raise MergeConflict("the attempt")
    if ours_advanced:
        return ours, _discard_navigation(base, theirs)
    if theirs_advanced:
        return _discard_navigation(base, ours), theirs
    # A step that is closed after their rollback has ended would read as a retry.
    if attempts.has_attempt_ended(theirs) and _list_states(ours) != _list_states(base):
        raise MergeConflict("the attempt")
    return ours, theirs


def _discard_navigation(base: Record, edited: Record) -> Record:
    """`edited` with the attempt as in `base`. Work on that attempt is a `MergeConflict`."""
    if _get_work(edited) != _get_work(base):
        raise MergeConflict("the attempt")
    result = edited.model_copy(deep=True)
    for procedure_id in (SWITCH, ROLLBACK):
        if run := base.procedures.get(procedure_id):
            result.procedures[procedure_id] = run
        else:
            result.procedures.pop(procedure_id, None)
    cutover = base.procedures.get(CUTOVER)
    if cutover and PRODUCTION_STEP in cutover.steps and CUTOVER in result.procedures:
        result.procedures[CUTOVER].steps[PRODUCTION_STEP] = cutover.steps[PRODUCTION_STEP]
    return result


def _get_work(record: Record) -> tuple[object, ...]:
    steps = {
        (procedure_id, step_id): work
        for procedure_id, run in attempts.get_current_attempt_runs(record).items()
        for step_id, step in run.steps.items()
        if (work := step.model_dump(exclude=_POSITION_FIELDS, exclude_defaults=True))
    }
    return steps, record.window, record.measurements.get(attempts.WATCH_MEASUREMENT)


def _list_states(record: Record) -> list[tuple[str, str]]:
    steps = attempts.iter_attempt_steps(record)
    return [(step.title, step.state) for step in steps if step.state != "open"]
