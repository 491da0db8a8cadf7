"""Findings as SARIF 2.1.0, for code scanning in CI."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from advisor import __version__
from advisor.analysis.engine.finding import Finding
from advisor.analysis.engine.rule import Rule
from advisor.analysis.lint_result import LintResult


def build_sarif(result: LintResult, rules: Mapping[str, Rule[..., object]]) -> Mapping[str, object]:
    notices = [
        *(("error", line) for line in result.refused),
        *(("warning", line) for line in result.unread),
        *(("note", f"{entry.rule} is left open: {entry.reason}") for entry in result.inconclusive),
    ]
    descriptors = [
        {
            "id": rule.id,
            "shortDescription": {"text": rule.summary},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in rules.values()
    ]
    driver = {"name": "n8n-advisor", "version": __version__, "rules": descriptors}
    items = [{"level": level, "message": {"text": text}} for level, text in dict.fromkeys(notices)]
    invocation = {"executionSuccessful": not result.refused, "toolExecutionNotifications": items}
    results = [_serialize_finding(finding) for finding in result.findings]
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "invocations": [invocation], "results": results}],
    }


def _serialize_finding(finding: Finding) -> Mapping[str, object]:
    physical: dict[str, object] = {"artifactLocation": {"uri": _format_uri(finding.file)}}
    if finding.line:
        physical["region"] = {"startLine": finding.line}
    location = {"physicalLocation": physical, "logicalLocations": [{"name": finding.subject}]}
    waivers = [{"kind": "inSource", "justification": finding.waived}] if finding.waived else []
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": f"{finding.subject}: {finding.message}\nFix: {finding.fix}"},
        "locations": [location],
        "suppressions": waivers,
    }


def _format_uri(file: str) -> str:
    """Code scanning expects paths relative to the repository root, CI's working directory."""
    path = Path(file)
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="replace")
