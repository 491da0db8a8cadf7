"""Prints a report in the requested format, and maps its status to an exit code."""

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from advisor.reports.document import Report

EXIT_CODES = {"pass": 0, "warn": 0, "fail": 1, "bad input": 2, "unknown": 3}


def emit_report(report: Report, output_format: str) -> int:
    if output_format != "text" and hasattr(sys.stdout, "reconfigure"):
        # These formats are saved or parsed, so no character may be replaced with "?".
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    print(_render_report(report, output_format), flush=True)
    return EXIT_CODES[report.status]


def print_notice(text: str) -> None:
    from advisor.reports.sanitize import sanitize_line

    print(f"n8n-advisor: {sanitize_line(text)}", file=sys.stderr)


def _render_report(report: Report, output_format: str) -> str:
    if output_format == "json":
        from advisor.reports.json import render_json

        return render_json(report.data)
    if output_format == "markdown":
        from advisor.reports.markdown import render_markdown

        return render_markdown(report)
    from advisor.reports.text import render_text

    if not sys.stdout.isatty():
        return render_text(report)
    width = os.get_terminal_size().columns
    return render_text(report, width, colour=not os.environ.get("NO_COLOR"))
