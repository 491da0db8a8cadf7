"""Compares a restored backup with its source database."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from advisor.analysis.drills.findings import format_names, merge_results
from advisor.analysis.engine.check_result import CheckResult, Status
from advisor.common.formatting import format_bytes, format_count, format_duration, format_timestamp
from advisor.models.restore import DatabaseContents, Entities, RestoreResult
from advisor.models.unavailable import Unavailable, get_or_none

MAX_BACKUP_AGE_S = 26 * 3600
"""A nightly backup, with two hours of tolerance."""
_NEW_BACKUP_FIX = "Take a fresh backup of the whole database with pg_dump, and run the drill on it."
_ORPHAN_ROWS_FIX = (
    "That table holds rows whose parent is gone, so every new backup fails too. An import from a "
    "SQLite file that was pruned by hand leaves such rows. Delete them in the source, and back up "
    'again. For execution_data, they are the rows whose "executionId" is not in execution_entity.'
)
_ENVIRONMENT_FIXES = {
    "unsupported version": "Use a pg_restore as new as the pg_dump that made it, or a plain dump.",
    "permission denied": "Restore as the role that owns the scratch database, or as a superuser.",
    "No space left": "Restore on a server with more disk.",
    "connection to server": "Check the scratch server, and run the drill again.",
}


@dataclass(frozen=True, slots=True)
class EntryComparison:
    """Of workflows or of credentials. The lists hold names."""

    source: int
    restored: int
    identical: int
    changed_since: list[str]
    """Created or changed in the source after the backup."""
    deleted_since: list[str]
    mismatched: list[str]
    """Missing or different, though the source has not changed them since."""


def _compare_entries(
    source: Entities | Unavailable, restored: Entities | Unavailable, taken_at: datetime
) -> EntryComparison | Unavailable:
    if isinstance(source, Unavailable):
        return source
    if isinstance(restored, Unavailable):
        return restored
    changed: list[str] = []
    mismatched: list[str] = []
    for key, entry in sorted(source.items(), key=lambda item: item[1].name):
        copy = restored.get(key)
        if copy is None or copy.digest != entry.digest:
            is_newer = entry.changed_at > (copy.changed_at if copy else taken_at)
            (changed if is_newer else mismatched).append(entry.name)
    deleted = sorted(entry.name for key, entry in restored.items() if key not in source)
    identical = len(source) - len(changed) - len(mismatched)
    return EntryComparison(len(source), len(restored), identical, changed, deleted, mismatched)


def compare_backup(drill: RestoreResult) -> dict[str, EntryComparison | Unavailable]:
    """By entity type. Empty when nothing was restored."""
    source, restored = drill.source, drill.restored
    if isinstance(restored, Unavailable):
        return {}
    return {
        "workflow": _compare_entries(source.workflows, restored.workflows, drill.taken_at),
        "credential": _compare_entries(source.credentials, restored.credentials, drill.taken_at),
    }


def get_backup_age_s(drill: RestoreResult) -> float:
    return max((drill.started_at - drill.taken_at).total_seconds(), 0)


def evaluate_restore(drill: RestoreResult) -> CheckResult:
    backup, restored, age = drill.backup, drill.restored, format_duration(get_backup_age_s(drill))
    is_file_time = drill.taken_at == backup.written_at
    basis = "the file's time" if is_file_time else "the first execution that it lacks"
    evidence = [
        f"Backup: {backup.name} ({backup.format}), {format_bytes(backup.size)}",
        f"Age: at least {age}; taken by {format_timestamp(drill.taken_at)}, going by {basis}",
    ]
    if drill.failure:
        return merge_results("", [_classify_failure(drill.failure)], evidence)
    evidence.append(f"Restored into {drill.scratch} in {format_duration(drill.seconds)}")
    if isinstance(restored, Unavailable):
        problem = CheckResult("unknown", f"the copy could not be read: {restored}")
        if restored.unseen == "missing":
            problem = _reject_backup("does not hold n8n's tables")
        return merge_results("", [problem], evidence)
    problems, matched = list(_check_schema(drill.source, restored)), []
    for noun, diff in compare_backup(drill).items():
        if isinstance(diff, Unavailable):
            problems.append(_build_inconclusive(f"{noun}s", diff))
        else:
            problems += _check_entries(noun, diff)
            matched.append(format_count(diff.identical, noun))
            evidence.append(f"{noun.title()}s: {diff.identical:,} of {diff.source:,} are identical")
    if (migrations := get_or_none(restored.migrations)) is not None:
        matched.append(format_count(len(migrations), "migration"))
        evidence.append(f"Migrations: {len(migrations):,} in the backup")
    if get_backup_age_s(drill) > MAX_BACKUP_AGE_S:
        summary = f"it restores, but it is {age} old"
        problems.append(CheckResult("warn", summary, fix="Check that backups still run."))
    summary = f"restored in {format_duration(drill.seconds)}; {', '.join(matched)} match the source"
    return merge_results(summary, problems, evidence)


def _classify_failure(failure: str) -> CheckResult:
    for fragment, fix in _ENVIRONMENT_FIXES.items():
        if fragment in failure:
            return CheckResult("unknown", f"the backup could not be tried: {failure}", fix=fix)
    fix = _ORPHAN_ROWS_FIX if "violates foreign key constraint" in failure else _NEW_BACKUP_FIX
    return CheckResult("fail", f"the backup did not restore: {failure}", fix=fix)


def _check_entries(noun: str, diff: EntryComparison) -> Iterator[CheckResult]:
    if names := diff.mismatched:
        subject = format_count(len(names), noun)
        yield _reject_backup(f"lacks or alters {subject}: {format_names(names)}")
    elif diff.source and not diff.identical and diff.restored == len(diff.deleted_since):
        yield _reject_backup(f"has none of the source's {noun}s")
    for names, verb in ((diff.changed_since, "changed"), (diff.deleted_since, "deleted")):
        if names:
            subject = format_count(len(names), noun)
            summary = f"{subject} {verb} since the backup: {format_names(names)}"
            yield CheckResult("warn", summary, fix="Take a fresh backup right before the cutover.")


def _check_schema(source: DatabaseContents, restored: DatabaseContents) -> Iterator[CheckResult]:
    expected, actual = source.migrations, restored.migrations
    if isinstance(expected, Unavailable):
        yield _build_inconclusive("migrations", expected)
    elif isinstance(actual, Unavailable) or (expected and not actual):
        yield _reject_backup("lacks n8n's list of migrations")
    elif extra := actual - expected:
        yield _reject_backup(f"has {format_count(len(extra), 'migration')} that the source lacks")
    elif missing := expected - actual:
        lag = format_count(len(missing), "migration")
        yield _reject_backup(f"is from an older n8n, {lag} behind", "warn")
        return
    if absent := sorted(source.tables - restored.tables):
        yield _reject_backup(f"lacks {format_count(len(absent), 'table')}: {format_names(absent)}")
    populated = [table for table, has_rows in source.has_rows.items() if has_rows]
    if emptied := [table for table in populated if restored.has_rows.get(table) is False]:
        yield _reject_backup(f"has no rows in {format_names(emptied)}")


def _reject_backup(predicate: str, status: Status = "fail") -> CheckResult:
    return CheckResult(status, f"the backup {predicate}", fix=_NEW_BACKUP_FIX)


def _build_inconclusive(subject: str, unavailable: Unavailable) -> CheckResult:
    summary = f"it restores, but {subject} were not compared ({unavailable})"
    fix = "Give the source with n8n's own role, which may read them."
    return CheckResult("unknown", summary, fix=fix)
