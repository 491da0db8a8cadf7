"""The report of `checklist export`: each step with its conditions and its commands."""

import shlex
from collections.abc import Iterator
from itertools import chain

from advisor.analysis.engine.checks import CHECKS
from advisor.analysis.engine.missing_value import MissingValue
from advisor.common.formatting import format_count
from advisor.procedures.export import ExportedStep, ProcedureExport
from advisor.reports.builders import build_command_block, select_fields, serialize_command
from advisor.reports.document import Block, Heading, Item, Report, Text
from advisor.reports.step import describe_route, reflow_text


def build_export_report(export: ProcedureExport) -> Report:
    blocks = list(chain(_build_summary(export), *map(_build_step, export.steps)))
    data = {
        "procedure": export.procedure.id,
        "title": export.procedure.title,
        "pending_files": export.pending_files,
        "steps": [_serialize_step(exported) for exported in export.steps],
    }
    return Report(export.procedure.title, blocks, data)


def _build_summary(export: ProcedureExport) -> Iterator[Block]:
    target = f" for {shlex.join(export.target)}" if export.target else ""
    yield Text(f"{export.procedure.title}{target}", "strong")
    yield Text(reflow_text(export.procedure.summary))
    commands = [command for exported in export.steps for _, command in exported.commands]
    if reasons := [command.reason for command in commands if isinstance(command, MissingValue)]:
        summary = f"{len(reasons)} of {format_count(len(commands), 'command')} cannot be filled in"
        yield Item(summary, "warn", [f"Needs {reason}." for reason in dict.fromkeys(reasons)])
    if export.pending_files:
        yield Item("Commands name files that `write` creates first", "note", export.pending_files)


def _build_step(exported: ExportedStep) -> Iterator[Block]:
    step = exported.step
    stack = " (on staging)" if step.stack == "staging" else ""
    yield Heading(f"{exported.number} {step.title}{stack}")
    yield Text(reflow_text(step.rationale))
    yield from (build_command_block(command, label) for label, command in exported.commands)
    yield from (Item(f"Check: {CHECKS.rules[name].summary}") for name in step.conditions)
    yield from (Item(f"Confirm: {claim}") for claim in step.confirm)
    yield from describe_route(exported.procedure, step)


def _serialize_step(exported: ExportedStep) -> dict[str, object]:
    step = exported.step
    return {
        **select_fields(step, "id", "title"),
        "number": exported.number,
        "procedure": exported.procedure.id,
        "stack": step.stack,
        "why": reflow_text(step.rationale),
        "checks": step.conditions,
        "confirm": step.confirm,
        "branch": step.branch and step.branch.model_dump(include={"question", "yes", "no"}),
        "next": step.next,
        "commands": [serialize_command(command, label) for label, command in exported.commands],
    }
