from decimal import Decimal

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from advisor.common import dimensions
from advisor.common.errors import InputError
from advisor.common.numbers import Quantity, declare_count

SECONDS = Quantity(0, 86_400, dimensions.DURATION, "s")
TIMEOUT = Quantity(0.1, 86_400, dimensions.DURATION, "s", requires_unit=True)
DAYS = Quantity(0.01, 3650, dimensions.RETENTION_PERIOD, "d")
HOURS = Quantity(0, 10**6, dimensions.RETENTION_PERIOD, "h", is_integer=True)
GIBIBYTES = Quantity(0.25, 65_536, dimensions.SIZE, "GiB")
GROWTH = Quantity(0.01, 10_000, dimensions.FACTOR)
SHARE = Quantity(0, 1, dimensions.SHARE)
COUNT = declare_count(0, 10**10)
PER_DAY = Quantity(0.001, 10**9, dimensions.DAILY_RATE)
CPUS = Quantity(1, 4096, dimensions.CPU_COUNT, is_integer=True)
QUANTITIES = st.sampled_from(
    [SECONDS, TIMEOUT, DAYS, HOURS, GIBIBYTES, GROWTH, SHARE, COUNT, PER_DAY, CPUS]
)


@pytest.mark.parametrize(
    ("quantity", "expected", "texts"),
    [
        (GROWTH, 1.5, ["1,5", "1.5", "1,50", "1.500", "1.5x", "1,5 ×", " +1.5X ", "15e-1"]),
        (SECONDS, 0.5, ["0,5", ".5", ",5", "0,500", "500ms", "500 MS", "0.5 s", "0.5\xa0s"]),
        (SECONDS, 90, ["90", "90.", "1m30s", "1 min 30 sec", "1.5m", "0.025h"]),
        (TIMEOUT, 7200, ["2h", "120m", "2 hours"]),
        (DAYS, 14, ["14", "14d", "2w", "336h", "1w 7d"]),
        (HOURS, 720, ["720", "30d", "29.5d 12h"]),
        (GIBIBYTES, 0.5, ["512MB", "512 mib", "512m", "512Mi", "0.5G", "524288KB", "536870912B"]),
        (GIBIBYTES, 2048, ["2TB", "2Ti", "2 048", "2,048.0"]),
        (SHARE, 0.3, ["0.3", "30%", "30 %", "0,3"]),
        (COUNT, 1500, ["1500", "1,500", "1 500", "1_500", "1.5k", "1,5K"]),
        (COUNT, 2_000_000, ["2,000,000", "2 million", "2000k", "2e6"]),
        (PER_DAY, 1440, ["1440", "1/min", "60 / h", "1.44k/day", "1.44k", "10080/week"]),
        (CPUS, 4, ["4", "4000m", "4 cores", "4vCPU"]),
    ],
)
def test_equivalent_texts_parse_to_one_value(quantity, expected, texts):
    assert {text: quantity.parse(text) for text in texts} == dict.fromkeys(texts, expected)


