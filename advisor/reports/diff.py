"""The report of `checklist diff`: the semantic differences between two records."""

from collections.abc import Sequence
from itertools import groupby

from advisor.common.formatting import format_count
from advisor.procedures.diff import RecordChange
from advisor.reports.builders import add_heading, serialize_fields
from advisor.reports.document import Block, Heading, Item, Report, Text


def build_diff_report(old: str, new: str, changes: Sequence[RecordChange]) -> Report:
    """As with diff, any difference gives exit code 1."""
    headline = f"{new} and {old} mean the same."
    if changes:
        headline = f"{format_count(len(changes), 'difference')} from {old} to {new}."
    blocks: list[Block] = [Text(headline, "strong")]
    significant = (change for change in changes if not change.is_time_only)
    for subject, group in groupby(significant, lambda change: change.subject):
        blocks += [Heading(subject), *(Item(_describe_change(change)) for change in group)]
    subjects = [change.subject for change in changes if change.is_time_only]
    title = f"Only a time differs ({len(subjects)})"
    blocks += add_heading(title, map(Item, dict.fromkeys(subjects)))
    keys = {"field_label": "what", "is_time_only": "time_only"}
    data = {"same": not changes, "changes": [serialize_fields(item, **keys) for item in changes]}
    return Report("Records compared", blocks, data, "fail" if changes else "pass")


def _describe_change(change: RecordChange) -> str:
    prefix = f"{change.field_label}: " if change.field_label else ""
    if change.before is None:
        return f"Added {prefix}{change.after}"
    if change.after is None:
        return f"Removed {prefix}{change.before}"
    return f"Changed {prefix}{change.before} → {change.after}"
