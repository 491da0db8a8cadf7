"""The semantic difference between two records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from advisor.common.formatting import format_timestamp
from advisor.models.identity import SERVER_LABELS, VOLATILE_FIELDS
from advisor.procedures.labels import format_key, format_step, format_value
from advisor.procedures.outcome import derive_outcome
from advisor.procedures.record import Record

type Keys = tuple[str, ...]

# Navigation state, and values derived from other values.
_IGNORED_FIELDS: dict[str, Any] = {
    "screen_id": True,
    "identity": {"markers": True} | dict.fromkeys(SERVER_LABELS, VOLATILE_FIELDS),
    "seal": {"digest"},
    "answers": {"__all__": {"lower_bound_reason"}},  # `source` repeats it.
    "procedures": {"__all__": {"current"}},
    "attempts": {"__all__": {"procedures": {"__all__": {"current"}}}},
}
_ABSENT = object()


@dataclass(frozen=True, slots=True)
class RecordChange:
    keys: Keys
    """The key path in the TOML document."""
    subject: str
    field_label: str
    before: str | None
    """None when it was added."""
    after: str | None
    is_time_only: bool = False


def diff_records(old: Record, new: Record) -> list[RecordChange]:
    changes = []
    for keys, before, after in _iter_changes((), _dump_content(old), _dump_content(new)):
        subject, rest = _resolve_subject(keys, old if after is _ABSENT else new)
        label = ": ".join(map(format_key, rest))
        texts = _summarize_value(before), _summarize_value(after)
        is_time = isinstance(before, datetime) and isinstance(after, datetime)
        changes.append(RecordChange(keys, subject, label, *texts, is_time and keys[0] != "window"))
    return changes


def _dump_content(record: Record) -> dict[str, Any]:
    content = record.model_dump(exclude=_IGNORED_FIELDS, exclude_none=True)
    content["attempts"] = {str(index): attempt for index, attempt in enumerate(content["attempts"])}
    return {"outcome": derive_outcome(record), **content}


def _iter_changes(keys: Keys, before: Any, after: Any) -> Iterator[tuple[Keys, Any, Any]]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            old, new = before.get(key, _ABSENT), after.get(key, _ABSENT)
            yield from _iter_changes((*keys, key), old, new)
    elif before == after and isinstance(before, bool) == isinstance(after, bool):
        return
    elif isinstance(before, list) and isinstance(after, list):
        old_items, new_items = set(map(repr, before)), set(map(repr, after))
        if old_items == new_items:
            yield keys, before, after
        yield from ((keys, item, _ABSENT) for item in before if repr(item) not in new_items)
        yield from ((keys, _ABSENT, item) for item in after if repr(item) not in old_items)
    else:
        yield keys, before, after


def _resolve_subject(keys: Keys, record: Record) -> tuple[str, Sequence[str]]:
    """The label of the record's part that `keys` address, and the remaining keys."""
    match keys:
        case ("answers", name, *rest):
            return record.answers[name].question, rest
        case ("proofs", name, *rest):
            return record.measurements[name].title, rest
        case ("procedures", name, "steps", step, *rest):
            run = record.procedures[name]
            return format_step(run, run.steps[step]), rest
        case ("procedures", name, *rest):
            return record.procedures[name].title, rest
        case ("attempts", index, "procedures", name, "steps", step, *rest):
            run = record.attempts[int(index)].procedures[name]
            return f"Attempt {int(index) + 1}: {format_step(run, run.steps[step])}", rest
        case ("attempts", index, *rest):
            return f"Attempt {int(index) + 1}", rest
        case ("sheets", name, *rest):
            return format_key(name).capitalize(), rest
    return format_key(keys[0]).capitalize(), keys[1:]


def _summarize_value(value: Any) -> str | None:
    """An added or removed table is represented by its main fields."""
    match value:
        case _ if value is _ABSENT:
            return None
        case {"steps": dict(steps), "kind": kind}:
            return f"a {kind} with {len(steps)} steps"
        case {"ended_at": datetime() as ended_at, "procedures": _}:
            return f"an attempt, rolled back {format_timestamp(ended_at)}"
        case {"state": state, "why": _}:
            return str(state)
        case {"status": status, "summary": summary}:
            return f"{status}, {summary}"
        case {"text": text, "because": _}:
            return str(text)
        case {"question": _}:
            return format_value(value.get("typed", value.get("measured")))
        case {"signature": _, **signer}:
            return f"{format_value(signer)}; with an SSH key"
    return format_value(value)
