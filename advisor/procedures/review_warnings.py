"""Warnings for a reviewer: each part of a record that lacks a recent, passing check."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, get_args

from advisor.analysis.isolation.plan import SECTION as ISOLATION
from advisor.analysis.worksheet.rules import ADD_PROCESSORS, SWITCH
from advisor.common.formatting import format_count, format_duration, format_timestamp
from advisor.procedures.labels import format_answer, format_step
from advisor.procedures.record import Evidence, Record, StepRecord, VoidedSignOff, Waiver

MAX_EVIDENCE_AGE = timedelta(hours=24)

type WarningKind = Literal[
    "reopened", "waived", "failing", "skipped", "unknown", "overruled", "old", "warning"
]
_BY_STATUS: Mapping[str, WarningKind] = {"fail": "failing", "unknown": "unknown", "warn": "warning"}
_ANSWER_ONLY_CHECK = "has-owner"
_SWITCH_VERDICTS = (SWITCH.id, ADD_PROCESSORS.id)


@dataclass(frozen=True, slots=True)
class ReviewWarning:
    kind: WarningKind
    subject: str
    details: tuple[str, ...]


def list_warnings(record: Record, now: datetime) -> list[ReviewWarning]:
    """The most severe kind first. Ages are relative to the seal, or to `now` without one."""
    until = record.seal.at if record.seal else now
    warnings = list(_check_answers(record, until))
    for voided in record.voided:
        subject = f"The signatures of {', '.join(voided.signers)} are void"
        warnings.append(ReviewWarning("reopened", subject, (_format_reason(voided),)))
    runs = [("", run) for run in record.procedures.values()]
    for number, attempt in enumerate(record.attempts, 1):
        runs += [(f"Attempt {number}: ", run) for run in attempt.procedures.values()]
    for prefix, run in runs:
        for step in run.list_steps():
            label = prefix + format_step(run, step)
            if step.state == "skipped":
                warnings.append(ReviewWarning("skipped", label, (f"{step.by}: {step.reason}",)))
            elif step.state == "done":
                evidence = get_all_evidence(step)
                warnings += _check_evidence(label, evidence, step.waivers, run.kind == "runbook")
                if not prefix:  # The age of an earlier attempt's evidence is irrelevant.
                    warnings += _check_age(label, [entry.at for entry in evidence.values()], until)
    uncited = _find_uncited_measurements(record)
    warnings += _check_evidence("Drills", uncited, {}, is_incident=False)
    warnings += _check_age("Drills", [entry.at for entry in uncited.values()], until)
    if ISOLATION in record.sections and not record.has_started(ISOLATION):
        detail = "Its checklist was not walked, so nothing shows that the plan is enforced."
        warnings.append(ReviewWarning("unknown", "The isolation plan", (detail,)))
    verdict = record.verdict
    if record.has_started("switch") and verdict and verdict.id not in _SWITCH_VERDICTS:
        detail = f"The switch was begun, though the worksheet last said: {verdict.text}"
        warnings.append(ReviewWarning("overruled", "The verdict", (detail,)))
    order = get_args(WarningKind.__value__)
    return sorted(warnings, key=lambda warning: order.index(warning.kind))


def get_all_evidence(step: StepRecord) -> dict[str, Evidence]:
    return step.observed | step.evidence


def is_measured(step: StepRecord) -> bool:
    """Whether `step` is done and backed by a check, not only by a user's confirmation."""
    probed = (entry for name, entry in step.evidence.items() if name != _ANSWER_ONLY_CHECK)
    return step.state == "done" and any(entry.status in ("pass", "warn") for entry in probed)


def _check_answers(record: Record, until: datetime) -> Iterator[ReviewWarning]:
    for name, answer in record.answers.items():
        if answer.is_overridden:
            override = f"{answer.by or 'someone'} typed {format_answer(name, answer.user_value)}"
            source = f" ({answer.source})" if answer.source else ""
            detail = f"{override}; measured {format_answer(name, answer.measured)}{source}"
            yield ReviewWarning("overruled", answer.question, (detail,))
    measured = (answer for answer in record.answers.values() if answer.user_value is None)
    times = [answer.measured_at for answer in measured if answer.measured_at]
    yield from _check_age("Worksheet", times, until)


def _check_evidence(
    label: str, evidence: Mapping[str, Evidence], waivers: Mapping[str, Waiver], is_incident: bool
) -> Iterator[ReviewWarning]:
    for name, waiver in waivers.items():
        subject = _format_evidence(evidence[name]) if name in evidence else name
        yield ReviewWarning("waived", label, (subject, _format_reason(waiver)))
    unwaived = [entry for name, entry in evidence.items() if name not in waivers]
    for status, kind in _BY_STATUS.items():
        # In an incident a failing check is the finding itself, which the report shows.
        if is_incident and status != "unknown":
            continue
        details = tuple(_format_evidence(entry) for entry in unwaived if entry.status == status)
        if details:
            yield ReviewWarning(kind, label, details)


def _format_reason(entry: Waiver | VoidedSignOff) -> str:
    return f"{entry.by}, {format_timestamp(entry.at)}: {entry.reason}"


def _format_evidence(evidence: Evidence) -> str:
    return f"{evidence.title}: {evidence.summary} ({evidence.stack})"


def _check_age(label: str, times: list[datetime], until: datetime) -> Iterator[ReviewWarning]:
    if old := [at for at in times if until - at > MAX_EVIDENCE_AGE]:
        age = format_duration((until - min(old)).total_seconds())
        subject = format_count(len(old), "measurement")
        detail = f"{subject} up to {age} old, from {format_timestamp(min(old))}"
        yield ReviewWarning("old", label, (detail,))


def _find_uncited_measurements(record: Record) -> dict[str, Evidence]:
    """Includes a drill that was repeated with another status after its step was closed."""
    cited = {
        (name, evidence.status)
        for run in record.procedures.values()
        for step in run.steps.values()
        if step.state == "done"
        for name, evidence in get_all_evidence(step).items()
    }
    entries = record.measurements.items()
    return {name: entry for name, entry in entries if (name, entry.status) not in cited}
