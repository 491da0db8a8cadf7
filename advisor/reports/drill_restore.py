"""The restore drill's report."""

from advisor.analysis.drills.restore import compare_backup, get_backup_age_s
from advisor.analysis.engine.check_result import CheckResult
from advisor.models.restore import RestoreResult
from advisor.models.unavailable import get_or_none
from advisor.reports.builders import build_result_blocks, serialize_fields
from advisor.reports.document import Report, Text


def build_restore_report(drill: RestoreResult, result: CheckResult) -> Report:
    scratch = drill.scratch
    note = f"{scratch} now holds real credentials and schedules: start no n8n on it, and drop it."
    if drill.failure:
        note = f"The restore was rolled back: {scratch} is still empty."
    blocks = [*build_result_blocks("Restore drill", result), Text(note, "dim")]
    compared = {
        kind: serialize_fields(comparison, identical="same", mismatched="wrong")
        for kind, comparison in compare_backup(drill).items()
    }
    migrations = {}
    for side, contents in (("source", drill.source), ("restored", get_or_none(drill.restored))):
        names = get_or_none(contents.migrations) if contents else None
        migrations[side] = None if names is None else len(names)
    data = {
        "status": result.status,
        "proofs": {"restore-drill": result},
        "backup": drill.backup,
        "taken_by": drill.taken_at,
        "age_s": round(get_backup_age_s(drill)),
        "scratch": scratch,
        "restored": not drill.failure,
        "seconds": round(drill.seconds, 3),
        "workflows": compared.get("workflow"),
        "credentials": compared.get("credential"),
        "migrations": migrations,
    }
    return Report("Restore drill", blocks, data, result.status)
