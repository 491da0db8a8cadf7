"""The base class of the two workflow screens: their source, search, list and detail view."""

from collections.abc import Callable, Sequence
from typing import ClassVar, override

from rich.cells import set_cell_size
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import OptionList

from advisor.actions.workflows import open_workflow_files
from advisor.analysis.workflows.runner import run_workflow_rules
from advisor.common.paths import parse_path
from advisor.models.unavailable import Unavailable, is_pending
from advisor.models.workflow import Workflow, WorkflowSet
from advisor.reports.document import Block, Item, Text
from advisor.reports.sanitize import sanitize_line
from advisor.reports.workflows import sort_by_run_count
from advisor.tui.base_screen import BaseScreen
from advisor.tui.widgets.dialogs import InputDialog
from advisor.tui.widgets.menu import Menu, MenuEntry
from advisor.tui.widgets.report import ReportView

type _Formatter[T] = Callable[[T], tuple[str, str]]
"""Returns a menu entry's title and summary."""

_MAX_ENTRIES = 100


def build_entries[T](items: Sequence[T], formatter: _Formatter[T]) -> list[MenuEntry]:
    """Entries for the first `_MAX_ENTRIES` items, and a line that counts the rest."""
    rows = map(formatter, items[:_MAX_ENTRIES])
    entries = [MenuEntry(str(index), *row) for index, row in enumerate(rows)]
    if (hidden_count := len(items) - _MAX_ENTRIES) > 0:
        entries.append(MenuEntry(None, f"and {hidden_count:,} more; / searches them all"))
    return entries


def fit_text(text: str, width: int) -> str:
    line = sanitize_line(text)
    cropped = set_cell_size(line, width)
    return cropped if cropped.startswith(line) else set_cell_size(line, width - 1) + "…"


class WorkflowListScreen(BaseScreen):
    REQUIRED_FACTS = ("workflows",)
    AUTO_FOCUS = "Menu"
    BINDINGS: ClassVar = [
        Binding("slash", "search", "search"),
        Binding("o", "open_files", "open files", tooltip="Read exported workflows instead"),
    ]

    search = ""
    listed: Sequence[Workflow] = ()
    """The workflow of each menu entry, whose id is its index."""
    _source: WorkflowSet | Unavailable | None = None

    @property
    def workflows(self) -> WorkflowSet | None:
        return self._source if isinstance(self._source, WorkflowSet) else None

    def build_list(self, workflows: WorkflowSet) -> tuple[Block, list[MenuEntry]]:
        """Returns the headline and the menu entries."""
        raise NotImplementedError

    def build_detail(self, workflows: WorkflowSet, entry_id: str | None) -> Sequence[Block]:
        raise NotImplementedError

    def list_matches(self, source: WorkflowSet, formatter: _Formatter[Workflow]) -> list[MenuEntry]:
        """Entries for the workflows that match `search`, the most often run first."""
        ranked = sort_by_run_count(source)
        self.listed = [workflow for workflow in ranked if self.search in workflow.name.casefold()]
        return build_entries(self.listed, formatter)

    @override
    def compose_body(self) -> ComposeResult:
        yield ReportView(id="answer", can_focus=False)
        yield Menu()
        yield ReportView(id="detail")

    @override
    def refresh_data(self) -> None:
        source = self.app.workflow_selection.files or self.session.get_context().workflows
        is_same_error = isinstance(source, Unavailable) and source == self._source
        if source is not self._source and not is_same_error:
            self._source = source
            self.redraw_list()

    @override
    def is_loading(self) -> bool:
        return is_pending(self._source)

    def on_resize(self) -> None:
        self.redraw_list()

    def redraw_list(self) -> None:
        if self.workflows is not None:
            headline, entries = self.build_list(self.workflows)
            blocks = [headline]
        else:
            hint = Text("Press o to read exported workflows from a file or folder.")
            blocks, entries = [Item(str(self._source or "reading"), "unknown"), hint], []
        self.query_one("#answer", ReportView).set_blocks(blocks)
        self.query_one(Menu).set_entries(entries)
        self._show_detail()
        self.refresh_bindings()

    def action_search(self) -> None:
        def set_search(text: str) -> None:
            self.search = text.casefold()
            self.redraw_list()

        InputDialog("Search", "Text", self.search, set_search).show()

    def action_open_files(self) -> None:
        text = "Leave it empty to go back to the stack's own workflows."
        title, path = "Exported workflows", self.app.workflow_selection.path
        InputDialog(title, "File or folder", path, self._open_files, text, "workflows.json").show()

    @override
    def action_probe_again(self) -> None:
        if self.app.workflow_selection.files:
            self._open_files(self.app.workflow_selection.path)
        super().action_probe_again()

    def _open_files(self, path: str) -> None:
        cache, selection = self.session.poller.cache, self.app.workflow_selection

        def read_files() -> WorkflowSet | None:
            if not path:
                return None
            files = open_workflow_files([parse_path(path)])
            cache.get(run_workflow_rules, files)  # In this thread, so that no key waits for it.
            return files

        def show_files(files: WorkflowSet | None) -> None:
            selection.path, selection.files = path, files
            self.refresh_data()

        self.submit_job(read_files, show_files, "files", "reading")

    @on(OptionList.OptionHighlighted)
    def _show_detail(self) -> None:
        workflows, entry_id = self.workflows, self.query_one(Menu).current_id
        blocks = self.build_detail(workflows, entry_id) if workflows else []
        self.query_one("#detail", ReportView).set_blocks(blocks)
