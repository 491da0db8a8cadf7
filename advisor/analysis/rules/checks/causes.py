"""Checks on the diagnosis: one per cause, under its id, and one per group of causes."""

from dataclasses import replace
from functools import partial

from advisor.analysis.diagnosis.causes import CAUSES
from advisor.analysis.diagnosis.runner import diagnose
from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.checks import check, run_check
from advisor.analysis.engine.context import Context


def _check_cause(name: str, context: Context) -> CheckResult:
    diagnosis = context.cache.get(diagnose, context)
    if name in diagnosis.ruled_out:
        return CheckResult("pass", diagnosis.ruled_out[name])
    if name in diagnosis.unchecked:
        return CheckResult("unknown", diagnosis.unchecked[name])
    cause = next(cause for cause in diagnosis.causes if cause.rule == name)
    return CheckResult(
        "fail",
        cause.message,
        (*cause.evidence, *([str(cause.alternative)] if cause.alternative else [])),
        f"{cause.fix} {cause.avoid}",
        tuple(step.command for step in cause.steps),
        {step.command: step.label for step in cause.steps},
    )


# A diagnosis evaluates every cause, since one can mask another.
_FACTS = CAUSES.list_required_facts()
for _cause in CAUSES.rules.values():
    check(_cause.id, _cause.summary, requires=_FACTS)(partial(_check_cause, _cause.id))


def _check_group(cause_ids: tuple[str, ...], context: Context) -> CheckResult:
    diagnosis = context.cache.get(diagnose, context)
    matches = [cause.rule for cause in diagnosis.causes if cause.rule in cause_ids]
    results = [run_check(cause_id, context) for cause_id in matches or cause_ids]
    if matches:
        others = tuple(f"Also: {result.summary}" for result in results[1:])
        return replace(results[0], evidence=results[0].evidence + others)
    inconclusive = (result for result in results if result.status != "pass")
    return next(inconclusive, CheckResult("pass", f"no sign of {', '.join(cause_ids)}"))


def _register_group(name: str, title: str, *cause_ids: str) -> None:
    check(name, title, requires=_FACTS, persistent=False)(partial(_check_group, cause_ids))


_register_group(
    "redis-serves", "Redis takes jobs", "redis-unreachable", "redis-memory", "redis-readonly"
)
_register_group(
    "postgres-serves",
    "Postgres lets n8n work",
    *("postgres-unreachable", "postgres-connections", "postgres-blocked"),
)
_register_group("workers-listen", "A worker listens on this queue", "no-worker", "worker-elsewhere")
_register_group("one-install", "One install uses this queue", "foreign-jobs", "multiple-mains")
_register_group("slots-turn-over", "No workflow hogs the slots", "slots-held", "hot-worker")


@check("nothing-diagnosed", "The diagnosis finds no fault", requires=_FACTS, persistent=False)
def check_nothing_diagnosed(context: Context) -> CheckResult:
    diagnosis = context.cache.get(diagnose, context)
    # A draining backlog is expected after a fix.
    if cause_ids := [cause.rule for cause in diagnosis.causes if cause.rule != "burst"]:
        return run_check(cause_ids[0], context)
    return CheckResult("unknown" if diagnosis.verdict == "unknown" else "pass", diagnosis.summary)
