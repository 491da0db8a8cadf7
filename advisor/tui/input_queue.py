"""Dispatches input one event at a time, so that a burst of keys acts as the same keys typed slowly.

Textual picks a key's target at once, and then passes the key through each widget's message queue.
Without this queue, a key is routed before the previous one has opened or closed its dialog.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from textual import events
from textual.app import ScreenStackError
from textual.widget import Widget
from textual.widgets import Input

from advisor.tui.base_app import BaseApp
from advisor.tui.base_screen import BaseScreen

BLOCK_TIMEOUT_S = 2.0
_QUIT_TIMEOUT_S = 0.5
_FRAME_TIMEOUT_S = 0.1
_POLL_INTERVAL_S = 0.005
_FOCUS_EVENTS = (events.AppFocus, events.AppBlur)
_QUIT_KEY = "ctrl+q"
_CONTENT_INDEPENDENT_KEYS = ("escape", "question_mark", "q", "ctrl+p", "ctrl+x", _QUIT_KEY)


class InputQueue:
    def __init__(self, app: BaseApp, dispatch: Callable[[events.Event], Awaitable[None]]) -> None:
        """`dispatch` is called in the app's own message loop."""
        self._app, self._dispatch = app, dispatch
        self._events: deque[events.Event] = deque()
        self._has_events = asyncio.Event()
        self._unblocked_at = time.monotonic()

    @property
    def is_busy(self) -> bool:
        return self._has_events.is_set()

    def append(self, event: events.Event) -> None:
        self._events.append(event)
        self._has_events.set()

    def prepend(self, event: events.Event) -> None:
        """For an event that replaces the one being handled, as `down` replaces `j`."""
        self._events.appendleft(event)
        self._has_events.set()

    async def process_events(self) -> None:
        """Runs until the app shuts down, which empties the screen stack."""
        with suppress(ScreenStackError):
            while await self._has_events.wait():
                await self._wait_until_unblocked()
                if self._events:
                    await self._process_event(self._events.popleft())
                if not self._events:
                    self._has_events.clear()

    async def _process_event(self, event: events.Event) -> None:
        # A frame for each character or scroll step would limit them to 60 a second.
        needs_frame = not (self._is_text(event) or isinstance(event, events.MouseEvent))
        dispatched = asyncio.Event()
        self._app.call_later(self._dispatch, event)
        self._app.call_later(dispatched.set)
        await dispatched.wait()
        await self._wait_for_messages()
        if needs_frame:
            await self._wait_for_frame()

    async def _wait_for_messages(self) -> None:
        """Waits until the active screen's widgets are mounted and all message queues are empty."""
        # A widget that never becomes idle must not block every key, the quit key included.
        deadline = time.monotonic() + BLOCK_TIMEOUT_S
        while time.monotonic() < deadline:
            await asyncio.sleep(0)
            widgets = self._app.screen.walk_children(Widget, with_self=True)
            is_idle = all(widget.is_mounted and not widget.message_queue_size for widget in widgets)
            if is_idle and not self._app.message_queue_size:
                return

    async def _wait_for_frame(self) -> None:
        """Paging needs the layout, and some widgets move the focus only after a refresh."""
        drawn = asyncio.Event()
        self._app.call_after_refresh(drawn.set)
        # A screen that closes drops its callbacks, so the wait needs a timeout.
        asyncio.get_running_loop().call_later(_FRAME_TIMEOUT_S, drawn.set)
        await drawn.wait()
        await self._wait_for_messages()

    async def _wait_until_unblocked(self) -> None:
        """On a timeout, the queued keys are discarded: their dialog or step is not on screen."""
        await self._wait_for_messages()
        # Input that arrives after the timeout is dispatched to the current screen.
        if not self._is_blocked() or time.monotonic() - self._unblocked_at > BLOCK_TIMEOUT_S:
            return
        while self._is_blocked():
            is_quitting = any(getattr(event, "key", None) == _QUIT_KEY for event in self._events)
            timeout = _QUIT_TIMEOUT_S if is_quitting else BLOCK_TIMEOUT_S
            if time.monotonic() - self._unblocked_at > timeout:
                self._discard_events()
                return
            await asyncio.sleep(_POLL_INTERVAL_S)
            await self._wait_for_frame()

    def _is_blocked(self) -> bool:
        """Whether a background job can still change what the next event does."""
        screen, event = self._app.screen, self._events[0]
        screens = [node for node in self._app.screen_stack if isinstance(node, BaseScreen)]
        if self._app.is_opening_screen or screens[-1].job_runner.blocking_jobs:
            return True
        if isinstance(screen, BaseScreen) and screen.is_loading():
            return getattr(event, "key", None) not in _CONTENT_INDEPENDENT_KEYS
        # The command palette searches in a worker.
        if any(worker.node is screen for worker in self._app.workers):
            return not self._is_text(event)
        self._unblocked_at = time.monotonic()
        return False

    def _is_text(self, event: events.Event) -> bool:
        field = self._app.focused
        if isinstance(event, events.Key) and isinstance(field, Input):
            return field.check_consume_key(event.key, event.character)
        return False

    def _discard_events(self) -> None:
        retained = [
            event
            for event in self._events
            if isinstance(event, _FOCUS_EVENTS) or getattr(event, "key", None) == _QUIT_KEY
        ]
        if len(retained) < len(self._events):
            message = "The screen was not ready, so your last keys were ignored. Type them again"
            self._app.notify(message, severity="warning")
        self._events = deque(retained)


def is_ordered_input(event: events.Event) -> bool:
    """True for input from the terminal whose order matters. A forwarded event is bubbling up."""
    if event.is_forwarded or isinstance(event, events.MouseMove):
        return False
    return isinstance(event, (events.InputEvent, events.Paste, *_FOCUS_EVENTS))