@pytest.mark.parametrize(
    ("quantity", "text", "message"),
    [
        (GROWTH, "1,500", "is ambiguous: for 1,500, type 1500 or 1.5"),
        (COUNT, "1,500k", "is ambiguous: for 1,500, type 1500 or 1.5"),
        (GROWTH, "50%", "is ambiguous: % could be a share or an increase (50% more is 1.5x)"),
        (COUNT, "1M", "is ambiguous: m could be million or minutes; use k, million or no unit"),
        (DAYS, "18m", "is ambiguous: m could be minutes or months"),
        (PER_DAY, "5/m", "is ambiguous: /m could be per minute or per month"),
        (GIBIBYTES, "5s", "has a unit that does not fit a size; use KiB, MiB, GiB, TiB or no unit"),
        (SECONDS, "5MB", "has a unit that does not fit a duration"),
        (TIMEOUT, "48", "lacks a unit; type each number with its unit: ms, s, min, h, d"),
        (SECONDS, "1h30", "lacks a unit"),
        (SECONDS, "30s1m", "has units out of order"),
        (SECONDS, "1m1m", "has units out of order"),
        (GIBIBYTES, "100MB", "is out of range; type a value from 256MiB to 64TiB"),
        (SHARE, "30", "is out of range; type a value from 0 to 1"),
        (GROWTH, "1e999", "is out of range"),
        (CPUS, "1500m", "is not a whole number; type a value from 1 to 4096"),
        (HOURS, "90min", "is not a whole number of h"),
        (COUNT, "10.000", "is not a whole number"),
        (COUNT, "1,5", "is not a whole number"),
        (COUNT, "\N{ARABIC-INDIC DIGIT FIVE}", "has non-ASCII digits; type 0 to 9"),
        (GROWTH, "\N{FULLWIDTH DIGIT TWO}", "has non-ASCII digits"),
        (COUNT, "9" * 5000, "has over 40 characters"),
        (GIBIBYTES, "1G512M", "is not a number"),
        *[
            (SECONDS, text, "is not a number; type a value from 0s to 1d")
            for text in ("", "nan", "inf", "-1", "1 5", "1..5", "1.000,5", "1m,30s", "1:30", "1-2")
        ],
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_error_names_the_cause_and_what_to_type(quantity, text, message):
    with pytest.raises(InputError) as error:
        quantity.parse(text)
    assert str(error.value).startswith(f"{text!r} {message}")


@pytest.mark.parametrize(
    ("quantity", "value", "expected"),
    [(GIBIBYTES, 0.5, "0.5"), (GIBIBYTES, 700 / 1024, "700MiB"), (COUNT, 1_234_567, "1234567")],
)
def test_a_value_is_formatted_with_a_unit_only_to_avoid_rounding(quantity, value, expected):
    assert quantity.format_value(value) == expected


@seed(1)
@settings(max_examples=300)
@given(QUANTITIES, st.data())
def test_a_formatted_value_parses_back_to_itself(quantity, data):
    values = st.integers if quantity.is_integer else st.floats
    value = data.draw(values(quantity.minimum, quantity.maximum))
    assert quantity.parse(quantity.format_value(value)) == value
    assert quantity.parse(quantity.format_with_unit(value)) == value


@seed(1)
@settings(max_examples=300)
@given(
    st.decimals(1, 999, places=2),
    st.sampled_from([("ms", "0.001"), ("s", 1), ("", 1), ("min", 60), ("m", 60)]),
    st.sampled_from(".,"),
    st.sampled_from(["", " ", "  "]),
    st.sampled_from([str.lower, str.upper]),
)
def test_case_spaces_and_the_decimal_separator_do_not_change_a_value(
    number, unit_and_scale, separator, space, convert_case
):
    unit, scale = unit_and_scale
    text = space + str(number).replace(".", separator) + space + convert_case(unit) + space
    assert SECONDS.parse(text) == float(number * Decimal(scale))


@seed(1)
@settings(max_examples=500)
@given(QUANTITIES, st.text("0123456789.,_ +-emskhGB%x/", max_size=8) | st.text(max_size=8))
def test_any_text_is_refused_or_gives_a_value_of_the_declared_type_and_range(quantity, text):
    try:
        value = quantity.parse(text)
    except InputError:
        return
    assert quantity.minimum <= value <= quantity.maximum
    assert type(value) is (int if quantity.is_integer else float)


@seed(1)
@given(st.integers(10, 999), st.integers(0, 3), st.characters(exclude_characters="0123456789"))
def test_a_character_between_digits_is_never_dropped(number, offset, character):
    digits = str(number)
    index = 1 + offset % (len(digits) - 1)
    try:
        value = GROWTH.parse(digits[:index] + character + digits[index:])
    except InputError:
        return
    assert character in ".,eE"
    assert value != number
