"""The findings in workflows, and the statistics of their executions."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, override

from textual.binding import Binding
from textual.widgets import OptionList

from advisor.analysis.engine.finding import Finding
from advisor.analysis.workflows.coverage import list_coverage_notes
from advisor.analysis.workflows.runner import format_finding, run_workflow_rules
from advisor.models.workflow import Workflow, WorkflowSet
from advisor.reports import workflows as workflow_report
from advisor.reports.document import GLYPHS, Block, Item, Text
from advisor.reports.findings import MARKS
from advisor.tui.screens.workflow_list import WorkflowListScreen, build_entries, fit_text
from advisor.tui.widgets.dialogs import TextDialog
from advisor.tui.widgets.menu import MenuEntry

_RULE_WIDTH = 25
_CELL_WIDTHS = (7, 7, 5, 7, 6, 7, 7, 7)
_MAX_WIDTH = 140


class WorkflowsScreen(WorkflowListScreen):
    HEADING = "Workflows"
    HELP = """
        More workers run a bad workflow faster. These rules find what loses data, does a write
        twice, holds a slot, breaks on a second worker or fills memory.

        With a database, the published versions are checked, not the drafts, and the newest
        executions are read to count the items that each Merge got and passed on. Only counts are
        kept, never what the items hold.

        An error is proven or can cost money. A warning is a fault in the graph. A note may be
        harmless, depending on data that the graph does not show. Within each, the workflow that
        runs most often comes first.

        To live with a finding, write "n8n-advisor: ignore RULE reason" in the node's notes.
        Tab moves to the details, to scroll them. Enter asks whether to keep, split or move the
        workflow.
    """
    BINDINGS: ClassVar = [
        Binding("t", "switch", "runs", tooltip="Switch between findings and each workflow's runs"),
        Binding("g", "show_coverage", "gaps", tooltip="What was not read"),
        Binding("v", "app.open('procedure:ready-for-volume')", "ready for volume", show=False),
    ]

    _shows_runs = False
    _findings: Sequence[Finding] = ()

    @override
    def build_list(self, workflows: WorkflowSet) -> tuple[Block, list[MenuEntry]]:
        width = min(self.size.width or 80, _MAX_WIDTH) - 5
        findings = self.session.poller.cache.get(run_workflow_rules, workflows)
        if self._shows_runs:
            header = MenuEntry(None, _format_row("Workflow", workflow_report.COLUMNS, width, 2))
            rows = self.list_matches(workflows, partial(_format_runs, workflows, width))
            entries = [header, *rows]
        else:
            self._findings = [*filter(self._is_match, findings)] if self.search else findings
            self.listed = [workflows.workflows[match.workflow_index] for match in self._findings]
            entries = build_entries(self._findings, partial(_format_finding_entry, width))
        if self.search:
            entries.insert(0, MenuEntry(None, f'Only those with "{self.search}"; / changes that'))
        return workflow_report.build_workflows_headline(workflows, findings), entries

    @override
    def build_detail(self, workflows: WorkflowSet, entry_id: str | None) -> Sequence[Block]:
        if entry_id is None:
            return [Text("t shows each workflow's runs; v opens Ready for volume.", "dim")]
        workflow = self.listed[int(entry_id)]
        if self._shows_runs:
            return workflow_report.build_activity_blocks(workflow, workflows.get_activity(workflow))
        return workflow_report.build_finding_blocks(workflows, self._findings[int(entry_id)])

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option.id:
            self.app.workflow_selection.workflow = self.listed[int(event.option.id)]
            self.open_screen("placement")

    def action_switch(self) -> None:
        self._shows_runs = not self._shows_runs
        self.redraw_list()

    def action_show_coverage(self) -> None:
        notes = list_coverage_notes(self.workflows) if self.workflows else []
        blocks = [Item(note) for note in notes or ["Nothing was skipped."]]
        TextDialog("What was not read", blocks).show()

    def _is_match(self, finding: Finding) -> bool:
        text = f"{finding.severity} {finding.rule} {format_finding(finding)}"
        return self.search in text.casefold()


def _format_finding_entry(width: int, finding: Finding) -> tuple[str, str]:
    severity = finding.severity
    state = "– waived " if finding.waived else f"{GLYPHS[MARKS[severity]]} {severity:7}"
    location_width = max(20, width - _RULE_WIDTH - 12)
    location = fit_text(f"{finding.workflow_name} › {finding.subject}", location_width)
    return f"{state} {finding.rule:{_RULE_WIDTH}}{location}", ""


def _format_runs(workflows: WorkflowSet, width: int, workflow: Workflow) -> tuple[str, str]:
    cells = workflow_report.format_activity_cells(workflows.get_activity(workflow))
    return _format_row(workflow.name, cells, width), ""


def _format_row(name: str, cells: Sequence[str], width: int, indent: int = 0) -> str:
    numbers = "".join(map(str.rjust, cells, _CELL_WIDTHS, strict=True))
    return fit_text(name, max(10, min(60, width - sum(_CELL_WIDTHS))) + indent) + numbers
