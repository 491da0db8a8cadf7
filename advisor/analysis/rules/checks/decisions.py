"""Checks on the decisions that a record stores: the owner, the isolation plan and retention."""

from dataclasses import replace

from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.checks import check
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.inconclusive import require_value
from advisor.analysis.isolation.plan import get_isolation_plan
from advisor.analysis.isolation.validation import validate_plan
from advisor.analysis.retention import assessment
from advisor.analysis.retention.pruning_status import check_pruning
from advisor.analysis.worksheet.question import NOBODY
from advisor.analysis.worksheet.questions import QUESTIONS
from advisor.common.errors import InputError
from advisor.models.unavailable import get_or_none

_OWNER_FIX = 'Name a person or a rota under "Who is paged" in the worksheet.'


@check("has-owner", "Someone is paged when the queue grows")
def check_has_owner(context: Context) -> CheckResult:
    question = QUESTIONS["owner"]
    try:
        owner = question.parse(str(context.answers.get("owner", "")))
    except InputError:
        return CheckResult("unknown", "the worksheet names no owner yet", fix=_OWNER_FIX)
    if owner == NOBODY:
        return CheckResult("fail", question.format_claim(owner), fix=_OWNER_FIX)
    return CheckResult("pass", question.format_claim(owner))


@check("isolation-plan-fits", "The isolation plan fits the fleet", requires=("history",))
def check_isolation_plan(context: Context) -> CheckResult:
    plan = require_value(get_isolation_plan(context.sections))
    if (history := get_or_none(context.history)) is None:
        return validate_plan(plan, context.plan)
    from advisor.analysis.isolation.usage import list_unclassified

    return validate_plan(plan, context.plan, list_unclassified(plan, history))


@check("retention-fits", "The pruning limits suit the volume", requires=("storage",))
def check_retention_fits(context: Context) -> CheckResult:
    require_value(context.storage)
    inputs = assessment.get_retention_inputs(context.sections)
    result = assessment.evaluate_retention(assessment.assess_retention(context, inputs))
    return replace(result, fix=result.fix or "the Retention screen gives the settings")


check("pruning-on", "Old executions are pruned", requires=("storage",))(check_pruning)
