"""A screen that shows one report."""

from typing import override

from textual.app import ComposeResult

from advisor.analysis.engine.context import Context
from advisor.reports.document import Report
from advisor.tui.base_screen import BaseScreen
from advisor.tui.widgets.report import ReportView, build_loading_item


class ReportScreen(BaseScreen):
    AUTO_FOCUS = "ReportView"

    _has_report = False

    def build_report(self, context: Context) -> Report:
        """Called in a thread, after each probe."""
        raise NotImplementedError

    def _show_report(self, report: Report) -> None:
        self._has_report = True
        self.query_one(ReportView).set_blocks(report.blocks)

    @override
    def is_loading(self) -> bool:
        return not self._has_report

    @override
    def compose_body(self) -> ComposeResult:
        yield ReportView([build_loading_item("Working it out")])

    @override
    def refresh_data(self) -> None:
        context = self.session.get_context()
        self.submit_job(lambda: self.build_report(context), self._show_report, "report")
