"""The last 30 days of executions."""

from typing import ClassVar, override

from textual.binding import Binding

from advisor.analysis.engine.context import Context
from advisor.reports.document import Report
from advisor.reports.history import build_history_report
from advisor.tui.report_screen import ReportScreen


class HistoryScreen(ReportScreen):
    HEADING = "History"
    HELP = """
        These are the executions of the last 30 days that take a worker's slot, read from n8n's
        database. Deleted rows and sub-workflows are left out, and so are manual runs unless they
        are offloaded to workers.

        A wait is the time from creation to start. In regular mode nothing waits unless a
        concurrency cap is set, so the peak says more.

        Time parked in a Wait node holds no slot, and a crashed run ends when n8n notices, not
        when it stopped. Such runs count with their workflow's median run time.

        The busiest hour is the one whose arrivals took the most slot time.
    """
    REQUIRED_FACTS = ("history",)
    BINDINGS: ClassVar = [
        Binding("w", "app.open('load')", "who causes the load"),
        Binding("s", "app.open('sizing')", "size"),
        Binding("c", "app.open('sources')", "sources"),
    ]

    @override
    def build_report(self, context: Context) -> Report:
        return build_history_report(context.history)
