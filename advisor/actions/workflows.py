"""Reads workflows from files or from a stack, and checks them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from advisor.analysis.engine.finding import Finding
from advisor.analysis.workflows.coverage import list_coverage_notes
from advisor.analysis.workflows.runner import run_workflow_rules
from advisor.common.errors import InputError
from advisor.models.unavailable import Unavailable
from advisor.models.workflow import WorkflowSet
from advisor.sources.deployment.paths import scan_paths
from advisor.sources.workflows.files import read_files

if TYPE_CHECKING:
    from advisor.actions.stack import Stack


class WorkflowLintResult(msgspec.Struct, frozen=True):
    findings: list[Finding]
    """By descending severity."""
    workflow_count: int
    files: list[str] = []
    """The files that held a workflow."""
    invalid_files: dict[str, str] = {}
    """Maps each error message to its file."""
    other_files: list[str] = []
    """JSON files that hold no workflow."""
    coverage_notes: list[str] = []


def check_workflow_files(files: Sequence[str], stdin: bytes | None = None) -> WorkflowLintResult:
    """Checks `files` together, since a workflow may call one in another file."""
    parsed = read_files(files, stdin)
    results = run_workflow_rules(parsed.to_workflow_set())
    nodes = [(parsed.workflows[finding.workflow_index], finding.subject) for finding in results]
    lines = parsed.locate_lines(nodes)
    findings = [
        _add_location(finding, lines[id(workflow)][node])
        for finding, (workflow, node) in zip(results, nodes, strict=True)
    ]
    return WorkflowLintResult(
        findings, len(parsed.workflows), parsed.files, parsed.invalid_files, parsed.foreign
    )


def open_workflow_files(paths: Sequence[Path]) -> WorkflowSet:
    """Reads each file in `paths`, and the JSON files under each directory."""
    inputs = scan_paths(map(os.fspath, paths))
    explicit = [file for file in inputs.others if file in inputs.explicit]
    parsed = read_files([*inputs.json, *explicit])
    parsed.invalid = [*inputs.missing.values(), *parsed.invalid]
    if not parsed.workflows:
        raise InputError(parsed.invalid[0] if parsed.invalid else f"{paths[0]}: no workflow found")
    return parsed.to_workflow_set()


def check_workflows(workflows: WorkflowSet) -> WorkflowLintResult:
    findings = [_add_location(finding, None) for finding in run_workflow_rules(workflows)]
    notes = list_coverage_notes(workflows)
    return WorkflowLintResult(findings, len(workflows.workflows), coverage_notes=notes)


def load_workflows(stack: Stack) -> WorkflowSet | Unavailable:
    """The workflows that can run in production, with counts from the newest executions."""
    workflows: WorkflowSet | Unavailable = stack.load_fact("workflows")
    return workflows


def _add_location(finding: Finding, line: int | None) -> Finding:
    """Adds `line` and the workflow's name, since `check` lists several files together."""
    message = f'In "{finding.workflow_name}", {finding.message}'
    location = finding.subject, finding.file, line
    return Finding(message, finding.fix, finding.severity, finding.rule, *location, finding.waived)
