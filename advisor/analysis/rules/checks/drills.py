"""Checks on the measurements of drills and the watch, and the precondition for sending load."""

from advisor.analysis.drills.staging_isolation import check_staging_isolation
from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.checks import check
from advisor.analysis.engine.context import Context
from advisor.analysis.watch.summary import MEASUREMENT_ID

_LOAD = "Run `n8n-advisor drill load{}` on staging, with this record."
_RESTORE = "Run `n8n-advisor drill restore` on a backup, with this record."
_WATCH = "Run `n8n-advisor watch --for 48h` with --save and --record."


def _register_check(name: str, title: str, fix: str) -> None:
    """Registers a check that returns the record's measurement `name`."""
    missing = CheckResult("unknown", "not measured yet", fix=fix)
    check(name, title)(lambda context: context.measurements.get(name, missing))


_register_check("restore-drill", "A backup restores, and matches its source", _RESTORE)
_register_check("load-drill", "Parallel load loses and doubles nothing", _LOAD.format(""))
_register_check(
    "large-response-drill", "A large response arrives whole", _LOAD.format(" --probe large")
)
_register_check("spread-drill", "Sub-workflows pin no single worker", _LOAD.format(" --probe sub"))
_register_check(
    "isolation-drill", "Bulk does not hold up interactive work", _LOAD.format(" --probe isolation")
)
_register_check(MEASUREMENT_ID, "The stack stayed healthy for a day after the cutover", _WATCH)


@check("staging-isolated", "Staging is apart from production")
def check_staging_isolated(context: Context) -> CheckResult:
    if context.production is None:
        fix = "Add [stacks.staging] to advisor.toml."
        return CheckResult("unknown", "this stack is not marked as staging", fix=fix)
    return check_staging_isolation(context, context.production)
