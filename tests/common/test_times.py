from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.common.errors import InputError
from advisor.common.times import parse_time
from tests.time_zone import use_time_zone

NOW = datetime(2027, 1, 9, 22, 0, tzinfo=UTC)


@pytest.fixture(autouse=True)
def _use_central_european_time():
    with use_time_zone("CET-1CEST,M3.5.0,M10.5.0/3"):
        yield


@pytest.mark.parametrize(
    "text",
    [
        *("2027-01-10 3:30", "2027-1-10 03:30", " 2027-01-10 \t 3:30 ", "2027-01-10t3:30"),
        *("2027/01/10 3:30", "2027.1.10, 3:30", "10 Jan 2027 3:30", "January 10, 2027 3:30 AM"),
        *("2027-01-10 3:30:00", "2027-01-10 03:30:00.000", "2027-01-10 3:30\u202fam"),
        *("2027-01-10T02:30Z", "2027-01-10 2:30 utc", "2027-01-10 4:30 UTC+2", "20270110T0330"),
        *("2027-01-10 8:00+05:30", "2027-01-09 11pm -0330", "2027-01-10 2:00 -00:30"),
        *("3:30", " 3:30am", "03:30:00", "2:30Z", "4:30 pm +14", "6:30 PM GMT-8"),
    ],
)
def test_each_spelling_gives_the_same_time(text):
    assert parse_time(text, None, NOW) == datetime(2027, 1, 10, 2, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2027-01-10 12am", "2027-01-10T00:00"),
        ("2027-01-10 12:05 pm", "2027-01-10T12:05"),
        ("2027/01/10 24:00", "2027-01-11T00:00"),
        ("2027-01-10 3:5:7", "2027-01-10T03:05:07"),
        ("2027-03-28 2:30", "2027-03-28T02:30"),
        ("2027-10-31 2:30 +01:00", "2027-10-31T01:30"),
    ],
)
def test_the_default_zone_applies_without_an_offset(text, expected):
    assert parse_time(text, UTC) == datetime.fromisoformat(f"{expected}Z")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/10/2027 3:30", "ambiguous in the order of day and month"),
        ("01/10/2027", "ambiguous in the order of day and month"),
        ("10.1.27 3:30", "ambiguous in the order of day and month"),
        ("2027-13-01 3:30", "has no valid date"),
        ("2027-02-30 3:30", "has no valid date"),
        ("2027-01-10", "has no time of day"),
        ("2027-01-10 3:30 CST", "ambiguous time zone"),
        ("2027-03-28 2:30", "does not exist on 2027-03-28, when the clocks go forward"),
        ("2027-10-31 2:30", r"occurs twice on 2027-10-31.* \+02:00 or \+01:00"),
        ("20271031T0230", "occurs twice"),
        *((text, "is not a time like") for text in ("", "3", "3.30", "25:00", "13:30 pm", "3:60")),
        ("2027-01-10 03.30", "is not a time like"),
        ("2027-01-10+01:00", "is not a time like"),
        ("9999-12-31 23:59 -01:00", "is not a time like"),
    ],
)
def test_a_refusal_names_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_time(text, None, NOW)


def test_a_time_without_a_date_needs_the_current_time():
    with pytest.raises(InputError, match="'3:30' has no date"):
        parse_time("3:30", UTC)


@pytest.mark.parametrize(
    ("date", "cause", "expected"),
    [
        ("2027-03-28", "does not exist", "2027-03-29T00:30Z"),
        ("2027-10-31", "occurs twice", "2027-11-01T01:30Z"),
    ],
)
def test_a_clock_change_matters_only_until_it_has_passed(date, cause, expected):
    with pytest.raises(InputError, match=cause):
        parse_time("2:30", None, datetime.fromisoformat(f"{date}T00:00Z"))
    noon = datetime.fromisoformat(f"{date}T12:00Z")
    assert parse_time("2:30", None, noon) == datetime.fromisoformat(expected)


FRAGMENTS = [*"0139:-+/.TZ \0٣", "2027-01-10", "0001-01-01", "9999-12-31", "24:00", "0:00", "pm"]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join))
def test_any_text_is_parsed_or_refused(text):
    with suppress(InputError):
        assert parse_time(text, None, NOW).tzinfo is UTC
