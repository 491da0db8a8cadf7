import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.analysis.engine.checks import run_check
from advisor.analysis.worksheet.questions import QUESTIONS
from advisor.common.errors import InputError
from tests.analysis.worksheet.cases import make_context


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("waits", " Yes ", True),
        ("waits", "N", False),
        ("database", "SQLite", "sqlite"),
        ("volume", "12,500", 12_500),
        ("peak", " 0 ", 0),
        ("cap", "-1", "none"),
        ("cap", "None", "none"),
        ("owner", "  Équipe   d'astreinte ", "Équipe d'astreinte"),
        ("owner", "夜勤", "夜勤"),
        *[("owner", text, "nobody") for text in ("No one", "we'll see", "TBD", "?", "nobody yet")],
    ],
)
def test_answers_as_people_type_them(name, text, value):
    assert QUESTIONS[name].parse(text) == value


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("peak", "-1"),
        ("peak", "abc"),
        ("ops-hours", "1,5"),
        ("cap", "0"),
        ("editor", "yes"),
        ("owner", " "),
        ("owner", "yes"),
        ("owner", "x" * 101),
    ],
)
def test_invalid_answer_is_refused(name, text):
    with pytest.raises(InputError):
        QUESTIONS[name].parse(text)


@given(st.sampled_from(list(QUESTIONS.values())), st.text() | st.integers().map(str))
def test_any_text_is_refused_or_reads_back_the_same_from_a_record(question, text):
    try:
        value = question.parse(text)
    except InputError:
        return
    assert question.parse(str(value)) == value
    assert question.bands[question.get_band_index(value)]


@pytest.mark.parametrize(
    ("answers", "status"),
    [({"owner": "platform rota"}, "pass"), ({"owner": "we'll see"}, "fail"), ({}, "unknown")],
)
def test_has_owner(answers, status):
    assert run_check("has-owner", make_context(answers=answers)).status == status
