"""Decision diagrams over the worksheet's questions.

A diagram holds a result for every possible set of answers. Equal subgraphs are one object, and a
question whose branches are all equal is omitted. So the questions in a diagram are exactly those
that can change its result, and no unknown answer has to be guessed.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import starmap

from advisor.analysis.worksheet.questions import QUESTIONS

_ORDER = {name: position for position, name in enumerate(QUESTIONS)}


@dataclass(frozen=True, slots=True, eq=False)
class DecisionNode:
    question: str
    branches: tuple[Diagram, ...]
    """One for each band."""


type Diagram = DecisionNode | Hashable
"""A condition is a diagram whose results are True and False."""

type Bands = Mapping[str, Sequence[int]]
"""The bands that each answer may lie in: one, or several for a lower bound."""


def match_bands(question: str, *bands: str) -> Diagram:
    """The condition that the answer to `question` is in one of `bands`."""
    names = QUESTIONS[question].band_names
    indexes = [names.index(band) for band in bands]
    return _make_node(question, tuple(index in indexes for index in range(len(names))))


@cache
def build_choice(condition: Diagram, then: Diagram, otherwise: Diagram) -> Diagram:
    if not isinstance(condition, DecisionNode):
        return then if condition else otherwise
    nodes = (condition, then, otherwise)
    questions = [node.question for node in nodes if isinstance(node, DecisionNode)]
    first = min(questions, key=_ORDER.__getitem__)
    branches = zip(*(_get_branches(node, first) for node in nodes), strict=True)
    return _make_node(first, tuple(starmap(build_choice, branches)))


def negate(condition: Diagram) -> Diagram:
    return build_choice(condition, False, True)


def require_at_least(min_count: int, *conditions: Diagram) -> Diagram:
    if not 0 < min_count <= len(conditions):
        return min_count <= 0
    first, *rest = conditions
    if_true, if_false = require_at_least(min_count - 1, *rest), require_at_least(min_count, *rest)
    return build_choice(first, if_true, if_false)


def any_of(*conditions: Diagram) -> Diagram:
    return require_at_least(1, *conditions)


def all_of(*conditions: Diagram) -> Diagram:
    return require_at_least(len(conditions), *conditions)


def restrict_diagram(diagram: Diagram, known: Bands) -> Diagram:
    """The diagram that remains when each answer is limited to its bands in `known`."""

    @cache
    def restrict_node(node: Diagram) -> Diagram:
        if not isinstance(node, DecisionNode):
            return node
        bands = range(len(node.branches))
        possible = known.get(node.question, bands)
        branches = (node.branches[band if band in possible else possible[0]] for band in bands)
        return _make_node(node.question, tuple(map(restrict_node, branches)))

    return restrict_node(diagram)


def inspect_diagram(diagram: Diagram) -> tuple[list[str], set[Diagram]]:
    """The questions in `diagram`, in the worksheet's order, and its possible results."""
    visited: set[Diagram] = set()
    pending = [diagram]
    while pending:
        if (node := pending.pop()) not in visited:
            visited.add(node)
            pending += node.branches if isinstance(node, DecisionNode) else ()
    nodes = {node for node in visited if isinstance(node, DecisionNode)}
    return sorted({node.question for node in nodes}, key=_ORDER.__getitem__), visited - nodes


def _get_branches(diagram: Diagram, question: str) -> tuple[Diagram, ...]:
    if isinstance(diagram, DecisionNode) and diagram.question == question:
        return diagram.branches
    return (diagram,) * len(QUESTIONS[question].bands)


@cache
def _make_node(question: str, branches: tuple[Diagram, ...]) -> Diagram:
    return branches[0] if len(set(branches)) == 1 else DecisionNode(question, branches)
