from datetime import UTC, datetime

import pytest

from advisor.common.errors import InputError
from advisor.procedures.window import parse_window
from tests.time_zone import use_time_zone

NOW = datetime(2027, 1, 5, 22, 0, tzinfo=UTC)


@pytest.fixture(autouse=True)
def _use_cet():
    with use_time_zone("CET-1"):
        yield


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("23:30", "2027-01-05T22:30"),
        ("3:30", "2027-01-06T02:30"),
        ("03:30Z", "2027-01-06T03:30"),
        ("2027-01-09 03:30", "2027-01-09T02:30"),
        ("2027-01-10 3:30", "2027-01-10T02:30"),
    ],
)
def test_a_time_is_local_and_the_next_such(text, utc):
    assert parse_window(text, "15", NOW).ends_at == datetime.fromisoformat(f"{utc}Z")


@pytest.mark.parametrize(
    ("ends", "minutes", "message"),
    [
        ("abc", "15", "not a time like"),
        ("25:00", "15", "not a time like"),
        ("", "15", "not a time like"),
        ("2026-01-01 03:00", "15", "has passed"),
        ("9027-01-01 03:00", "15", "too far in the future"),
        ("03:30", "-1", "'-1' is not a whole number"),
    ],
)
def test_bad_input_is_named(ends, minutes, message):
    with pytest.raises(InputError, match=message):
        parse_window(ends, minutes, NOW)
