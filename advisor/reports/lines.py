"""Renders blocks as styled lines, for both the text report and the TUI."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from advisor.reports import document
from advisor.reports.document import GLYPHS, Block, Chart, Heading, Item, Tone
from advisor.reports.sanitize import sanitize_line, sanitize_text

_BARS = "▁▂▃▄▅▆▇█"
_MARK_WIDTH = len("? unknown ")


class StyledLine(NamedTuple):
    text: str
    tone: Tone = "plain"
    prefix: str = ""
    """Precedes `text`. Wrapped lines are indented by its width."""
    prefix_tone: Tone = "plain"
    wraps: bool = True


def resample_max(values: Sequence[float], cells: int) -> list[float]:
    """Each cell takes the maximum of its values, so no spike is lost. Few values are repeated."""
    edges = (cell * len(values) // cells for cell in range(cells + 1))
    return [max(values[first : max(last, first + 1)]) for first, last in pairwise(edges)]


def render_bars(values: Sequence[float | None], maximum: float) -> str:
    """None is a space, since the lowest bar means zero."""
    last = len(_BARS) - 1
    return "".join(" " if v is None else _BARS[round(max(v, 0) / maximum * last)] for v in values)


def render_sparkline(values: Sequence[float], width: int = 60) -> str:
    if not values:
        return ""
    return render_bars(resample_max(values, min(width, len(values))), max(values) or 1)


def describe_chart_range(chart: Chart) -> str:
    span = f"{chart.start} to {chart.end}, " if chart.start else ""
    return f"{span}highest {round(max(chart.values, default=0), 2):,g}"


def needs_blank_line(previous: Block | None, block: Block) -> bool:
    if previous is None or isinstance(previous, Heading):
        return False
    return not (isinstance(previous, Item) and isinstance(block, Item))


def render_lines(block: Block) -> Iterator[StyledLine]:
    """Yields nothing for a table: its layout depends on the width, so Rich renders it."""
    match block:
        case Heading(text):
            yield StyledLine(sanitize_line(text), "heading")
        case document.Text(text, tone):
            yield from (StyledLine(line, tone) for line in _split_lines(text))
        case Item(text, mark, details, label, strong):
            prefix = f"{GLYPHS[mark]} {label or mark} ".ljust(_MARK_WIDTH) if mark else "• "
            tone = "strong" if strong else "plain"
            yield StyledLine(sanitize_line(text), tone, prefix, mark or "dim")
            for detail in details:
                for line in _split_lines(detail):
                    yield StyledLine(line, "dim", " " * len(prefix))
        case document.Command(text, label):
            if label:
                yield StyledLine(f"# {sanitize_line(label)}", "dim")
            yield from (StyledLine(line, "command", wraps=False) for line in _split_lines(text))
        case Chart(title, values):
            yield StyledLine(sanitize_line(f"{title} ({describe_chart_range(block)})"))
            yield StyledLine(render_sparkline(values), "command", wraps=False)
        case document.Preformatted(text):
            yield from (StyledLine(line, wraps=False) for line in _split_lines(text))


def _split_lines(text: str) -> list[str]:
    return sanitize_text(text).split("\n")
