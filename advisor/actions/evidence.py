"""Saves the results of a drill or a watch in the record."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from advisor.actions.records import open_record
from advisor.actions.user import get_current_user
from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.checks import CHECKS
from advisor.common.errors import InputError
from advisor.procedures.attempts import WATCH_MEASUREMENT
from advisor.procedures.record import Evidence, Record
from advisor.procedures.store import RecordFile
from advisor.procedures.tracker import get_timestamp
from advisor.procedures.worksheet import record_restore_drill


def open_unsealed_record(path: Path) -> RecordFile:
    """Call it before a drill, so that a sealed record fails before anything is measured."""
    file = open_record(path)
    if file.record.seal:
        raise InputError(f"{path} is signed off; reopen it to add to it")
    return file


def save_measurements(
    file: RecordFile, results: Mapping[str, CheckResult], stack: str, at: datetime | None = None
) -> None:
    measurements = {
        name: Evidence(
            title=CHECKS.rules[name].summary,
            status=result.status,
            summary=result.summary,
            details=[*result.evidence, *([f"Fix: {result.fix}"] if result.fix else [])],
            stack=stack,
            at=at.replace(microsecond=0) if at else get_timestamp(),
        )
        for name, result in results.items()
    }

    def add_measurements(record: Record) -> None:
        record.measurements.update(measurements)
        if "restore-drill" in measurements:
            record_restore_drill(record, get_current_user())

    file.reload()
    file.change(add_measurements)


def save_watch_result(
    file: RecordFile, result: CheckResult, stack: str, started_at: datetime, at: datetime
) -> None:
    """`result` is saved as unknown if `started_at` precedes the end of the latest rollback."""
    file.reload()
    attempts = file.record.attempts
    if attempts and started_at < attempts[-1].ended_at:
        summary = f"this watch began before attempt {len(attempts)} was rolled back"
        result = CheckResult("unknown", summary, fix="Run it again with a new file for --save.")
    save_measurements(file, {WATCH_MEASUREMENT: result}, stack, at)
