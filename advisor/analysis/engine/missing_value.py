"""A command that lacks a value is replaced by a `MissingValue`, never shown incomplete."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps


@dataclass(frozen=True, slots=True)
class MissingValue:
    """The placeholder for a command that cannot be built."""

    reason: str
    """The value, and how to provide it."""


type MaybeCommand = str | MissingValue


class MissingValueError(Exception):
    pass


class NotApplicableError(MissingValueError):
    """The stack needs no such command, as when it has no webhook processor to stop."""


def catch_missing[**P](build: Callable[P, str]) -> Callable[P, MaybeCommand]:
    @wraps(build)
    def build_or_missing(*args: P.args, **kwargs: P.kwargs) -> MaybeCommand:
        try:
            return build(*args, **kwargs)
        except MissingValueError as error:
            return MissingValue(str(error))

    return build_or_missing


def require_command(command: MaybeCommand) -> str:
    if isinstance(command, MissingValue):
        raise MissingValueError(command.reason)
    return command
