"""The error for a rule that the available facts cannot decide."""

from dataclasses import KW_ONLY, dataclass

from advisor.models.unavailable import Unavailable


@dataclass(unsafe_hash=True)
class InconclusiveError(Exception):
    """A deployment rule records one and continues; a cause or a check raises it."""

    reason: str
    _: KW_ONLY
    fact: Unavailable | None = None
    """The unavailable fact, if that is the reason."""
    suspect: bool = False
    """There is a symptom of the cause, so the stack is not called healthy."""
    rule: str = ""
    file: str = ""
    subject: str = ""

    def __str__(self) -> str:
        return str(self.fact or self.reason)


def require_value[T](fact: T | Unavailable) -> T:
    if isinstance(fact, Unavailable):
        raise InconclusiveError(fact.detail, fact=fact)
    return fact
