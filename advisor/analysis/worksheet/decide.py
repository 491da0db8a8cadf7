"""Evaluates partial answers: the verdict, the deciding answers and the open questions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from advisor.analysis.worksheet.answer import SourcedAnswers
from advisor.analysis.worksheet.decision_diagram import (
    Bands,
    all_of,
    inspect_diagram,
    negate,
    restrict_diagram,
)
from advisor.analysis.worksheet.question import AmountQuestion
from advisor.analysis.worksheet.questions import QUESTIONS
from advisor.analysis.worksheet.rules import RULES, STAY_REGULAR, VERDICTS, Verdict, VerdictRule

_HEALTHY_BANDS: Bands = {
    name: [question.band_names.index(question.healthy_band)]
    for name, question in QUESTIONS.items()
    if question.healthy_band
}
_EXCLUDED_CHANGES = {"database": ["sqlite"], "hosting": ["cloud"], "mode": ["regular", "queue"]}
"""By question, the bands that are never suggested as a way to another verdict."""


@dataclass(frozen=True, slots=True)
class Assessment:
    possible: tuple[Verdict, ...]
    """Every verdict that the open questions could still lead to."""
    open_questions: tuple[str, ...]
    provisional: Verdict | None = None
    """While undecided: the verdict if each open question gets its `healthy_band`."""
    reason: str = ""
    deciding: tuple[str, ...] = ()
    """The questions whose answers determine the verdict."""
    would_change: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict | None:
        return None if self.open_questions else self.possible[0]


def evaluate_answers(answers: SourcedAnswers) -> Assessment:
    known = _get_bands(answers)
    open_questions, results = inspect_diagram(restrict_diagram(VERDICTS, known))
    possible = tuple(dict.fromkeys(rule.verdict for rule in RULES if rule.verdict in results))
    if open_questions:
        return Assessment(possible, tuple(open_questions), _get_provisional_verdict(answers, known))
    rules = _list_deciding_rules(possible[0], known)
    deciding = [name for name in known if any(_is_deciding(name, rule, known) for rule in rules)]
    changes = tuple(_describe_changes(possible[0], known))
    return Assessment(possible, (), None, rules[0].reason, tuple(deciding), changes)


def _get_bands(answers: SourcedAnswers) -> Bands:
    known = {}
    for name, question in QUESTIONS.items():
        if (answer := answers.get(name)) and answer.value is not None:
            band = question.get_band_index(answer.value)
            known[name] = range(band, len(question.bands) if answer.is_lower_bound else band + 1)
    return known


def _assume_healthy(known: Bands) -> Verdict | None:
    result = restrict_diagram(VERDICTS, {**_HEALTHY_BANDS, **known})
    return result if isinstance(result, Verdict) else None


def _get_provisional_verdict(answers: SourcedAnswers, known: Bands) -> Verdict | None:
    verdict = _assume_healthy(known)
    load = [answers.get(name) for name in ("peak", "volume")]
    load_known = all(item and item.value is not None and not item.is_lower_bound for item in load)
    return verdict if load_known or verdict != STAY_REGULAR else None


def _list_deciding_rules(verdict: Verdict, known: Bands) -> Sequence[VerdictRule]:
    """The first true rule for `verdict`, or else those that open questions could make true."""
    rules = [rule for rule in RULES if rule.verdict == verdict]
    conditions = {rule: restrict_diagram(rule.condition, known) for rule in rules}
    certain = [rule for rule in rules if conditions[rule] is True]
    return certain[:1] or [rule for rule in rules if conditions[rule] is not False]


def _is_deciding(name: str, rule: VerdictRule, known: Bands) -> bool:
    """Whether, for some other answers, a different answer to `name` makes `rule` false."""
    restricted = restrict_diagram(rule.condition, {name: known[name]})
    return any(
        all_of(restricted, negate(restrict_diagram(rule.condition, {name: [band]}))) is not False
        for band in range(len(QUESTIONS[name].bands))
        if band not in known[name]
    )


def _describe_changes(verdict: Verdict, known: Bands) -> Iterator[str]:
    claims: dict[Verdict, list[str]] = {}
    for name in known:
        for claim, other in _iter_alternatives(name, known):
            if other != verdict:
                claims.setdefault(other, []).append(claim)
    for other, causes in claims.items():
        yield f"{other.title}, if {', or '.join(causes)}."
    if not claims:
        yield "No single answer: more than one of them would have to change."


def _iter_alternatives(name: str, known: Bands) -> Iterator[tuple[str, Verdict]]:
    question = QUESTIONS[name]
    verdicts = {
        index: verdict
        for index, band in enumerate(question.bands)
        if index not in known[name] and band.name not in _EXCLUDED_CHANGES.get(name, ())
        if (verdict := _assume_healthy({**known, name: [index]}))
    }
    for index, verdict in verdicts.items():
        # Of several bands with one verdict, report only the nearest to the answer.
        nearer = index + (1 if index < known[name][0] else -1)
        if not (isinstance(question, AmountQuestion) and verdicts.get(nearer) == verdict):
            yield question.bands[index].claim, verdict
