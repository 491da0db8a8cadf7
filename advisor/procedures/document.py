"""A record as TOML."""

from typing import TYPE_CHECKING, Any

import tomli_w

from advisor.common.toml import has_comments
from advisor.procedures.record import Record, StepRecord

if TYPE_CHECKING:
    from advisor.procedures.comments import RecordComments

type Document = dict[str, Any]


def to_document(record: Record) -> Document:
    """Omits None, which TOML lacks, and empty tables, which would only lengthen a diff."""
    return dict(_drop_empty(record.model_dump()))


def _drop_empty(value: Any, keep_empty: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            key: _drop_empty(item, keep_empty or key == "sheets")
            for key, item in value.items()
            if item is not None and (keep_empty or item not in ([], {}))
        }
    if isinstance(value, list | tuple):
        return [_drop_empty(item, keep_empty) for item in value]
    return value


class TomlWriter:
    """Gives the text of `to_document`, but renders a step again only when it has changed.

    Each key press saves the whole record, and steps are nearly all of it.
    """

    def __init__(self) -> None:
        self._steps: dict[tuple[str, str], tuple[StepRecord, str]] = {}
        """By procedure and step: a copy of the step as it was rendered, and its TOML."""
        self._comments: RecordComments | None = None

    def load_comments(self, text: str) -> None:
        """Later output has exactly the comments of `text`, which must be valid TOML."""
        self._comments = None
        if has_comments(text):
            from advisor.procedures.comments import RecordComments

            self._comments = RecordComments(text)

    def dump_record(self, record: Record) -> str:
        chunks = self._render_chunks(record)
        return self._comments.insert_into(chunks) if self._comments else "".join(chunks)

    def _render_chunks(self, record: Record) -> list[str]:
        runs = record.procedures
        outline = _drop_empty(record.model_dump(exclude={"procedures": {"__all__": {"steps"}}}))
        names = [name for name, run in runs.items() if run.steps]
        for name in names:
            outline["procedures"][name]["steps"] = {}
        chunks, remainder = [], tomli_w.dumps(outline)
        for name in names:
            # No value spans lines, so this is the empty table's own heading.
            prefix, _, remainder = remainder.partition(_dump_steps(name, {}))
            steps = runs[name].steps.items()
            chunks += [prefix, *(self._render_step(name, key, step) for key, step in steps)]
        return [*chunks, remainder]

    def _render_step(self, procedure: str, name: str, step: StepRecord) -> str:
        cached = self._steps.get((procedure, name))
        if cached is None or cached[0] != step:
            toml = _dump_steps(procedure, {name: _drop_empty(step.model_dump())})
            cached = self._steps[procedure, name] = (step.model_copy(deep=True), toml)
        return cached[1]


def _dump_steps(procedure: str, steps: Document) -> str:
    return "\n" + tomli_w.dumps({"procedures": {procedure: {"steps": steps}}})
