"""`# n8n-advisor: ignore RULE reason`, in any file that has comments."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from operator import itemgetter

from advisor.common.redaction import redact
from advisor.models.deployment import Origin, RuleWaiver

type Span = tuple[int, str | None]
"""The first line of a service with its name, or the line that ends one with None."""

_WAIVER = re.compile(r"#[ \t]*n8n-advisor:[ \t]*ignore[ \t]+([\w-]+)[ \t:,-]*(.*)", re.IGNORECASE)


def parse_waivers(content: str, file: str, spans: Sequence[Span] = ()) -> list[RuleWaiver]:
    if not _WAIVER.search(content):
        return []
    starts = sorted(spans, key=itemgetter(0))
    waivers = []
    pending: list[tuple[re.Match[str], Origin]] = []
    for number, line in enumerate([*content.split("\n"), "end"], 1):
        if match := _WAIVER.search(line):
            pending.append((match, Origin(file, number)))
        # A comment on a line of its own applies to the next line of content.
        if pending and line.strip() and not line.lstrip().startswith("#"):
            index = bisect_right(starts, number, key=itemgetter(0))
            service = starts[index - 1][1] if index else None
            for match, origin in pending:
                rule, reason = match[1].lower(), redact(match[2].strip())
                waivers.append(RuleWaiver(rule, reason, origin, service))
            pending.clear()
    return waivers
