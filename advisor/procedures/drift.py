"""Detects drift: compares a record's checks and fleet plan with the current stack."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from advisor.analysis.engine.check_result import CheckResult, Status
from advisor.analysis.engine.checks import CHECKS, run_check
from advisor.analysis.engine.context import Context
from advisor.analysis.fleet import count_workers
from advisor.analysis.identity import compare_stacks
from advisor.analysis.mode import detect_mode
from advisor.analysis.worksheet.measure import measure_answers
from advisor.analysis.worksheet.rules import STAY_REGULAR
from advisor.common.errors import InputError
from advisor.common.formatting import format_count
from advisor.models.identity import StackIdentity
from advisor.models.plan import Plan
from advisor.models.unavailable import Unavailable, get_or_none
from advisor.procedures.attempts import CUTOVER, ROLLBACK, is_attempt_step
from advisor.procedures.outcome import derive_outcome, is_rolling_back, is_stale
from advisor.procedures.record import Decision, Evidence, Record
from advisor.procedures.worksheet import build_worksheet

type DriftTrend = Literal["worse", "unseen", "better", "changed", "same"]

_SEVERITY: dict[Status, int] = {"pass": 0, "warn": 1, "unknown": 1, "fail": 2}
_MODE_BY_OUTCOME = {"switched": "queue", "rolled-back": "regular"}
_VERDICT_FACTS = ("history", "workflows")
_MIGRATION = "sqlite-to-postgres"
_MODE_INDEPENDENT_CHECKS = ("on-postgres", "key-pinned")
"""Neither the switch nor the rollback may change these."""


@dataclass(frozen=True, slots=True)
class Recheck:
    name: str
    title: str
    recorded: CheckResult
    current: CheckResult

    @property
    def trend(self) -> DriftTrend:
        recorded, current = self.recorded, self.current
        # A check that was waived or unknown when recorded has no passing state to drift from.
        if recorded.status in ("fail", "unknown") and current.status in ("fail", "unknown"):
            if current.status != recorded.status:
                return "changed"
        elif current.status == "unknown":
            return "unseen"
        if _SEVERITY[current.status] != _SEVERITY[recorded.status]:
            return "worse" if _SEVERITY[current.status] > _SEVERITY[recorded.status] else "better"
        return "same" if current.summary == recorded.summary else "changed"


@dataclass(frozen=True, slots=True)
class Drift:
    stack: str
    rechecks: tuple[Recheck, ...]
    """The worst first."""

    def list_rechecks(self, trend: DriftTrend) -> list[Recheck]:
        return [recheck for recheck in self.rechecks if recheck.trend == trend]

    @property
    def result(self) -> CheckResult:
        checks = format_count(len(self.rechecks), "check")
        if worse := len(self.list_rechecks("worse")):
            return CheckResult("fail", f"{worse} of {checks} on {self.stack} drifted")
        if unavailable := len(self.list_rechecks("unseen")):
            summary = f"{unavailable} of {checks} on {self.stack} could not be repeated"
            return CheckResult("unknown", summary)
        if not self.rechecks:
            return CheckResult("unknown", f"the record holds no check of {self.stack} to repeat")
        return CheckResult("pass", f"none in {checks} on {self.stack}")


def detect_drift(
    record: Record, context: Context, staging: bool = False, identity: StackIdentity | None = None
) -> Drift:
    """`identity` is that of the stack in `context`."""
    stack = _resolve_stack(record, context.snapshot.stack)
    ordered = sorted(iter_baseline(record), key=lambda item: item[1].at)
    baseline = {name: evidence for name, evidence in ordered if evidence.stack == stack}
    rechecks = [] if staging else list(_recheck_identity(record.identity, identity))
    removed = CheckResult("unknown", "this n8n-advisor has no such check")
    for name, evidence in baseline.items():
        if (check := CHECKS.rules.get(name)) is None or check.persistent:
            current = run_check(name, context) if check else removed
            rechecks.append(Recheck(name, evidence.title, evidence.to_result(), current))
    if not staging:
        if mode := _recheck_mode(record, context, baseline):
            rechecks = [recheck for recheck in rechecks if recheck.name != mode.name] + [mode]
        rechecks += _recheck_verdict(record, context)
        # Connected workers show that the plan was deployed, not only accepted.
        workers = baseline.get("workers-connected")
        if record.plan and workers and workers.status == "pass":
            rechecks += _recheck_fleet(record.plan, context)
    known = (row for row in rechecks if {row.recorded.status, row.current.status} != {"unknown"})
    order = get_args(DriftTrend.__value__)
    return Drift(stack, tuple(sorted(known, key=lambda recheck: order.index(recheck.trend))))


def list_drift_facts(record: Record) -> list[str]:
    """The lazy facts that `detect_drift` reads."""
    checks = (CHECKS.rules.get(name) for name, _ in iter_baseline(record))
    facts = CHECKS.list_required_facts(check.id for check in checks if check and check.persistent)
    return sorted({*facts, *(_VERDICT_FACTS if _get_open_verdict(record) else ())})


def _recheck_identity(old: StackIdentity | None, new: StackIdentity | None) -> Iterator[Recheck]:
    """Checks that pass on another stack are no evidence for the record's stack."""
    if old and new and not (comparison := compare_stacks(old, new)).is_same:
        status: Status = "fail" if comparison.verdict == "other" else "unknown"
        summary, recorded = comparison.describe("the record"), CheckResult("pass", str(old))
        current = CheckResult(status, summary, fix="Give the record's target.")
        yield Recheck("same-stack", "It is the record's stack", recorded, current)


