"""Lists every command that the product offers for Compose, from its procedures and its source."""

import ast
from pathlib import Path
from typing import NamedTuple

import advisor
from advisor.procedures.library import load_procedures

PACKAGE_DIRECTORY = Path(advisor.__file__).parent
_REMEDIATION_MODULES = ("advisor.analysis.diagnosis", "advisor.analysis.engine.finding")
_COMMANDS_INDEX = 4  # Of `commands` among the fields of `CheckResult`.


class CallSite(NamedTuple):
    """The span of a call, as both `ast` and a running frame report it."""

    path: str
    line: int
    end_line: int
    column: int
    end_column: int


def list_step_commands():
    """(procedure id, step id, label) of each non-empty Compose form."""
    return [
        (procedure.id, step.id, command.label)
        for procedure in load_procedures().values()
        for step in procedure.steps
        for command in step.commands
        if command.get_template("compose")
    ]


def list_fix_sites(directory=PACKAGE_DIRECTORY):
    """The source text of each call that offers a command in a diagnosis or a check, by its site."""
    trees = {path: ast.parse(path.read_text()) for path in sorted(directory.rglob("*.py"))}
    diagnosis_paths = [path for path, tree in trees.items() if _imports_remediation(tree)]
    builders = {"RemediationCommand"}
    for path in diagnosis_paths:
        builders |= _list_remediation_builders(trees[path])
    sites = {}
    for path, tree in trees.items():
        for call in _walk_compose_calls(tree):
            builds_remediation = path in diagnosis_paths and _get_callee_name(call) in builders
            if builds_remediation or _sets_result_commands(call):
                span = (call.lineno, call.end_lineno, call.col_offset, call.end_col_offset)
                sites[CallSite(str(path.relative_to(directory)), *span)] = ast.unparse(call)
    return sites


def _imports_remediation(tree):
    modules = [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    return any(module.startswith(_REMEDIATION_MODULES) for module in modules)


def _list_remediation_builders(tree):
    """Each caller of a function that returns steps passes its own arguments, so each counts."""
    return {
        node.name
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and node.returns
        if any(getattr(part, "id", None) == "RemediationCommand" for part in ast.walk(node.returns))
    }


def _walk_compose_calls(node):
    children = ast.iter_child_nodes(node)
    if isinstance(node, ast.If) and _requires_kubernetes(node.test):
        children = node.orelse
    if isinstance(node, ast.Call):
        yield node
    for child in children:
        yield from _walk_compose_calls(child)


def _requires_kubernetes(condition):
    if isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
        return any(map(_requires_kubernetes, condition.values))
    return ast.unparse(condition) == "isinstance(platform, KubernetesPlatform)"


def _get_callee_name(call):
    return ast.unparse(call.func).rpartition(".")[2]


def _sets_result_commands(call):
    name = _get_callee_name(call)
    if name not in ("CheckResult", "replace"):
        return False
    values = [keyword.value for keyword in call.keywords if keyword.arg == "commands"]
    if name == "CheckResult":
        values += call.args[_COMMANDS_INDEX : _COMMANDS_INDEX + 1]
    # `other.commands` only forwards what another site has built.
    return any(getattr(value, "attr", None) != "commands" for value in values)
