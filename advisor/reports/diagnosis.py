"""The report of `diagnose`: the causes found, then those ruled out or not checked."""

from collections.abc import Iterator, Mapping

from advisor.analysis.diagnosis.result import Diagnosis
from advisor.analysis.engine.check_result import Status
from advisor.analysis.engine.finding import Finding
from advisor.common.formatting import format_duration
from advisor.reports import builders
from advisor.reports.builders import add_heading, build_command_block
from advisor.reports.document import Block, Heading, Item, Report, Table, Text
from advisor.reports.mode import describe_mode

_STATUS: Mapping[str, Status] = {"healthy": "pass", "unknown": "unknown"}


def build_diagnosis_report(diagnosis: Diagnosis, *, reasons: bool = False) -> Report:
    """With `reasons`, each cause that was ruled out is listed with its reason."""
    blocks = list(_build_summary(diagnosis))
    # With neither, no source was available, and the summary has the reason.
    if diagnosis.ruled_out or diagnosis.causes:
        blocks += _build_other_causes(diagnosis, reasons)
    status = _STATUS.get(diagnosis.verdict, "fail")
    return Report("Diagnosis", blocks, _serialize_diagnosis(diagnosis), status)


def _build_summary(diagnosis: Diagnosis) -> Iterator[Block]:
    if not diagnosis.causes:
        verdict = diagnosis.verdict
        yield Item(diagnosis.summary, _STATUS[verdict], label=verdict, strong=True)
    for index, cause in enumerate(diagnosis.causes):
        if index == 1:
            yield Heading("Also found")
        label = "likely" if cause.alternative else "cause"
        yield Item(f"{cause.message} ({cause.rule})", "fail", cause.evidence, label, strong=True)
        if cause.alternative:
            yield Item(str(cause.alternative), "unknown", label="unsure")
        yield Item(cause.fix, "note", label="fix")
        yield Item(cause.avoid, "warn", label="avoid")
        yield from (build_command_block(step.command, step.label) for step in cause.steps)
    if diagnosis.main_mode.is_restart_pending:
        yield Item(f"Main is {diagnosis.main_mode.summary}", "warn")
    yield from (Item(source, "unknown") for source in diagnosis.unknowns)
    yield from (Item(note, "note") for note in diagnosis.notes)


def _build_other_causes(diagnosis: Diagnosis, reasons: bool) -> Iterator[Block]:
    if causes := diagnosis.ruled_out:
        yield Heading("Ruled out")
        yield Table(("", ""), list(causes.items())) if reasons else Text(", ".join(causes), "dim")
    by_reason: dict[str, list[str]] = {}
    for name, reason in diagnosis.unchecked.items():
        by_reason.setdefault(reason, []).append(name)
    items = (Item(", ".join(names), details=[reason]) for reason, names in by_reason.items())
    yield from add_heading("Not checked", items)
    mode = " ".join(f"{line}." for line in describe_mode(diagnosis.main_mode))
    yield Text(f"{mode} Watched for {format_duration(diagnosis.span_s)}.", "dim")


def _serialize_cause(cause: Finding) -> dict[str, object]:
    commands = [step.command for step in cause.steps if isinstance(step.command, str)]
    alternative = cause.alternative
    return {
        "id": cause.rule,
        "summary": cause.message,
        "evidence": cause.evidence,
        "fix": "\n".join([cause.fix, *commands]),
        "steps": [builders.serialize_command(step.command, step.label) for step in cause.steps],
        "avoid": cause.avoid,
        "doubt": alternative and {"other": alternative.cause, "look": alternative.test},
    }


def _serialize_diagnosis(diagnosis: Diagnosis) -> dict[str, object]:
    return {
        **builders.select_fields(diagnosis, "verdict", "summary", "mode"),
        "running_mode": diagnosis.main_mode.running,
        "configured_mode": diagnosis.main_mode.configured,
        "restart_pending": diagnosis.main_mode.is_restart_pending,
        "causes": [_serialize_cause(cause) for cause in diagnosis.causes],
        "ruled_out": list(diagnosis.ruled_out),
        "unchecked": [{"id": name, "why": reason} for name, reason in diagnosis.unchecked.items()],
        "blind_spots": diagnosis.unknowns,
        "notes": diagnosis.notes,
        "watched_s": round(diagnosis.span_s, 1),
    }
