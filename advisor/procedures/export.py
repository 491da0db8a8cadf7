"""A procedure with every command filled in."""

from dataclasses import dataclass

from advisor.procedures.schema import Procedure, ProcedureStep
from advisor.procedures.step_commands import LabeledCommands


@dataclass(frozen=True, slots=True)
class ExportedStep:
    number: str
    """Such as "9.4" for a step of an included sequence."""
    step: ProcedureStep
    procedure: Procedure
    commands: LabeledCommands


@dataclass(frozen=True, slots=True)
class ProcedureExport:
    procedure: Procedure
    target: tuple[str, ...]
    steps: tuple[ExportedStep, ...]
    pending_files: tuple[str, ...]
    """Files that commands name, and that `write` has yet to create."""
