"""A step's commands, filled in for one stack."""

from collections.abc import Sequence

from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.commands.placeholders import fill_template
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.missing_value import (
    MaybeCommand,
    MissingValue,
    MissingValueError,
    NotApplicableError,
)
from advisor.procedures.schema import StepCommand

type LabeledCommands = tuple[tuple[str, MaybeCommand], ...]


def build_commands(commands: Sequence[StepCommand], context: Context) -> LabeledCommands:
    """Omits a command that does not apply to this stack."""
    builder = CommandBuilder(context)
    results: list[tuple[str, MaybeCommand]] = []
    for command in commands:
        try:
            if template := command.get_template(builder.form):
                results.append((command.label, fill_template(builder, template)))
        except NotApplicableError:
            continue
        except MissingValueError as error:
            results.append((command.label, MissingValue(str(error))))
    return tuple(results)
