"""Loads the built-in checklists and runbooks, and custom ones."""

import re
from collections.abc import Sequence
from pathlib import Path

from advisor.analysis.commands.placeholders import find_unknown_placeholders
from advisor.analysis.engine.checks import CHECKS
from advisor.common.errors import InputError
from advisor.common.toml import read_toml, validate_document
from advisor.procedures.schema import Procedure

_PACKAGE = Path(__file__).parent.parent
# The wheel has the two directories inside the package; a checkout has them beside it.
BUILTIN_DIRECTORY = _PACKAGE if (_PACKAGE / "checklists").is_dir() else _PACKAGE.parent


def load_procedures(custom_paths: Sequence[Path] = ()) -> dict[str, Procedure]:
    """A custom file adds a procedure, or with `extends` appends steps to an existing one."""
    library = {
        path.stem: read_procedure(path)
        for directory in ("checklists", "runbooks")
        for path in sorted((BUILTIN_DIRECTORY / directory).glob("*.toml"))
    }
    for path in custom_paths:
        procedure = read_procedure(path)
        if problems := find_unknown_names(procedure, library):
            raise InputError(f"{path}: {problems[0]}")
        if procedure.extends:
            base = library[procedure.extends].model_dump()
            steps = [*base["steps"], *procedure.model_dump()["steps"]]
            procedure = validate_document(Procedure, base | {"steps": steps}, path)
        elif procedure.id in library:
            raise InputError(f"{path}: id: {procedure.id!r} is taken; use `extends` to add to it")
        library[procedure.id] = procedure
    return library


def read_procedure(path: Path) -> Procedure:
    default_id = re.sub(r"[^a-z0-9-]+", "-", path.stem.lower()).lstrip("-") or "own"
    return validate_document(Procedure, {"id": default_id} | read_toml(path), path)


def find_unknown_names(procedure: Procedure, library: dict[str, Procedure]) -> list[str]:
    """A message for each undefined check, placeholder or procedure that `procedure` names."""
    problems = []
    if procedure.extends and procedure.extends not in library:
        problems.append(f"extends: there is no procedure {procedure.extends!r}")
    for step in procedure.steps:
        missing = [f"check {name!r}" for name in step.check_ids if name not in CHECKS.rules]
        for command in step.commands:
            for text in filter(None, (command.plain, command.compose, command.kubectl)):
                missing += [f"value {{{{{name}}}}}" for name in find_unknown_placeholders(text)]
        missing += [f"procedure {name!r}" for name in step.procedures if name not in library]
        problems += [f"step {step.id!r}: there is no {reference}" for reference in missing]
    return problems
