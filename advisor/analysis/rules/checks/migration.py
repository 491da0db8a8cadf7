"""Checks that a migration from SQLite to Postgres is complete."""

from advisor.analysis.engine.check_result import CheckResult, CountedResult
from advisor.analysis.engine.checks import check
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.inconclusive import require_value
from advisor.common.formatting import format_count


def _read_counts(context: Context) -> dict[str, int] | None:
    inventory = require_value(context.snapshot.inventory)
    figures = {
        "workflows": inventory.workflows,
        "published_workflows": inventory.active_workflows,
        "credentials": inventory.credentials,
        "last_execution_id": require_value(context.snapshot.executions).last_id,
    }
    counts = {name: number for name, number in figures.items() if number is not None}
    return counts if len(counts) == len(figures) else None


def _format_count(name: str, number: int) -> str:
    if name == "last_execution_id":
        return f"last execution: {number}"
    return format_count(number, name.removesuffix("s").replace("_", " "))


def _format_counts(counts: dict[str, int]) -> tuple[str, ...]:
    return tuple(_format_count(name, number) for name, number in counts.items())


@check("sqlite-counted", "What SQLite holds is counted", persistent=False)
def check_sqlite_counted(context: Context) -> CheckResult:
    database = require_value(context.snapshot.database)
    if database.engine != "sqlite" or (counts := _read_counts(context)) is None:
        return CheckResult("unknown", "connect to n8n's SQLite file, with --sqlite or in Sources")
    return CountedResult("pass", database.name, _format_counts(counts), counts=counts)


@check("counts-match", "Postgres holds what SQLite held", persistent=False)
def check_counts_match(context: Context) -> CheckResult:
    before = context.earlier_results.get("sqlite-counted")
    if before is None or before.status != "pass":
        return CheckResult("unknown", "SQLite was not counted in the step that stopped n8n")
    if require_value(context.snapshot.database).engine != "postgres":
        return CheckResult("unknown", "connect to the new database, with --postgres or in Sources")
    if (counts := _read_counts(context)) is None:
        return CheckResult("unknown", "this role may not count workflows and credentials")
    if not isinstance(before, CountedResult) or not before.counts.keys() >= counts.keys():
        return CheckResult("unknown", "the record lacks some of SQLite's counts")
    differences = tuple(
        f"SQLite: {_format_count(name, old)}. Postgres: {_format_count(name, new)}."
        for name, new in counts.items()
        if (old := before.counts[name]) != new
    )
    if differences:
        fix = "Read the import's output. Recreate the new database empty, then import again."
        return CheckResult("fail", f"{len(differences)} of {len(counts)} differ", differences, fix)
    return CheckResult("pass", f"all {len(counts)} agree", _format_counts(counts))
