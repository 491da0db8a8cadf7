"""Renders a report as text, for a terminal or a pipe."""

from collections.abc import Iterator, Mapping

from advisor.reports.document import Report, Table, Tone
from advisor.reports.lines import StyledLine, needs_blank_line, render_lines

_SGR: Mapping[Tone, str] = {
    "pass": "32",
    "warn": "33",
    "fail": "1;31",
    "unknown": "35",
    "note": "36",
    "strong": "1",
    "dim": "2",
    "heading": "1;4",
    "command": "36",
}
_PIPE_WIDTH = 200


def render_text(report: Report, width: int | None = None, colour: bool = False) -> str:
    """Without `width`, no line is wrapped, so that `grep` matches complete sentences."""
    output: list[str] = []
    for previous, block in zip((None, *report.blocks), report.blocks, strict=False):
        if needs_blank_line(previous, block):
            output.append("")
        if isinstance(block, Table):
            output.extend(_render_table(block, width or _PIPE_WIDTH))
        for line in render_lines(block):
            output.extend(_wrap_line(line, width, colour))
    return "\n".join(output)


def _wrap_line(line: StyledLine, width: int | None, colour: bool) -> Iterator[str]:
    parts = [line.text]
    if width and line.wraps and len(line.prefix) + len(line.text) > width:
        import textwrap

        text_width = max(20, width - len(line.prefix))
        parts = textwrap.wrap(line.text, text_width, break_long_words=False, break_on_hyphens=False)
    prefix = _apply_tone(line.prefix, line.prefix_tone, colour)
    for part in parts:
        yield prefix + _apply_tone(part, line.tone, colour)
        prefix = " " * len(line.prefix)


def _apply_tone(text: str, tone: Tone, colour: bool) -> str:
    return f"\x1b[{_SGR[tone]}m{text}\x1b[0m" if colour and text and tone in _SGR else text


def _render_table(block: Table, width: int) -> Iterator[str]:
    # Rich takes longer to import than most reports take to build.
    from rich.console import Console

    from advisor.reports.table import build_rich_table

    for segments in Console(width=width).render_lines(build_rich_table(block), pad=False):
        yield "".join(segment.text for segment in segments).rstrip()
