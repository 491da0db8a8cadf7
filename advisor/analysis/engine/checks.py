"""The family of named checks, which procedures refer to by id."""

from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.inconclusive import InconclusiveError
from advisor.analysis.engine.registry import RuleFamily

CHECKS = RuleFamily[[Context], CheckResult]("checks")

check = CHECKS.register
"""`@check(id, title, requires=(), persistent=True)`"""


def run_check(check_id: str, context: Context) -> CheckResult:
    try:
        return CHECKS.rules[check_id].evaluate(context)
    except InconclusiveError as error:
        return CheckResult("unknown", str(error))
