"""A worksheet answer with its source."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from advisor.analysis.engine.context import AnswerValue


@dataclass(frozen=True, slots=True)
class SourcedAnswer:
    value: AnswerValue | None
    """None when `source` is evidence for the user but does not determine the answer."""
    source: str
    at: datetime | None = None
    lower_bound_reason: str | None = None
    """Why the real value may be higher than `value`. None if `value` is exact."""

    @property
    def is_lower_bound(self) -> bool:
        return self.lower_bound_reason is not None


type SourcedAnswers = Mapping[str, SourcedAnswer]
"""By question id."""
