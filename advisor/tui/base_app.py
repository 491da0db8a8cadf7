"""The state and services of the app that screens use. `AdvisorApp` adds the navigation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, override

from textual.app import App

from advisor.common.errors import InputError
from advisor.common.redaction import redact
from advisor.reports.sanitize import sanitize_text
from advisor.tui.background import JobRunner

if TYPE_CHECKING:
    from advisor.actions.session import Session
    from advisor.models.workflow import Workflow, WorkflowSet


@dataclass
class WorkflowSelection:
    """The opened files and the selected workflow, shared by the two workflow screens."""

    path: str = ""
    files: WorkflowSet | None = None
    workflow: Workflow | None = None


class BaseApp(App[InputError | None]):
    def __init__(self) -> None:
        super().__init__()
        self.session: Session | None = None
        self.job_runner = JobRunner(self, self.show_error)
        self.workflow_selection = WorkflowSelection()
        self._on_session_open: Callable[[], object] | None = None

    @property
    def is_opening_screen(self) -> bool:
        return self._on_session_open is not None or bool(self.job_runner.blocking_jobs)

    def open_screen(self, screen_id: str) -> None:
        """`screen_id` is a key of `SCREENS`, or `procedure:<id>`."""
        raise NotImplementedError

    def call_when_open(self, callback: Callable[[], object]) -> None:
        """Calls `callback` now, or once the session is open."""
        if self.session is None:
            self._on_session_open = callback
        else:
            callback()

    def show_error(self, error: InputError | str) -> None:
        self.notify(str(error), severity="error", timeout=12)

    @override
    def notify(self, message: str, **options: Any) -> None:
        """Disables markup, since `message` often quotes user input."""
        options["markup"] = False
        super().notify(sanitize_text(redact(message)), **options)
