"""The types of worksheet question, which parse and format their answers."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from typing import TYPE_CHECKING

from advisor.common.errors import InputError
from advisor.common.numbers import Quantity
from advisor.common.redaction import redact

if TYPE_CHECKING:
    from advisor.analysis.engine.context import AnswerValue

NOBODY = "nobody"
NO_CAP = "none"

_MAX_NAME_LENGTH = 100
_SHORT_FORMS = {"y": "yes", "true": "yes", "n": "no", "false": "no"}
_NO_NAME = re.compile(
    r"(no|n/?a|none|null|false|no ?body|no[- ]?one|tb[dca]|todo|unknown|unassigned|not sure"
    r"|some ?(one|body)|every ?(one|body)|(we.?ll|we will) see|(i )?don.?t know)?( yet| really)?"
)


@dataclass(frozen=True, slots=True)
class Band:
    """A class of answers that the rules treat alike. In a choice, it is one option."""

    name: str
    claim: str
    """The answer as a clause, to follow "if"."""
    label: str = ""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Question:
    """A choice among its bands."""

    id: str
    topic: str
    text: str
    help: str
    bands: tuple[Band, ...]
    healthy_band: str | None = None
    """The band of a healthy stack. Only a provisional verdict assumes it."""

    @property
    def band_names(self) -> list[str]:
        return [band.name for band in self.bands]

    @property
    def metavar(self) -> str:
        return "|".join(self.band_names)

    @property
    def options(self) -> tuple[Band, ...]:
        return self.bands

    def parse(self, text: str) -> AnswerValue:
        normalized = text.strip().casefold()
        normalized = _SHORT_FORMS.get(normalized, normalized)
        if normalized not in self.band_names:
            raise InputError(f"{text!r} is not one of {', '.join(self.band_names)}")
        return {"yes": True, "no": False}.get(normalized, normalized)

    def get_band_index(self, value: AnswerValue) -> int:
        name = ("yes" if value else "no") if isinstance(value, bool) else value
        return self.band_names.index(str(name))

    def format_value(self, value: AnswerValue) -> str:
        band = self.bands[self.get_band_index(value)]
        return band.label or band.name

    def format_claim(self, value: AnswerValue, is_lower_bound: bool = False) -> str:
        return self.bands[self.get_band_index(value)].claim


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class AmountQuestion(Question):
    quantity: Quantity
    limits: tuple[int, ...]
    """The highest number of each band but the last."""
    claim_template: str
    """The claim, with `{}` for the number."""

    @property
    def metavar(self) -> str:
        return "N"

    @property
    def options(self) -> tuple[Band, ...]:
        return ()

    def parse(self, text: str) -> AnswerValue:
        return int(self.quantity.parse(text))

    def get_band_index(self, value: AnswerValue) -> int:
        return bisect_left(self.limits, int(value))

    def format_value(self, value: AnswerValue) -> str:
        return f"{value:,}"

    def format_claim(self, value: AnswerValue, is_lower_bound: bool = False) -> str:
        prefix = "at least " if is_lower_bound else ""
        return self.claim_template.format(prefix + self.format_value(value))


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class CapQuestion(AmountQuestion):
    """A limit, where the last band is no limit at all."""

    @property
    def metavar(self) -> str:
        return f"N|{NO_CAP}"

    def parse(self, text: str) -> AnswerValue:
        # -1 means no limit in n8n, which refuses to start with 0.
        if text.strip().casefold() in (NO_CAP, "no", "n", "unset", "off", "-1"):
            return NO_CAP
        try:
            return super().parse(text)
        except InputError as error:
            raise InputError(f"{error}, or {NO_CAP}") from None

    def get_band_index(self, value: AnswerValue) -> int:
        return len(self.bands) - 1 if value == NO_CAP else super().get_band_index(value)

    def format_value(self, value: AnswerValue) -> str:
        return NO_CAP if value == NO_CAP else super().format_value(value)

    def format_claim(self, value: AnswerValue, is_lower_bound: bool = False) -> str:
        return self.bands[-1].claim if value == NO_CAP else super().format_claim(value)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class NameQuestion(Question):
    """A person or a rota, where the last band is nobody."""

    claim_template: str

    @property
    def metavar(self) -> str:
        return f"NAME|{NOBODY}"

    @property
    def options(self) -> tuple[Band, ...]:
        return ()

    def parse(self, text: str) -> AnswerValue:
        name = " ".join(text.split())
        if not name or name.casefold() in ("y", "yes", "true"):
            raise InputError(f"give a name, or {NOBODY}")
        if len(name) > _MAX_NAME_LENGTH:
            raise InputError(f"a name has at most {_MAX_NAME_LENGTH} characters")
        normalized = name.casefold().strip(".?!-… ")
        return NOBODY if normalized == "n" or _NO_NAME.fullmatch(normalized) else redact(name)

    def get_band_index(self, value: AnswerValue) -> int:
        return int(value == NOBODY)

    def format_value(self, value: AnswerValue) -> str:
        return str(value)

    def format_claim(self, value: AnswerValue, is_lower_bound: bool = False) -> str:
        return self.bands[-1].claim if value == NOBODY else self.claim_template.format(value)
