"""Results that outlive one context."""

from collections.abc import Callable
from typing import Any

# Enough for a live and a configured deployment, or for a stack's and a file's workflows.
_MAX_ENTRIES = 2


class ResultCache:
    """Each function's most recently used results, by the identity of the argument.

    An entry holds its argument, so no other object can take over that identity. Entries are
    replaced and never mutated, so threads need no lock: a race only computes a result twice.
    """

    def __init__(self) -> None:
        self._entries: dict[object, tuple[tuple[object, Any], ...]] = {}

    def get[A, R](self, function: Callable[[A], R], argument: A) -> R:
        matches = [value for key, value in self._entries.get(function, ()) if key is argument]
        result: R = matches[0] if matches else function(argument)
        others = [entry for entry in self._entries.get(function, ()) if entry[0] is not argument]
        self._entries[function] = ((argument, result), *others)[:_MAX_ENTRIES]
        return result
