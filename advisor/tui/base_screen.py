"""The base class of the screens: the bars, the common bindings and background jobs."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, ClassVar, override

from textual import getters
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.events import ScreenResume
from textual.screen import Screen

from advisor.common.errors import InputError
from advisor.reports.sanitize import sanitize_line
from advisor.tui.background import JobRunner
from advisor.tui.base_app import BaseApp
from advisor.tui.screen_registry import PROCEDURE_PREFIX
from advisor.tui.widgets.bars import KeyBar, TopBar

if TYPE_CHECKING:
    from advisor.actions.session import Session
    from advisor.procedures.record import Record
    from advisor.procedures.store import RecordFile
    from advisor.reports.document import Command


class BaseScreen(Screen[None]):
    HEADING: ClassVar[str] = ""
    HELP: ClassVar[str] = ""
    """The paragraphs that `?` shows. The list of keys is generated from the bindings."""
    REQUIRED_FACTS: ClassVar[tuple[str, ...]] = ()
    """Loaded in the background when the screen opens, and again on `r`."""
    BINDINGS: ClassVar = [
        Binding("y", "copy_command", "copy", tooltip="Copy a command, and show it unwrapped"),
        Binding("r", "probe_again", "probe again", show=False),
        Binding("question_mark", "show_help", "help", priority=True),
        Binding("escape", "go_back", "back"),
        Binding("q", "app.quit", "quit"),
        Binding("ctrl+x", "cancel_loads", "cancel a long read", show=False),
    ]

    app = getters.app(BaseApp)
    screen_id: str | None = None

    def __init__(self) -> None:
        super().__init__()
        self.job_runner = JobRunner(self, self.app.show_error, self.redraw_top_bar)
        self.submit_job = self.job_runner.submit_job
        self.open_screen = self.app.open_screen

    @property
    def session(self) -> Session:
        assert self.app.session is not None, "only HomeScreen is shown while session is None"
        return self.app.session

    @property
    def file(self) -> RecordFile:
        """The record file that this screen writes to."""
        return self.session.file

    def compose_body(self) -> ComposeResult:
        yield from ()

    def refresh_data(self) -> None:
        """Called when the screen becomes active, and after each session update."""

    def is_loading(self) -> bool:
        """True until the content that the screen's keys act on is shown. They wait for it."""
        return False

    def get_heading(self) -> str:
        return self.HEADING

    def get_help_text(self) -> str:
        return self.HELP

    def list_commands(self) -> Sequence[Command]:
        """The commands that `y` can copy: those of every `ReportView` on the screen."""
        return [command for view in self.query("ReportView") for command in view.commands]  # type: ignore[attr-defined]

    def try_action(self, action: Callable[[], object]) -> bool:
        """Returns False, and shows a notification, if `action` raises an `InputError`."""
        try:
            action()
        except InputError as error:
            self.app.show_error(error)
            return False
        return True

    def save_record(self, edit: Callable[[Record], object]) -> bool:
        """Applies `edit` and saves the record, with this screen as the one to resume at."""

        def apply_edit(record: Record) -> None:
            edit(record)
            record.screen_id = self.screen_id

        self.session.latest_file = self.file
        return self.try_action(lambda: self.file.change(apply_edit))

    @override
    def compose(self) -> ComposeResult:
        yield TopBar(self._render_top_bar)
        yield from self.compose_body()
        yield KeyBar()

    def on_screen_resume(self, event: ScreenResume) -> None:
        # Each widget was styled on mount. Restyling adds 20% to the time to open a screen.
        event.refresh_styles = False
        if self.app.session:
            self.session.poller.request_facts(*self.REQUIRED_FACTS)
        self.refresh_screen()

    def refresh_screen(self) -> None:
        if self.app.session:
            self.refresh_data()
        self.redraw_top_bar()

    def _render_top_bar(self, width: int) -> list[Content]:
        """The heading and the stack's status, and a second row during a cutover."""
        heading = sanitize_line(self.get_heading())
        title = Content.assemble(("n8n-advisor", "bold"), f" › {heading}" if heading else "")
        if self.app.session is None:
            return [title]
        from advisor.tui.status import format_cutover_status, format_stack_status

        now = datetime.now(UTC)
        status = format_stack_status(self.session, now)
        for job_status in filter(None, self.job_runner.blocking_jobs.values()):
            status = Content.assemble((f"{job_status}…", "bold"), " · ", status)
        title = title.truncate(max(0, width - status.cell_length - 1), ellipsis=True, pad=True)
        is_cutover = self.screen_id == f"{PROCEDURE_PREFIX}cutover"
        return [title + " " + status, *format_cutover_status(self.file, now, is_cutover)]

    def redraw_top_bar(self) -> None:
        self.query_one(TopBar).redraw()

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "copy_command":
            return bool(self.list_commands())
        if action == "go_back":
            return len(self.app.screen_stack) > 1
        return True

    def action_go_back(self) -> None:
        self.app.pop_screen()

    def action_probe_again(self) -> None:
        if self.app.session and self.try_action(self.session.refresh):
            self.session.poller.request_facts(*self.REQUIRED_FACTS, reload=True)
            self.notify("Probing again", timeout=1)

    def action_cancel_loads(self) -> None:
        if self.app.session:
            self.session.poller.cancel_loads()

    def action_copy_command(self) -> None:
        from advisor.tui.widgets.dialogs import choose_command

        choose_command(self.list_commands())

    def action_show_help(self) -> None:
        from advisor.tui.widgets.dialogs import show_help

        show_help(self, self.get_heading(), self.get_help_text())
