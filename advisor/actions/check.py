"""Checks the deployments and workflows under some paths, in a running stack, or both."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from advisor.analysis.lint_result import LintResult
from advisor.common.errors import EncodingError, InputError
from advisor.models.unavailable import Unavailable
from advisor.sources.deployment.paths import STDIN, may_concern_n8n, scan_paths

if TYPE_CHECKING:
    from advisor.actions.target_options import TargetOptions
    from advisor.actions.workflows import WorkflowLintResult
    from advisor.analysis.engine.rule import Rule


def run_lint(
    input_paths: Sequence[str], stdin: bytes | None, target: TargetOptions | None
) -> LintResult:
    """Imports the workflow and the deployment readers only if an input needs them."""
    result, paths = LintResult(), scan_paths(input_paths)
    result.refused += paths.missing.values()
    handled_files = set(paths.missing)
    json_input = stdin if stdin and stdin.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in b"{[" else None
    if paths.json or json_input:
        from advisor.actions.workflows import check_workflow_files

        workflow_result = check_workflow_files(paths.json, json_input)
        _add_workflows(result, workflow_result)
        for message, file in workflow_result.invalid_files.items():
            # A tsconfig.json with comments, found in a directory, is not an invalid workflow.
            if file == STDIN or file in paths.explicit or may_concern_n8n(file):
                result.refused.append(message)
                handled_files.add(file)
        paths.add_json_deployments(file for file in workflow_result.other_files if file != STDIN)
        stdin = None if json_input and STDIN not in workflow_result.other_files else stdin
    deployments, hint = [], ""
    if paths.others or stdin is not None:
        from advisor.sources.deployment.assemble import Assembler
        from advisor.sources.discovery.files import discover_deployments

        discovery, assembler = discover_deployments(paths, stdin), Assembler()
        for source in discovery.sources:
            try:
                deployments.append(assembler.build_deployment(source))
            except EncodingError as error:  # Of a mounted file, such as a proxy's configuration.
                result.refused.append(str(error))
        result.refused += discovery.errors
        handled_files |= discovery.failed_files
        deployment_files = (file for deployment in deployments for file in deployment.files)
        result.files += dict.fromkeys(deployment_files)
        handled_files.update(*(source.read_files for source in discovery.sources))
        hint = f"; {discovery.hints[0]}" if discovery.hints else ""
    handled_files.update(result.files)
    # Each path must cover a handled file, even if another path does.
    if len(input_paths) > 1 or not handled_files:
        covered = {path for file in map(Path, handled_files) for path in (file, *file.parents)}
        empty = [path for path in input_paths if Path(path) not in covered]
        result.refused += [f"{path}: no n8n deployment or workflow in it{hint}" for path in empty]
    if stdin is not None and STDIN not in handled_files:
        result.refused.append("standard input: no n8n in it")
    result.add_deployments(deployments)
    if target is not None:
        _lint_stack(result, target)
    has_content = result.files or result.deployments or result.workflows or result.unread
    if not has_content and len(result.refused) < 2:
        raise InputError(next(iter(result.refused), "nothing to check in this target"))
    return result


def get_lint_rules() -> Mapping[str, Rule[..., object]]:
    from advisor.analysis.deployment.runner import get_deployment_rules
    from advisor.analysis.workflows.rule_context import WORKFLOW_RULES

    return {**get_deployment_rules(), **WORKFLOW_RULES.rules}


def _add_workflows(result: LintResult, workflow_result: WorkflowLintResult) -> None:
    result.findings += workflow_result.findings
    result.files += workflow_result.files
    result.workflows += workflow_result.workflow_count
    result.remarks += workflow_result.coverage_notes


def _lint_stack(result: LintResult, target: TargetOptions) -> None:
    from advisor.actions.stack import open_stack
    from advisor.actions.workflows import check_workflows

    with open_stack(target) as stack:
        workflows = stack.load_fact("workflows")
    if not isinstance(stack.deployment, Unavailable):
        result.add_deployments([stack.deployment])
    messages = result.remarks if result.deployments or result.files else result.unread
    if isinstance(workflows, Unavailable):
        # A deployment can name a database that is not meant to be reachable from this host.
        is_explicit = target.postgres or target.sqlite or target.stack
        if is_explicit and workflows.unseen != "not configured":
            messages = result.unread
        messages.append(f"The workflows were not read ({workflows}).")
        return
    _add_workflows(result, check_workflows(workflows))
    if not workflows.workflows:
        messages.append("The database holds no published workflow.")
