"""Why executions are stuck. The diagnosis is repeated after each probe."""

from typing import ClassVar, override

from textual.binding import Binding

from advisor.analysis.diagnosis.causes import CAUSES
from advisor.analysis.diagnosis.runner import diagnose
from advisor.analysis.engine.context import Context
from advisor.reports.diagnosis import build_diagnosis_report
from advisor.reports.document import Report
from advisor.tui.report_screen import ReportScreen


class DiagnoseScreen(ReportScreen):
    HEADING = "Diagnose"
    REQUIRED_FACTS = CAUSES.list_required_facts()
    HELP = (
        "From n8n's editor a dozen faults look alike, and adding a worker helps with one of them. "
        "This page compares Redis, the database and the health checks over the last few seconds, "
        "and names the root cause first. It changes by itself once a fix has worked.\n\n"
        "“Likely” means that another cause would look the same; the line under it names the one "
        "look that settles it. A server that does not answer here counts as down only when n8n "
        "shows that it has lost it too.\n\n"
        "No fix is ever run for you. Copy a command with y, and read what to avoid first."
    )
    BINDINGS: ClassVar = [
        Binding("b", "app.open('procedure:stuck-in-queued')", "runbook", tooltip="With a timeline"),
        Binding("w", "app.open('watch')", "watch", tooltip="See the queue drain"),
        Binding("s", "app.open('sources')", "sources", tooltip="Connect more servers"),
    ]

    @override
    def build_report(self, context: Context) -> Report:
        return build_diagnosis_report(diagnose(context), reasons=True)
