"""The notice above a step after a rollback has ended its attempt."""

from advisor.common.formatting import format_timestamp
from advisor.procedures import attempts
from advisor.procedures.record import Record
from advisor.reports.document import Item


def build_attempt_notice(procedure_id: str, record: Record) -> list[Item]:
    ended_at = attempts.get_rollback_end(record)
    if ended_at is None or not attempts.can_start_attempt(procedure_id, record):
        return []
    if attempts.has_cutover(record) and attempts.has_attempt_ended(record):
        number = attempts.get_attempt_number(record)
        text = f"Attempt {number} was rolled back, {format_timestamp(ended_at)}."
        action = f"t starts attempt {number + 1}. Or sign it as rolled back, in Review."
    else:
        text = f"This rollback ended {format_timestamp(ended_at)}."
        action = "t starts another one, at step 1."
    return [Item(text, "warn", [action], "ended", strong=True)]
