"""Lays a report's blocks out as rows of a given width."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from advisor.reports import lines
from advisor.reports.document import Block, Chart, Command, Table, Tone
from advisor.reports.lines import StyledLine
from advisor.reports.sanitize import sanitize_line
from advisor.reports.table import build_rich_table
from advisor.tui.widgets.chart import get_plot_width, render_chart

type StyledRow = tuple[tuple[str, Tone], ...]

_CHART_HEIGHT = 8
_CONSOLE = Console()


def iter_rows(blocks: Sequence[Block], width: int) -> Iterator[StyledRow]:
    previous: Block | None = None
    for block in blocks:
        if lines.needs_blank_line(previous, block):
            yield ()
        previous = block
        match block:
            case Table():
                yield from _render_table(block, width)
            case Chart(title, values) if len(values) > 1:
                caption = f"{sanitize_line(title)} ({lines.describe_chart_range(block)})"
                yield from _wrap_line(StyledLine(caption), width)
                yield from (((row, "command"),) for row in _render_values(values, width))
            case Command():
                for line in lines.render_lines(block):
                    quoted = line._replace(prefix="│ ", prefix_tone="dim", wraps=True)
                    yield from _wrap_line(quoted, width, "│   ")
            case _:
                for line in lines.render_lines(block):
                    yield from _wrap_line(line, width)


def _wrap_line(line: StyledLine, width: int, indent: str = "") -> Iterator[StyledRow]:
    prefix, indent = line.prefix, indent or " " * cell_len(line.prefix)
    text_width = max(10, width - cell_len(indent))
    if cell_len(line.text) <= text_width:
        parts = [line.text]
    elif line.wraps:
        parts = [part.plain for part in Text(line.text).wrap(_CONSOLE, text_width, overflow="fold")]
    else:
        parts = chop_cells(line.text, text_width)
    for part in parts:
        yield (prefix, line.prefix_tone), (part, line.tone)
        prefix = indent


def _render_table(block: Table, width: int) -> Iterator[StyledRow]:
    options = _CONSOLE.options.update_width(width)
    for row in _CONSOLE.render_lines(build_rich_table(block), options):
        yield tuple((text, "strong" if style and style.bold else "plain") for text, style, _ in row)


def _render_values(values: Sequence[float], width: int) -> list[str]:
    top = max(values) or 1
    label = f"{round(top, 2):,g}"
    cells = lines.resample_max(values, max(1, get_plot_width(width, label)))
    return render_chart(cells, top, label, _CHART_HEIGHT)
