"""The combined result of the deployment and workflow rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from advisor.analysis.engine.finding import Finding
from advisor.analysis.engine.inconclusive import InconclusiveError

if TYPE_CHECKING:
    from advisor.analysis.engine.check_result import Status
    from advisor.models.deployment import Deployment


@dataclass
class LintResult:
    findings: list[Finding] = field(default_factory=list)
    inconclusive: list[InconclusiveError] = field(default_factory=list)
    deployments: list[Deployment] = field(default_factory=list)
    workflows: int = 0
    files: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """Input that could not be checked, a line each."""
    unread: list[str] = field(default_factory=list)
    """Requested facts that a server did not return."""
    remarks: list[str] = field(default_factory=list)
    has_inconclusive_error: bool = False
    """Whether a rule of severity `error` was inconclusive."""

    def add_deployments(self, deployments: Sequence[Deployment]) -> None:
        if deployments:
            from advisor.analysis.deployment import runner

            rules, result = runner.get_deployment_rules(), runner.run_deployment_rules(*deployments)
            self.deployments += deployments
            self.findings = [*result.findings, *self.findings]
            self.inconclusive += result.inconclusive
            severities = {rules[error.rule].severity for error in result.inconclusive}
            self.has_inconclusive_error |= "error" in severities

    @property
    def status(self) -> Status:
        if any(finding.severity != "note" and not finding.waived for finding in self.findings):
            return "fail"
        return "unknown" if self.has_inconclusive_error or self.unread or self.refused else "pass"
