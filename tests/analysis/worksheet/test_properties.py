"""Properties of the verdict, checked against evaluating the rules on complete answer sets."""

from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from advisor.analysis.worksheet import decision_diagram, rules
from advisor.analysis.worksheet.decide import evaluate_answers
from advisor.analysis.worksheet.questions import CUTOVER_QUESTIONS, QUESTIONS
from advisor.analysis.worksheet.recommendations import list_recommendations
from tests.analysis.worksheet.cases import (
    HEALTHY,
    OVERLOADED,
    make_answers,
    make_context,
    omit_answers,
)

VALUES = {
    name: [question.parse(band.name) for band in question.options]
    for name, question in QUESTIONS.items()
} | {
    "cap": [5, 19, 20, "none"],
    "peak": [5, 10, 40, 41],
    "volume": [499, 500],
    "ops-hours": [1, 2],
    "owner": ["a rota", "nobody"],
}
names = st.sampled_from(list(QUESTIONS))


@st.composite
def draw_answers(draw):
    """Mutates a realistic case: uniform answers would nearly all match the first few rules."""
    answers = draw(st.sampled_from([HEALTHY, OVERLOADED])) | {
        "large-payloads": False,
        "failover": False,
    }
    changed = draw(st.lists(names, max_size=12))
    return answers | {name: draw(st.sampled_from(VALUES[name])) for name in changed}


def find_first_verdict(answers):
    for rule in rules.RULES:
        node = rule.condition
        while isinstance(node, decision_diagram.DecisionNode):
            node = node.branches[QUESTIONS[node.question].get_band_index(answers[node.question])]
        if node:
            return rule.verdict
    return None


def test_some_rule_holds_for_every_possible_set_of_answers():
    assert decision_diagram.any_of(*(rule.condition for rule in rules.RULES)) is True


def test_every_question_but_the_optional_ones_can_matter():
    optional = [question.id for question in CUTOVER_QUESTIONS]
    assert list(evaluate_answers({}).open_questions) == list(omit_answers(QUESTIONS, *optional))


@given(draw_answers())
def test_complete_answers_give_one_explained_verdict(answers):
    assessment = evaluate_answers(make_answers(answers))
    assert assessment.possible == (find_first_verdict(answers),)
    assert assessment.deciding
    assert assessment.would_change
    assert list_recommendations(assessment.verdict, make_answers(answers), {}, make_context())


@given(draw_answers(), st.sets(names, max_size=5))
def test_an_unknown_never_counts_as_any_answer(answers, unknown):
    """A question is open exactly when its answer could change the verdict."""
    unknown = sorted(unknown)
    verdicts = {
        values: find_first_verdict(answers | dict(zip(unknown, values, strict=True)))
        for values in product(*(VALUES[name] for name in unknown))
    }
    relevant = {
        name
        for values, verdict in verdicts.items()
        for index, name in enumerate(unknown)
        for other in VALUES[name]
        if verdicts[*values[:index], other, *values[index + 1 :]] != verdict
    }
    assessment = evaluate_answers(make_answers(omit_answers(answers, *unknown)))
    assert set(assessment.possible) == set(verdicts.values())
    assert set(assessment.open_questions) == relevant


@given(draw_answers())
def test_answering_only_what_is_asked_ends_at_the_same_verdict(answers):
    answered = {}
    while asked := evaluate_answers(make_answers(answered)).open_questions:
        assert asked[0] not in answered
        answered[asked[0]] = answers[asked[0]]
    assessment = evaluate_answers(make_answers(answered))
    assert assessment.verdict == find_first_verdict(answers)
    assert assessment.deciding
    assert list_recommendations(assessment.verdict, make_answers(answered), {}, make_context())


def test_it_never_says_to_switch_a_stack_that_is_unfit():
    """Exhaustive, since the diagram covers every set of answers."""
    unfit = [
        ("database", "sqlite"),
        ("owner", "nobody"),
        ("ops-hours", 1),
        ("restored", False),
        ("two-mains", True),
        ("editor", "always"),
        ("cpu", "database"),
    ]
    for name, value in unfit:
        assert rules.SWITCH not in evaluate_answers(make_answers({name: value})).possible
    for name, value in (("real-traffic", False), ("one-workflow", True)):
        assert (
            rules.SWITCH
            not in evaluate_answers(make_answers({name: value, "restarts": False})).possible
        )
