"""Checks that the plan fits Postgres, and that a rollback is possible."""

from dataclasses import replace
from datetime import datetime, timedelta

from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.checks import check
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.inconclusive import require_value
from advisor.analysis.mode import detect_mode
from advisor.analysis.sizing.inputs import WORKLOADS, SizingInputs, get_user_inputs
from advisor.analysis.sizing.measured_inputs import measure_stack
from advisor.analysis.sizing.resource_limits import FleetRequirements, check_connections
from advisor.common.formatting import format_count, format_duration, format_timestamp

_WEEK_DAYS = 7


@check("plan-fits", "The plan's connections fit Postgres")
def check_plan_fits(context: Context) -> CheckResult:
    if context.plan is None:
        fix = "Accept one on the Size screen."
        return CheckResult("unknown", "the record has no plan", fix=fix)
    require_value(context.snapshot.postgres)
    # The server's live limits override the values that the user entered for the plan.
    user_inputs = get_user_inputs(context.sections) | {"max_connections": None, "reserved": None}
    needs = FleetRequirements(context.plan, SizingInputs(user_inputs, measure_stack(context)))
    budget = needs.connections
    evidence = (
        f"{format_count(context.plan.processes, 'process', 'processes')} × a pool of "
        f"{context.plan.pool_size} = {budget.n8n}, and {budget.needed - budget.n8n} for a restart "
        "and for other clients",
        f"max_connections is {budget.max_connections}, of which {budget.reserved} are reserved",
    )
    return replace(check_connections(needs), evidence=evidence)


@check("rollback-capacity", "One process could carry the load", requires=("history",))
def check_rollback_capacity(context: Context) -> CheckResult:
    from advisor.analysis.sizing.proposal import propose_fleet

    require_value(context.history)
    proposal = propose_fleet(context, get_user_inputs(context.sections) | {"growth": 1})
    summary, inputs = proposal.summary, proposal.inputs
    if not (summary and proposal.forecast):
        return CheckResult("unknown", "no execution is saved, so there is no load to replay")
    cap = context.answers.get("cap")
    capped = type(cap) is int and cap > 0
    # With no cap, assume the highest concurrency recommended for one worker.
    slots = int(cap or 0) if capped else WORKLOADS["io"].choices[-1]
    prediction, target = proposal.forecast.predict(1, slots), inputs["target_wait"]
    p95, longest = format_duration(prediction.delays.p95), format_duration(prediction.delays.max)
    message = f"on one process with {format_count(slots, 'slot')}, the p95 wait would be {p95}"
    evidence = (
        f"{format_count(summary.executions, 'execution')} replayed, "
        f"up to {summary.peak_concurrency:,} at once; the longest wait is {longest}",
        f"CPU share {inputs.cpu_share.value:g} ({inputs.cpu_share.source})",
    )
    if prediction.delays.p95 > target:
        is_regular = detect_mode(context).name == "regular"
        return CheckResult(
            "warn" if is_regular else "fail",
            f"{message}, over the target of {format_duration(target)}",
            (*evidence, *["One process carries this load today, slowly or not."] * is_regular),
            "Before a rollback, pause the heaviest workflows or agree on the longer wait.",
        )
    if summary.insufficiency:
        message = f"{message}, but the history is thin: {summary.insufficiency}"
        return CheckResult("warn", message, evidence)
    return CheckResult("pass", message, evidence)


@check("postgres-week", "n8n has run on Postgres for a week", requires=("history",))
def check_postgres_week(context: Context) -> CheckResult:
    from advisor.analysis.sizing.summary import summarize_history

    history = require_value(context.history)
    if history.database == "sqlite":
        return CheckResult("fail", "n8n still runs on SQLite", fix="Move to Postgres first.")
    days, source = summarize_history(history).days, "saved executions"
    if (insights := history.insights) and (counted := history.read_at - insights.since).days > days:
        days, source = counted.total_seconds() / 86_400, "n8n's insights"
    # Imported history predates the migration, so the record's date for it takes precedence.
    if (move := context.earlier_results.get("counts-match")) and move.at:
        days = max((context.snapshot.taken_at - move.at).total_seconds(), 1) / 86_400
        message = f"the import was {format_duration(days * 86_400)} ago"
        if days >= _WEEK_DAYS:
            return CheckResult("pass", message)
        return _build_wait_result(message, move.at + timedelta(days=_WEEK_DAYS))
    if not days:
        return CheckResult("unknown", "no execution is saved, so nothing shows when the move was")
    message = f"{source} go back {format_duration(days * 86_400)}"
    if days >= _WEEK_DAYS:
        caveat = "History that was imported from SQLite counts too: check the date of the move."
        return CheckResult("pass", message, (caveat,))
    if history.pruned and not insights:
        return CheckResult("unknown", f"{message}, and pruning has removed what came before")
    return _build_wait_result(message, history.read_at + timedelta(days=_WEEK_DAYS - days))


def _build_wait_result(message: str, end: datetime) -> CheckResult:
    return CheckResult("fail", message, fix=f"Stay in regular mode until {format_timestamp(end)}.")
