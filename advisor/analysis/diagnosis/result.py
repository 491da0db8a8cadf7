"""The result of diagnosing a stack."""

from collections.abc import Mapping
from dataclasses import dataclass

from advisor.analysis.engine.finding import Finding
from advisor.analysis.mode import Mode


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    verdict: str
    """`healthy`, `unknown`, or the id of the first cause."""
    summary: str
    mode: str
    """`unknown` when only the files show it."""
    main_mode: Mode
    span_s: float
    """The time that the samples span."""
    causes: tuple[Finding, ...]
    """The root cause first."""
    ruled_out: Mapping[str, str]
    unchecked: Mapping[str, str]
    unknowns: tuple[str, ...]
    """Configured servers that could not be read, and symptoms that no cause explains."""
    notes: tuple[str, ...]
