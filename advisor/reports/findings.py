"""The report of `check`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from advisor.analysis.engine.finding import Finding, Severity
from advisor.analysis.lint_result import LintResult
from advisor.common.formatting import format_count
from advisor.reports.builders import add_heading, select_fields
from advisor.reports.document import Block, Heading, Item, Mark, Report, Text

if TYPE_CHECKING:
    from advisor.models.deployment import Deployment

MARKS: Mapping[Severity, Mark] = {"error": "fail", "warning": "warn", "note": "note"}
_MAX_NAMES = 4
_GROUP_KEY = attrgetter("rule", "severity", "file", "line", "message", "fix", "waived")


def build_check_report(result: LintResult) -> Report:
    return Report("Check", list(_build_blocks(result)), status=result.status)


def serialize_lint_result(result: LintResult) -> Mapping[str, object]:
    """Separate from `build_check_report`: with thousands of findings, each takes time."""
    findings, deployments = _sort_findings(result), result.deployments
    return {
        "findings": [serialize_finding(item) for item in findings if not item.waived],
        "waived": [serialize_finding(item) for item in result.findings if item.waived],
        "unknown": [
            {"rule": entry.rule, "file": entry.file, "subject": entry.subject, "why": entry.reason}
            for entry in result.inconclusive
        ],
        "unread": result.unread,
        "refused": result.refused,
        "checked": len(result.files) or len(deployments) + result.workflows,
        "deployments": [select_fields(item, "kind", "name", "files") for item in deployments],
        "workflows": result.workflows,
    }


def _sort_findings(result: LintResult) -> list[Finding]:
    return [item for severity in MARKS for item in result.findings if item.severity == severity]


def serialize_finding(finding: Finding) -> dict[str, object]:
    """A `Finding` is a tuple, which JSON would encode as an array."""
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "file": finding.file,
        "line": finding.line,
        "subject": finding.subject,
        "message": finding.message,
        "fix": finding.fix,
        "waived": finding.waived,
    }


def build_finding_items(findings: Iterable[Finding]) -> Iterator[Item]:
    """Findings that differ only in `subject` share one item."""
    groups: defaultdict[tuple[Any, ...], list[str]] = defaultdict(list)
    for finding in findings:
        groups[_GROUP_KEY(finding)].append(finding.subject)
    for (rule, severity, file, line, message, fix, waived), names in groups.items():
        subjects = _join_names(names) if len(names) > 1 else names[0]
        text = f"{subjects}: {message}" if subjects else message
        action = f"Waived: {waived}" if waived else f"Fix: {fix}"
        location = f"{file}:{line}  {rule}" if line else f"{file}  {rule}"
        details = (action.replace("\n", "\n     "), location)
        mark = "note" if waived else MARKS[severity]
        yield Item(text, mark, details, "waived" if waived else severity)


def format_severity_counts(counts: Counter[str]) -> list[str]:
    return [format_count(counts[severity], severity) for severity in MARKS if counts[severity]]


def _build_blocks(result: LintResult) -> Iterator[Block]:
    findings = _sort_findings(result)
    items = list(build_finding_items(finding for finding in findings if not finding.waived))
    yield _build_summary(result, items)
    yield from (Item(line, "fail", label="refused") for line in result.refused)
    yield from (Item(line, "unknown") for line in result.unread)
    yield from add_heading("Findings", items)
    if result.inconclusive:
        yield Heading("What the files cannot tell")
        rules: dict[str, dict[str, None]] = {}
        for entry in result.inconclusive:
            rules.setdefault(entry.reason, {})[entry.rule] = None
        for reason, rule_ids in rules.items():
            yield Item(reason, "unknown", [f"Left open: {', '.join(rule_ids)}"])
    yield from add_heading("Waived", build_finding_items(item for item in findings if item.waived))
    deployments = map(_describe_deployment, result.deployments)
    yield from add_heading("Read", [*deployments, *map(Item, result.remarks)])
    if any(item.mark != "note" for item in items) and result.deployments:
        yield Text("To waive one, add a comment: # n8n-advisor: ignore RULE REASON", "dim")


def _build_summary(result: LintResult, items: Sequence[Item]) -> Item:
    amounts = ((len(result.deployments), "deployment"), (result.workflows, "workflow"))
    scope = " and ".join(format_count(number, noun) for number, noun in amounts if number)
    counts = Counter(item.label for item in items)
    counts_text = ", ".join(format_severity_counts(counts))
    if not scope:
        text = "Nothing could be checked."
    elif result.status == "fail":
        text = f"{counts_text} in {scope}."
    else:
        caveat = ", but not everything could be checked" * (result.status == "unknown")
        text = f"No error or warning in {scope}{f' ({counts_text})' * bool(counts_text)}{caveat}."
    if result.status == "fail":
        worst: Severity = "error" if counts["error"] else "warning"
        return Item(text, MARKS[worst], label=worst, strong=True)
    return Item(text, result.status, strong=True)


def _describe_deployment(deployment: Deployment) -> Item:
    source = "running containers" if deployment.is_live else _join_names(deployment.files)
    parts = [
        f"{process.name} ({process.role}"
        f"{f' × {process.replicas}' * (process.replicas not in (1, None))}"
        f"{f', {process.version}' * bool(process.version)})"
        for process in deployment.processes
    ]
    text = f"{source} ({deployment.name})" if deployment.name else source
    return Item(text, details=[_join_names(parts)])


def _join_names(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES + 1 else ""
    return ", ".join(names[:_MAX_NAMES] if more else names) + more
