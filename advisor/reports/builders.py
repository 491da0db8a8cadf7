"""Builds the blocks and JSON values that several reports share."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from advisor.analysis.engine.missing_value import MaybeCommand, MissingValue
from advisor.reports.document import Block, Command, Heading, Item

if TYPE_CHECKING:
    from advisor.analysis.engine.check_result import CheckResult


def add_heading(title: str, blocks: Iterable[Block]) -> list[Block]:
    """An empty `blocks` gets no heading."""
    blocks = list(blocks)
    return [Heading(title), *blocks] if blocks else []


def format_fix(fix: str) -> list[str]:
    return [f"Fix: {fix}"] if fix else []


def build_command_block(command: MaybeCommand, label: str = "") -> Block:
    if isinstance(command, MissingValue):
        return Item(label or "No command", "unknown", [f"Needs {command.reason}."], "missing")
    return Command(command, label)


def build_result_blocks(title: str, result: CheckResult) -> list[Block]:
    fix = format_fix(result.fix) if result.status != "pass" else []
    item = Item(f"{title}: {result.summary}", result.status, [*result.evidence, *fix])
    labels = result.labels
    return [item, *(build_command_block(cmd, labels.get(cmd, "")) for cmd in result.commands)]


def serialize_command(command: MaybeCommand, label: str) -> dict[str, str | None]:
    if isinstance(command, MissingValue):
        return {"label": label, "command": None, "missing": command.reason}
    return {"label": label, "command": command}


def serialize_fields(instance: Any, **keys: str) -> dict[str, object]:
    """Like `asdict`. `keys` gives the JSON key of each field whose name differs from it."""
    return {keys.get(name, name): value for name, value in asdict(instance).items()}


def select_fields(instance: object, *names: str) -> dict[str, object]:
    return {name: getattr(instance, name) for name in names}
