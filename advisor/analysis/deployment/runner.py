"""Runs every rule on deployments, and applies their waivers."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain
from typing import Any

from advisor.analysis.deployment.rule_context import DEPLOYMENT_RULES, RuleContext
from advisor.analysis.engine.finding import SEVERITY_ORDER, Finding
from advisor.analysis.engine.inconclusive import InconclusiveError
from advisor.analysis.engine.rule import Rule
from advisor.analysis.install import list_installs
from advisor.models.deployment import Deployment


@dataclass(frozen=True, slots=True)
class DeploymentResult:
    findings: tuple[Finding, ...]
    """In `SEVERITY_ORDER`, waived findings included."""
    inconclusive: tuple[InconclusiveError, ...]


def get_deployment_rules() -> Mapping[str, Rule[..., Any]]:
    return {**DEPLOYMENT_RULES.rules, _BAD_WAIVER.id: _BAD_WAIVER}


def run_deployment_rules(*deployments: Deployment) -> DeploymentResult:
    """Evaluated together: two `deployments` can describe one install, or share a queue."""
    findings = list(chain.from_iterable(map(_BAD_WAIVER.evaluate, deployments)))
    inconclusive: list[InconclusiveError] = []
    for install in list_installs(deployments):
        waivers = [waiver for waiver in install.deployment.waivers if waiver.reason]
        for rule in DEPLOYMENT_RULES.rules.values():
            context = RuleContext(rule, install)
            try:
                rule.evaluate(context)
            except InconclusiveError as error:
                context.inconclusive.append(InconclusiveError(error.reason, rule=rule.id))
            # By service name. A waiver under None covers the whole deployment.
            reasons = {item.service: item.reason for item in waivers if item.rule == rule.id}
            for finding in context.findings:
                reason = reasons.get(finding.subject) or reasons.get(None)
                findings.append(finding._replace(waived=reason) if reason else finding)
            errors = () if None in reasons else context.inconclusive
            inconclusive += [error for error in errors if error.subject not in reasons]
    findings.sort(key=lambda finding: SEVERITY_ORDER.index(finding.severity))
    return DeploymentResult(tuple(dict.fromkeys(findings)), tuple(dict.fromkeys(inconclusive)))


def _find_bad_waivers(deployment: Deployment) -> list[Finding]:
    rules, findings = get_deployment_rules(), []
    for waiver in deployment.waivers:
        if waiver.rule in rules and waiver.reason:
            continue
        problem = "gives no reason" if waiver.rule in rules else "names no rule"
        closest = next(iter(get_close_matches(waiver.rule, rules, 1)), "RULE")
        message = f"This waiver {problem}, so it waives nothing."
        fix = f"# n8n-advisor: ignore {closest} {waiver.reason or 'THE REASON'}"
        location = waiver.service or "", waiver.origin.file, waiver.origin.line
        findings.append(Finding(message, fix, _BAD_WAIVER.severity, _BAD_WAIVER.id, *location))
    return findings


# Not in the registry: it runs per deployment, not per install, and cannot be waived.
_BAD_WAIVER = Rule(
    "bad-waiver",
    DEPLOYMENT_RULES.name,
    "A waiver gives no reason or names no rule, and so waives nothing.",
    _find_bad_waivers,
    severity="note",
)
