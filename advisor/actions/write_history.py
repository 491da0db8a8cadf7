"""The longest measured run, from which `write` sets the shutdown timeout."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from advisor.generators.shutdown import LongestRun
from advisor.models.unavailable import Unavailable

if TYPE_CHECKING:
    from advisor.models.history import History


def find_longest_run(history: History | Unavailable) -> LongestRun | None:
    if isinstance(history, Unavailable):
        return None
    # Manual runs count, since queue mode offloads them to workers.
    maxima = [int(runs.ran.max()) for runs in (history.runs, history.manual) if len(runs)]
    return LongestRun(max(maxima) / 1000, "the database's history") if maxima else None


def get_recorded_longest_run(sections: Mapping[str, Mapping[str, object]]) -> LongestRun | None:
    seconds = sections.get("sizing", {}).get("longest_run_s")
    # A record can be edited by hand.
    if isinstance(seconds, int | float) and 0 < seconds < 10**9:
        return LongestRun(seconds, "the history that the record's plan was sized from")
    return None