def _recheck_mode(
    record: Record, context: Context, baseline: Mapping[str, Evidence]
) -> Recheck | None:
    """The mode that the outcome implies, if no check in `baseline` has passed for it."""
    outcome, answer = derive_outcome(record), record.answers.get("mode")
    if outcome == "in-progress":
        return None
    expected = _MODE_BY_OUTCOME.get(outcome) or (answer.value if answer else None)
    check = CHECKS.rules.get(f"{expected}-mode")
    if check is None or (check.id in baseline and baseline[check.id].status == "pass"):
        return None
    mode = detect_mode(context)
    if mode.running == "unknown":
        return None
    recorded = CheckResult("pass", f"{expected} mode")
    if mode.running == expected:
        return Recheck(check.id, check.summary, recorded, recorded)
    fix = f"The record's outcome is {outcome}. If this change is meant, it takes a new record."
    current = CheckResult("fail", f"{mode.running} mode: {mode.evidence}", fix=fix)
    return Recheck(check.id, check.summary, recorded, current)


def _resolve_stack(record: Record, requested: str) -> str:
    """A stack that is specified by URLs is named production, whatever its name in the record."""
    stacks = sorted({evidence.stack for _, evidence in iter_baseline(record)})
    if requested in stacks or not stacks:
        return requested
    if len(stacks) == 1 and "production" in (requested, *stacks):
        return stacks[0]
    fix = f"name one of its stacks with --stack: {', '.join(stacks)}"
    raise InputError(f"the record has no evidence from {requested}; {fix}")


def _get_open_verdict(record: Record) -> Decision | None:
    """A verdict that was acted on is not evaluated again."""
    verdict, is_acted_on = record.verdict, any(map(record.has_started, (CUTOVER, _MIGRATION)))
    return None if verdict is None or verdict.requires or is_acted_on else verdict


def _recheck_verdict(record: Record, context: Context) -> Iterator[Recheck]:
    """Evaluates the current measurements with the record's user values."""
    if (verdict := _get_open_verdict(record)) is None:
        return
    if isinstance(context.history, Unavailable):
        current = CheckResult("unknown", str(context.history))
    else:
        measured = measure_answers(context)
        decision = build_worksheet(record, context, measured, ignore_lock=True).decision
        status: Status = "pass" if decision.id in (verdict.id, STAY_REGULAR.id) else "fail"
        current = CheckResult(status, decision.text, tuple(decision.reasons))
        if decision.open_questions:
            current = CheckResult("warn", f"it is open again: {decision.open_questions[0]}")
    yield Recheck("verdict", "The verdict holds", CheckResult("pass", verdict.text), current)


def _recheck_fleet(plan: Plan, context: Context) -> Iterator[Recheck]:
    yield _compare_with_plan("Workers", plan.workers, count_workers(context.snapshot))
    deployment = get_or_none(context.deployment)
    workers = deployment.workers if deployment else ()
    for title, field in (("Concurrency", "concurrency"), ("Pool size", "pool_size")):
        planned = getattr(plan, field)
        if values := {getattr(worker, field) for worker in workers} - {None}:
            yield _compare_with_plan(title, planned, min(values - {planned}, default=planned))


def _compare_with_plan(title: str, planned: int, actual: int | Unavailable) -> Recheck:
    if isinstance(actual, Unavailable):
        current = CheckResult("unknown", str(actual))
    else:
        current = CheckResult("pass" if actual == planned else "fail", str(actual))
    name = f"plan-{title.lower().replace(' ', '-')}"
    return Recheck(name, f"{title} as planned", CheckResult("pass", str(planned)), current)


def iter_baseline(record: Record) -> Iterator[tuple[str, Evidence]]:
    """The evidence that must remain valid. Not drills, runbook observations or old attempts."""
    outcome = derive_outcome(record)
    is_reverted = outcome == "rolled-back" or is_rolling_back(record)
    rollback_times = [attempt.ended_at for attempt in record.attempts]
    if rollback := record.procedures.get(ROLLBACK):
        rollback_times += [step.at for step in rollback.steps.values() if step.at]
    reverted_at = max(rollback_times, default=None)
    excluded = {*record.measurements, *(["regular-mode"] if outcome == "switched" else [])}
    for procedure_id, run in record.procedures.items():
        for step_id, step in run.steps.items():
            if step.state != "done":
                continue
            if procedure_id == ROLLBACK:
                is_superseded = not is_reverted
            elif is_attempt_step(procedure_id, step_id):
                is_superseded = is_reverted or is_stale(record, step)
            elif is_reverted:
                is_superseded = bool(step.at and reverted_at and step.at <= reverted_at)
            else:
                is_superseded = procedure_id == _MIGRATION and outcome == "switched"
            results = step.observed | step.evidence if run.kind == "checklist" else step.evidence
            for name, evidence in results.items():
                is_valid = not is_superseded or name in _MODE_INDEPENDENT_CHECKS
                if is_valid and name not in excluded:
                    yield name, evidence
