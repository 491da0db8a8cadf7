"""The lists of checklists and of runbooks."""

from operator import attrgetter
from typing import ClassVar, override

from textual.app import ComposeResult
from textual.widgets import OptionList

from advisor.procedures.attempts import CUTOVER
from advisor.procedures.outcome import derive_outcome
from advisor.procedures.progress import count_closed_steps, list_unfinished
from advisor.procedures.schema import Procedure
from advisor.reports.document import Text
from advisor.tui.base_screen import BaseScreen
from advisor.tui.screen_registry import PROCEDURE_PREFIX
from advisor.tui.widgets.menu import Menu, MenuEntry
from advisor.tui.widgets.report import ReportView


class CatalogScreen(BaseScreen):
    KIND: ClassVar[str]
    AUTO_FOCUS = "Menu"

    @override
    def compose_body(self) -> ComposeResult:
        yield Menu()
        yield ReportView()

    @override
    def refresh_data(self) -> None:
        procedures = self.session.procedures.values()
        included = {step.include for procedure in procedures for step in procedure.steps}
        entries = [
            MenuEntry(procedure.id, procedure.title, self._format_state(procedure))
            for procedure in sorted(procedures, key=attrgetter("order", "title"))
            if procedure.kind == self.KIND and procedure.id not in included
        ]
        self.query_one(Menu).set_entries(entries)

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        procedure = self.session.procedures[event.option.id or ""]
        self.query_one(ReportView).set_blocks([Text(" ".join(procedure.summary.split()))])

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.open_screen(f"{PROCEDURE_PREFIX}{event.option.id}")

    def _format_state(self, procedure: Procedure) -> str:
        record = self.session.get_selector(procedure).file.record
        run = record.procedures.get(procedure.id)
        if procedure.id == CUTOVER and derive_outcome(record) == "rolled-back":
            return "! rolled back"
        if run is None or not (closed_count := count_closed_steps(run)):
            is_required = record.verdict and procedure.id in record.verdict.requires
            return "! your verdict requires it" if is_required else ""
        return f"· {closed_count} of its steps closed" if list_unfinished(run) else "✓ finished"


class ChecklistsScreen(CatalogScreen):
    HEADING = "Checklists"
    HELP = """
        A checklist's steps go into the record, each with who closed it, when, and on what
        evidence. Once a step is closed, the rest must be finished before sign-off.

        --checklist FILE adds your own, or adds steps to one of these.
    """
    KIND = "checklist"


class RunbooksScreen(CatalogScreen):
    HEADING = "Runbooks"
    HELP = """
        A runbook answers its own questions from the probes, and asks you only where it cannot
        see. The run is saved as an incident record with a timeline, which Review exports as
        Markdown.
    """
    KIND = "runbook"
