"""Runs a step's checks and renders its commands."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from advisor.analysis.engine.check_result import CheckResult, CountedResult
from advisor.analysis.engine.checks import CHECKS, run_check
from advisor.analysis.engine.context import Context
from advisor.common.errors import format_safe_error
from advisor.models.unavailable import get_or_none
from advisor.procedures.record import Evidence
from advisor.procedures.schema import ProcedureStep
from advisor.procedures.step_commands import LabeledCommands, build_commands


@dataclass(frozen=True, slots=True)
class StepEvaluation:
    step: ProcedureStep
    results: Mapping[str, CheckResult] = field(default_factory=dict)
    evidence: Mapping[str, Evidence] = field(default_factory=dict)
    """`results` in the form that the record stores."""
    labeled_commands: LabeledCommands = ()
    """Each command's label, and its text or the value that it lacks."""

    @property
    def commands(self) -> list[tuple[str, str]]:
        return [(label, text) for label, text in self.labeled_commands if isinstance(text, str)]

    @property
    def unknown(self) -> list[Evidence]:
        conditions = (self.evidence[name] for name in self.step.conditions)
        return [entry for entry in conditions if entry.status == "unknown"]


def evaluate_step(
    step: ProcedureStep, context: Context, measurements: Mapping[str, Evidence]
) -> StepEvaluation:
    """An entry of `measurements` keeps its own time and stack."""
    results, evidence, commands = {}, {}, build_commands(step.commands, context)
    if step.reads_files and (deployment := get_or_none(context.deployment)):
        context = replace(context, deployment=deployment.desired)
    for name in step.check_ids:
        target = (context.production or context) if name in step.production_checks else context
        try:
            result = run_check(name, target)
        except Exception as error:  # A run resumes at its step, so a crash would repeat at startup.
            result = CheckResult("unknown", format_safe_error(error))
        results[name] = result
        evidence[name] = measurements.get(name) or Evidence(
            title=CHECKS.rules[name].summary,
            status=result.status,
            summary=result.summary,
            details=list(result.evidence),
            counts=dict(result.counts) if isinstance(result, CountedResult) else {},
            stack=target.snapshot.stack,
            at=target.snapshot.taken_at.replace(microsecond=0),
        )
    return StepEvaluation(step, results, evidence, commands)
