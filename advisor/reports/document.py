"""The blocks that every report consists of.

No string in a block is markup: the text, Markdown and TUI renderers escape all of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from advisor.analysis.engine.check_result import Status

type Mark = Status | Literal["note"]
type Tone = Mark | Literal["plain", "strong", "dim", "heading", "command"]

GLYPHS: Mapping[Mark, str] = {"pass": "✓", "warn": "!", "fail": "✗", "unknown": "?", "note": "·"}


@dataclass(frozen=True, slots=True)
class Heading:
    text: str


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True, slots=True)
class Item:
    """A bullet, or with `mark` a glyph and a label: "✓ pass  Redis asks for a password"."""

    text: str
    mark: Mark | None = None
    details: Sequence[str] = ()
    label: str = ""
    """Replaces the name of `mark`, as "error" does for "fail"."""
    strong: bool = False


@dataclass(frozen=True, slots=True)
class Command:
    """Shell or configuration text to copy: `y` in the TUI, never wrapped in a pipe."""

    text: str
    label: str = ""


@dataclass(frozen=True, slots=True)
class Table:
    columns: Sequence[str]
    """All empty for a table of names and values with no header."""
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()
    """The indexes of the right-aligned columns."""


@dataclass(frozen=True, slots=True)
class Chart:
    """Values at equal time intervals: a plot in the TUI, a sparkline elsewhere."""

    title: str
    values: Sequence[float]
    start: str = ""
    end: str = ""


@dataclass(frozen=True, slots=True)
class Preformatted:
    """Fixed-width text, such as a heat map."""

    text: str


type Block = Heading | Text | Item | Command | Table | Chart | Preformatted


@dataclass(frozen=True, slots=True)
class Report:
    title: str
    blocks: Sequence[Block]
    """The conclusion first, then the evidence."""
    data: Mapping[str, object] = field(default_factory=dict)
    """What `--format json` prints."""
    status: Status = "pass"
    """Sets the exit code: 0 for pass and warn, 1 for fail, 3 for unknown."""
