"""Arguments that several commands share."""

import argparse
import shlex
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from advisor.actions.target_options import FLAGS, TargetOptions
from advisor.common.errors import InputError

if TYPE_CHECKING:
    from advisor.common.numbers import Quantity


def add_target(parser: argparse.ArgumentParser) -> None:
    description = "n8n's own variables (QUEUE_BULL_REDIS_*, DB_*) and libpq's work too."
    add = parser.add_argument_group("TARGET", description).add_argument
    for flag in FLAGS.values():
        if flag.value_type is None:
            add(flag.option, action="store_true", help=flag.help)
            continue
        parse: Callable[[str], object] = Path if flag.is_path else str
        if flag.value_type == "TIME":
            parse = make_argument_type(_parse_recording_time)
        action, note = ("append", " (repeatable)") if flag.is_repeatable else ("store", "")
        add(flag.option, action=action, metavar=flag.value_type, type=parse, help=flag.help + note)


def add_format(parser: argparse.ArgumentParser, *extra: str) -> None:
    parser.add_argument("--format", choices=["text", "json", "markdown", *extra], default="text")


def add_record(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--record", metavar="FILE", type=Path, help=help)


def parse_target(args: argparse.Namespace) -> TargetOptions:
    values: dict[str, Any] = {}
    for name, flag in FLAGS.items():
        value = getattr(args, flag.option.removeprefix("--").replace("-", "_"))
        values[name] = tuple(value or ()) if flag.is_repeatable else value
    return TargetOptions(**values)


def get_stack_hint(args: argparse.Namespace) -> str:
    """Lists advisor.toml's stacks if `args` has no target. No stack is selected implicitly."""
    if "stack" not in args:
        return ""
    target = parse_target(args)
    # Checked before the slow import.
    if not (target.has_profile and replace(target, profile=None).is_empty):
        return ""
    from advisor.actions.stack import read_staging_flags

    try:
        flags = " or ".join(f"--stack {shlex.quote(name)}" for name in read_staging_flags(target))
    except InputError as error:
        return str(error)
    return flags and f"to read a stack in {target.profile_path}, give {flags}"


def _parse_recording_time(text: str) -> datetime:
    from advisor.common.times import parse_time

    return parse_time(text, UTC)


def add_quantity(
    parser: argparse._ActionsContainer, flag: str, quantity: Quantity, help: str, **options: Any
) -> None:
    if quantity.unit and not quantity.requires_unit:
        help += f"; in {quantity.unit} unless it has a unit"
    metavar, parse = quantity.dimension.metavar, make_argument_type(quantity.parse)
    parser.add_argument(flag, metavar=metavar, type=parse, help=help.replace("%", "%%"), **options)


def make_argument_type[T](parse: Callable[[str], T]) -> Callable[[str], T]:
    """Wraps `parse`: argparse prefixes the flag's name only to an `ArgumentTypeError`."""

    def parse_argument(text: str) -> T:
        try:
            return parse(text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse_argument
