"""Renders a report as Markdown."""

import re
from collections.abc import Sequence

from advisor.reports import document
from advisor.reports.document import GLYPHS, Block, Heading, Item, Report, Text
from advisor.reports.lines import describe_chart_range, needs_blank_line, render_sparkline
from advisor.reports.sanitize import sanitize_line, sanitize_text

# An underscore inside a word is not emphasis, and n8n's setting names contain many.
_MARKUP = re.compile(r"[\\`*\[\]<>|#~&$@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )")


def render_markdown(report: Report) -> str:
    output = [f"# {_escape_text(report.title)}", ""]
    for previous, block in zip((None, *report.blocks), report.blocks, strict=False):
        if needs_blank_line(previous, block) or isinstance(previous, Heading):
            output.append("")
        output.append(_render_block(block))
    return "\n".join(output)


def _render_block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"## {_escape_text(text)}"
        case Text(text, tone):
            body = "\n".join(_escape_text(part) for part in text.split("\n"))
            return f"**{body}**" if tone == "strong" else body
        case Item(text, mark, details, label, strong):
            prefix = f"{GLYPHS[mark]} **{_escape_text(label or mark)}** " if mark else ""
            body = f"**{_escape_text(text)}**" if strong else _escape_text(text)
            return "\n  - ".join([f"- {prefix}{body}", *map(_escape_text, details)])
        case document.Command(text, label):
            return (f"{_escape_text(label)}\n\n" if label else "") + _render_code(text)
        case document.Table(columns, rows, numeric):
            rule = "|".join("--:" if index in numeric else "---" for index in range(len(columns)))
            return "\n".join([_render_row(columns), f"|{rule}|", *map(_render_row, rows)])
        case document.Chart(title, values):
            caption = _escape_text(f"{title} ({describe_chart_range(block)})")
            return f"{caption}\n\n{_render_code(render_sparkline(values))}"
        case document.Preformatted(text):
            return _render_code(text)


def _render_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_escape_text, cells))} |"


def _escape_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", sanitize_line(text).strip())


def _render_code(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{sanitize_text(text)}\n{fence}"
