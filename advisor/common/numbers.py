"""Parses numbers that the user enters. A field and its flag share one `Quantity`."""

import re
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from advisor.common.dimensions import COUNT, Dimension
from advisor.common.errors import InputError

_MAX_LENGTH = 40
_GROUPED = r"[1-9]\d{0,2}(?P<separator>[,_ ])\d{3}(?:(?P=separator)\d{3})*(?!\d)"
_TERM = re.compile(
    rf"(?P<number>(?:{_GROUPED}(?:\.\d*)?|\d+(?:[.,]\d*)?|^[.,]\d+)(?:e[+-]?\d{{1,3}})?)"
    r"(?P<unit>[a-z×%/ ]*)",
    re.ASCII,
)
_AMBIGUOUS_COMMA = re.compile(r"[1-9]\d*,\d{3}")


@dataclass(frozen=True, slots=True)
class Quantity:
    """Values, `minimum`, `maximum`, and input without a unit are all in `unit`."""

    minimum: float
    maximum: float
    dimension: Dimension = COUNT
    unit: str = ""
    is_integer: bool = False
    requires_unit: bool = False

    def parse(self, text: str) -> float:
        """Returns an `int` if `is_integer`. An `InputError` names the cause and the valid input."""
        try:
            value = self._evaluate_text(text)
        except InputError as error:
            raise InputError(f"{text.strip()!r} {error}") from None
        return int(value) if self.is_integer else float(value)

    def contains(self, value: float) -> bool:
        return self.minimum <= value <= self.maximum

    def format_value(self, value: float) -> str:
        """Text that parses back to `value`, with a unit only if required or to avoid rounding."""
        if self.requires_unit or not (value.is_integer() or float(f"{value:g}") == value):
            return self.format_with_unit(value)
        return _format_exact(value)

    def format_with_unit(self, value: float) -> str:
        """The shortest text that parses back to `value`: 86400 s is `1d`."""
        candidates = [_format_exact(value) + self.unit]
        for unit in self.dimension.display_units if self.unit else ():
            scale = self.dimension.get_scale(unit)
            number = f"{value * self._scale / scale:g}"
            if float(Decimal(number) * scale / self._scale) == value:
                candidates.append(number + unit)
        return min(candidates, key=len)

    @property
    def _scale(self) -> int:
        return self.dimension.get_scale(self.unit)

    def _evaluate_text(self, text: str) -> Decimal:
        """An error's message is a predicate, to follow the quoted text."""
        terms = self._split_terms(text)
        scales = [self._resolve_unit(unit, len(terms)) for _, unit in terms]
        if any(larger <= smaller for larger, smaller in pairwise(scales)):
            raise InputError("has units out of order; type the largest first, as in 1h30min")
        total = Decimal(0)
        for (number, _), scale in zip(terms, scales, strict=True):
            total += self._parse_decimal(number, scale) * scale
        value = total / self._scale
        if not self.contains(float(value)):
            raise self._build_range_error("is out of range")
        if self.is_integer and value != value.to_integral_value():
            raise self._build_syntax_error()
        return value

    def _split_terms(self, text: str) -> list[tuple[str, str]]:
        """Each term's number and unit. Every character of `text` must belong to a term."""
        normalized = " ".join(text.lower().split()).removeprefix("+")
        if len(normalized) > _MAX_LENGTH:
            raise self._build_range_error(f"has over {_MAX_LENGTH} characters")
        if any(character.isdigit() and not character.isascii() for character in normalized):
            raise InputError("has non-ASCII digits; type 0 to 9")
        matches = list(_TERM.finditer(normalized))
        if not matches or "".join(match[0] for match in matches) != normalized:
            raise self._build_syntax_error()
        terms = [(match["number"], match["unit"].replace(" ", "")) for match in matches]
        if len(terms) > 1 and not (self.dimension.is_compound and terms[0][1]):
            raise self._build_syntax_error()
        return terms

    def _resolve_unit(self, unit: str, term_count: int) -> int:
        dimension = self.dimension
        units = ", ".join(dimension.display_units)
        if not unit:
            if self.requires_unit or term_count > 1:
                raise InputError(f"lacks a unit; type each number with its unit: {units}")
            return self._scale
        if unit in dimension.scales:
            return dimension.scales[unit]
        cause = f"has a unit that does not fit {dimension.name}"
        if unit in dimension.ambiguous_units:
            cause = f"is ambiguous: {unit} could be {dimension.ambiguous_units[unit]}"
        if not self.requires_unit:
            units += " or no unit"
        raise InputError(f"{cause}; use {units}")

    def _parse_decimal(self, number: str, scale: int) -> Decimal:
        # With no fraction possible, `1,500` is 1500, and `10.000` must not be read as 10.
        expects_integer = self.is_integer and scale == self._scale
        if _AMBIGUOUS_COMMA.fullmatch(number):
            integer = number.replace(",", "")
            if expects_integer:
                return Decimal(integer)
            fraction = _format_exact(float(number.replace(",", ".")))
            raise InputError(f"is ambiguous: for {number}, type {integer} or {fraction}")
        if number.count(",") == 1 and "." not in number:
            number = number.replace(",", ".")
        if expects_integer and "." in number:
            raise self._build_syntax_error()
        return Decimal(re.sub("[,_ ]", "", number))

    def _build_syntax_error(self) -> InputError:
        integer = f"whole number of {self.unit}" if self.unit else "whole number"
        return self._build_range_error(f"is not a {integer if self.is_integer else 'number'}")

    def _build_range_error(self, cause: str) -> InputError:
        minimum, maximum = map(self.format_with_unit, (self.minimum, self.maximum))
        return InputError(f"{cause}; type a value from {minimum} to {maximum}")


def declare_count(minimum: int, maximum: int) -> Quantity:
    return Quantity(minimum, maximum, is_integer=True)


def _format_exact(value: float) -> str:
    return str(value).removesuffix(".0")
