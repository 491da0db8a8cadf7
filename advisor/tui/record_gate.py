"""Keeps the screens that use a record closed until it is matched to the connected stack."""

from typing import TYPE_CHECKING

from advisor.common.errors import InputError
from advisor.tui.base_app import BaseApp
from advisor.tui.screen_registry import PROCEDURE_PREFIX
from advisor.tui.widgets.menu import MenuEntry

if TYPE_CHECKING:
    from advisor.actions.record_selector import RecordSelector
    from advisor.actions.session import Session
    from advisor.analysis.identity import StackComparison
    from advisor.procedures.store import RecordFile

_SCREENS_WITHOUT_RECORD = ("diagnose", "history", "review", "sources", "watch")


class RecordGate:
    def __init__(self, app: BaseApp) -> None:
        self._app = app
        self._admitted: dict[str, tuple[RecordSelector, RecordFile]] = {}
        """The selector and record file that each screen id was opened with."""

    def admit_screen(self, screen_id: str) -> bool:
        """Whether `screen_id` can open now. If not, a dialog is shown whose answer opens it."""
        session = self._app.session
        if session is None or (selector := find_selector(session, screen_id)) is None:
            return True
        if mismatch := selector.mismatch:
            self._confirm_same_stack(session, selector, mismatch, screen_id)
            return False
        if selector.notice:
            self._app.notify(selector.notice, severity="warning", timeout=12)
            selector.notice = None
        self._admitted[screen_id] = selector, selector.file
        return True

    def close_stale_screens(self) -> None:
        """Closes the first screen whose record no longer matches the stack, and all above it."""
        screens = self._app.screen_stack
        for index, screen in enumerate(screens):
            selector, file = self._admitted.get(getattr(screen, "screen_id", ""), (None, None))
            if selector and file and (selector.mismatch or selector.file is not file):
                for _ in screens[index:]:
                    self._app.pop_screen()
                message = f"The stack has changed, so {file.path or 'its record'} was closed"
                self._app.notify(message, severity="warning", timeout=12)
                return

    def _confirm_same_stack(
        self, session: Session, selector: RecordSelector, mismatch: StackComparison, screen_id: str
    ) -> None:
        from advisor.common.formatting import format_timestamp
        from advisor.tui.widgets.dialogs import ChoiceDialog

        file = selector.file

        def apply_choice(choice: str) -> None:
            try:
                # A snapshot that arrived meanwhile can resolve or change the mismatch.
                if selector.mismatch == mismatch and selector.file is file:
                    session.resolve_mismatch(selector, is_same_stack=choice == "resume")
            except InputError as error:
                self._app.show_error(error)
            self._app.open_screen(screen_id)

        record = file.record
        text = (
            f"{mismatch.describe(file.path)}.\n\n"
            f"Begun      {format_timestamp(record.created_at)} by {record.created_by}\n"
            f"Saved on   {record.identity or 'not recorded'}\n"
            f"Connected  {selector.current}"
        )
        entries = [
            MenuEntry("new", "Start a new record", "That one stays as it is"),
            MenuEntry("resume", "Resume it", "This is the same stack"),
        ]
        ChoiceDialog("Is this the same stack?", entries, apply_choice, text).show()


def find_selector(session: Session, screen_id: str) -> RecordSelector | None:
    if screen_id in _SCREENS_WITHOUT_RECORD:
        return None
    if screen_id == "runbooks":
        return session.runbook_selector
    if screen_id.startswith(PROCEDURE_PREFIX):
        procedure = session.procedures.get(screen_id.removeprefix(PROCEDURE_PREFIX))
        return session.get_selector(procedure) if procedure else None
    return session.cutover_selector
