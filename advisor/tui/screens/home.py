"""The first screen: the main menu, and the status of each source."""

from typing import override

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import OptionList, Static

from advisor.common.paths import parse_path
from advisor.reports.sanitize import sanitize_line
from advisor.tui.base_screen import BaseScreen
from advisor.tui.screen_registry import PROCEDURE_PREFIX, SCREENS
from advisor.tui.widgets.menu import Menu, MenuEntry

_ANOTHER_RECORD = "another record"
_STATUS_COLOURS = {"pass": "success", "warn": "warning", "fail": "error", "unknown": "accent"}


def _build_entries(*screen_ids: str) -> list[MenuEntry]:
    return [MenuEntry(name, SCREENS[name].title, SCREENS[name].summary) for name in screen_ids]


_ENTRIES = [
    MenuEntry(None, "Plan and cut over"),
    *_build_entries("worksheet", "sizing", "deployment", "workflows"),
    MenuEntry(f"{PROCEDURE_PREFIX}cutover", "Cut over", "Ten steps, with live checks"),
    MenuEntry(None, "Diagnose"),
    *_build_entries("diagnose", "runbooks", "watch"),
    MenuEntry(None, "Review"),
    *_build_entries("review"),
    MenuEntry(None, "More"),
    *_build_entries("sources", "checklists", "history", "load", "retention", "isolation"),
    *_build_entries("placement"),
    MenuEntry(_ANOTHER_RECORD, "Another record", "Open or start one, by its file name"),
]


class HomeScreen(BaseScreen):
    HELP = """
        n8n-advisor says whether an n8n should move to queue mode, sizes the fleet, walks the
        cutover, and names why executions are stuck. It only reads: commands are yours to copy
        and run.

        It works with no connection, from typed answers. Each source that you connect answers
        more by itself; Sources shows how.

        What you answer and do is saved after every change, in the record named at the foot of
        this screen. Start the program again and it resumes where you were.
    """
    AUTO_FOCUS = "Menu"

    @override
    def compose_body(self) -> ComposeResult:
        yield Menu(_ENTRIES)
        yield Static("\n\n\n\n", id="sources")

    @override
    def refresh_data(self) -> None:
        from advisor.reports.document import GLYPHS
        from advisor.reports.sources import describe_record_file, list_source_statuses

        sources = list_source_statuses(self.session.get_context())
        is_unconfirmed = bool(self.session.cutover_selector.mismatch)
        record = describe_record_file(self.file, is_unconfirmed=is_unconfirmed)
        rows = []
        for name, status, state, summary, _ in (*sources, record):
            mark = f"{GLYPHS[status]} {state:<10}", f"$text-{_STATUS_COLOURS.get(status, 'muted')}"
            rows.append(Content.assemble(f"{name:<9}", mark, sanitize_line(summary)))
        self.query_one("#sources", Static).update(Content("\n").join(rows), layout=False)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option.id != _ANOTHER_RECORD:
            self.open_screen(event.option.id or "")
        else:
            self.app.call_when_open(self._prompt_record)

    def _prompt_record(self) -> None:
        from advisor.tui.widgets.dialogs import InputDialog

        def switch_record(text: str) -> None:
            self.session.switch_record(parse_path(text))

        path = self.file.path or "n8n-cutover.toml"
        InputDialog("Open or start a record", "File", path, switch_record).show()
