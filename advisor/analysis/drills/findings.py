"""Merges a drill's problems into one check result."""

from collections.abc import Sequence

from advisor.analysis.engine.check_result import CheckResult, get_worst_status


def merge_results(
    pass_summary: str, problems: Sequence[CheckResult], evidence: Sequence[str]
) -> CheckResult:
    """The first problem with the worst status gives the summary; the others become evidence."""
    if not problems:
        return CheckResult("pass", pass_summary, tuple(evidence))
    status = get_worst_status(problem.status for problem in problems)
    first = next(problem for problem in problems if problem.status == status)
    others = [problem.summary for problem in problems if problem is not first]
    return CheckResult(status, first.summary, (*others, *evidence), first.fix, first.commands)


def format_names(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
