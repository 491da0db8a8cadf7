"""The application. Its first frame imports no database driver and waits for no I/O."""

import asyncio
import gc
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, override

from textual import events
from textual.app import SystemCommand
from textual.binding import Binding
from textual.content import Content
from textual.driver import Driver
from textual.screen import Screen

from advisor.actions.launch_options import LaunchOptions
from advisor.actions.signals import handle_signals, has_received_signal, raise_interrupt
from advisor.common.errors import InputError
from advisor.common.log import report_crash
from advisor.reports.sanitize import sanitize_line, sanitize_text
from advisor.tui.base_app import BaseApp
from advisor.tui.base_screen import BaseScreen
from advisor.tui.input_queue import InputQueue, is_ordered_input
from advisor.tui.record_gate import RecordGate, find_selector
from advisor.tui.screen_registry import PROCEDURE_PREFIX, SCREENS, get_import_path
from advisor.tui.screens.home import HomeScreen

if TYPE_CHECKING:
    from advisor.actions.session import Session

_SWITCH_INTERVAL_S = 0.0005
_CRASH_EXIT_CODE = 3


class AdvisorApp(BaseApp):
    TITLE = "n8n-advisor"
    CSS_PATH = "app.tcss"
    BINDINGS: ClassVar = [
        Binding("j", "simulate_key('down')", show=False),
        Binding("k", "simulate_key('up')", show=False),
    ]

    def __init__(self, options: LaunchOptions) -> None:
        super().__init__()
        self.launch_options = options
        self.input_queue = InputQueue(self, super().on_event)
        self._record_gate = RecordGate(self)
        self._has_warned_unsaved = False
        self.crash: BaseException | None = None
        # Over SSH, an animation is only a delay.
        self.animation_level = "none"

    @override
    def get_default_screen(self) -> Screen[None]:
        return HomeScreen()

    @override
    def get_driver_class(self) -> type[Driver]:
        if sys.platform == "win32":
            return super().get_driver_class()
        from advisor.tui.terminal import TerminalDriver

        return TerminalDriver

    @override
    async def on_event(self, event: events.Event) -> None:
        if is_ordered_input(event):
            self.input_queue.append(event)
        else:
            await super().on_event(event)

    @override
    def simulate_key(self, key: str) -> None:
        self.input_queue.prepend(events.Key(key, None))

    @override
    @contextmanager
    def suspend(self) -> Iterator[None]:
        """The `with` block stops the event loop, so a signal raises `KeyboardInterrupt` in it."""
        with super().suspend(), suppress(KeyboardInterrupt), handle_signals(raise_interrupt):
            yield
        if has_received_signal():
            self.exit()

    def on_ready(self) -> None:
        self.run_worker(self.input_queue.process_events())
        # While a thread computes, each event loop iteration waits this long for the GIL.
        # A key takes dozens of iterations, and Python's default is 5 ms.
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        self.job_runner.submit_job(self._open_session, self._attach_session, "session")

    def on_unmount(self) -> None:
        if self.session:
            self.session.close()

    @override
    def open_screen(self, screen_id: str) -> None:
        if self.session is None:
            self.call_when_open(partial(self.open_screen, screen_id))
        else:
            load = partial(self._load_screen_factory, self.session, screen_id)
            show = partial(self._show_screen, screen_id)
            self.job_runner.submit_job(load, show, "screen", blocks_input=True)

    def action_open(self, screen_id: str) -> None:
        self.open_screen(screen_id)

    @override
    async def action_quit(self) -> None:
        error = self.retry_failed_saves()
        if error and not self._has_warned_unsaved:
            self._has_warned_unsaved = True
            self.show_error(f"{error}. Quit again to lose the change")
        else:
            self.exit()

    def retry_failed_saves(self) -> InputError | None:
        """Returns the error of a record that still cannot be saved."""
        last_error = None
        for file in {self.session.file, self.session.latest_file} if self.session else ():
            try:
                if file.is_dirty:
                    file.change(lambda record: None)
            except InputError as error:
                last_error = error
        return last_error

    @override
    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for name, spec in SCREENS.items():
            yield SystemCommand(spec.title, spec.summary, partial(self.open_screen, name))
        for name, procedure in self.session.procedures.items() if self.session else ():
            title = Content(sanitize_line(procedure.title)).markup
            summary = Content(sanitize_line(procedure.summary)).markup
            yield SystemCommand(title, summary, partial(self.open_screen, PROCEDURE_PREFIX + name))
        yield from super().get_system_commands(screen)

    @override
    def _fatal_error(self) -> None:
        """Textual's implementation prints every local variable; `run_app` reports the crash."""
        self.crash = self.crash or sys.exception() or self._exception
        self._close_messages_no_wait()

    def _open_session(self) -> Session | InputError:
        from advisor.actions.session import Session

        def schedule_update() -> None:
            if self.is_running:
                self.call_later(self._handle_session_update)

        try:
            return Session(self.launch_options, schedule_update)
        except InputError as error:
            return error

    def _attach_session(self, session: Session | InputError) -> None:
        if isinstance(session, InputError):
            return self.exit(session)
        self.session = session
        session.poller.start()
        if self.launch_options.notice:
            self.notify(self.launch_options.notice, timeout=8)
        callback, self._on_session_open = self._on_session_open, None
        if callback:
            callback()
        elif self.launch_options.screen_id:
            self.open_screen(self.launch_options.screen_id)
        else:
            self.job_runner.submit_job(session.find_resume_screen, self._resume_screen, "resume")
        self.job_runner.submit_job(partial(_preload_modules, session), self._freeze_heap, "preload")
        return self._handle_session_update()

    def _resume_screen(self, screen_id: str | None) -> None:
        """Does nothing if the user opened a screen while the stack was being identified."""
        if screen_id and len(self.screen_stack) == 1 and not self.is_opening_screen:
            self.open_screen(screen_id)

    def _freeze_heap(self, _: None) -> None:
        # Traversing the preloaded modules would make a full garbage collection take 0.1 s.
        if not self.is_headless:
            gc.freeze()

    def _handle_session_update(self) -> None:
        if self.session and self.session.error_message:
            self.show_error(self.session.error_message)
            self.session.error_message = None
        self._record_gate.close_stale_screens()
        screens = [screen for screen in self.screen_stack if isinstance(screen, BaseScreen)]
        if screens:
            screens[-1].call_later(screens[-1].refresh_screen)

    def _load_screen_factory(self, session: Session, screen_id: str) -> Callable[[], BaseScreen]:
        factory: Callable[..., BaseScreen] = pkgutil.resolve_name(get_import_path(screen_id))
        if selector := find_selector(session, screen_id):
            selector.wait_until_observed()  # Can block until the first snapshot.
        if screen_id in SCREENS:
            return factory
        procedure = session.procedures.get(screen_id.removeprefix(PROCEDURE_PREFIX))
        if procedure is None:
            raise InputError(f"There is no {screen_id}; give its file with --checklist")
        return partial(factory, procedure)

    def _show_screen(self, screen_id: str, factory: Callable[[], BaseScreen]) -> None:
        """Returns to `screen_id` if it is already open, so that it has only one instance."""
        screen_ids = [getattr(screen, "screen_id", None) for screen in self.screen_stack]
        if screen_id in screen_ids:
            for _ in screen_ids[screen_ids.index(screen_id) + 1 :]:
                self.pop_screen()
        elif self._record_gate.admit_screen(screen_id):
            screen = factory()
            screen.screen_id = screen_id
            self.push_screen(screen)


def _preload_modules(session: Session) -> None:
    """Imports every screen, so that no key press waits for an import."""
    _ = session.procedures
    for screen_id in (PROCEDURE_PREFIX, *SCREENS):
        # An import error is raised when that screen opens, and must not block the others.
        with suppress(Exception):
            pkgutil.resolve_name(get_import_path(screen_id))


def run_app(options: LaunchOptions) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError(
            "the TUI needs a terminal; in a pipe or a script use advise, size, diagnose or check"
        )
    app = AdvisorApp(options)
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        # An exception from the handler could interrupt a save, or the terminal's restoration.
        with handle_signals(partial(loop.call_soon_threadsafe, app.exit)):
            error = app.run(loop=loop)
    if app.crash:
        report_crash(app.crash)
    if has_received_signal():
        if error := app.retry_failed_saves():
            print(sanitize_line(str(error)), file=sys.stderr)
        raise KeyboardInterrupt
    if error:
        raise error
    if app.session and (path := app.session.latest_file.path) and path.exists():
        print(f"The record is in {sanitize_text(str(path))}")
    return _CRASH_EXIT_CODE if app.return_code else 0
