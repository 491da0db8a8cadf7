"""Textual's POSIX terminal driver, adapted to a connection that lags or drops."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, override

from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers import linux_driver
from textual.message import Message
from textual.widgets import Input

# An ESC that starts no CSI or SS3 sequence.
_ESCAPE_BEFORE_KEY = re.compile(r"\x1b(?=[^\[O])")
# The same, except for Alt with b, f, d or Backspace, which edit by word.
_ESCAPE_BEFORE_KEY_IN_FIELD = re.compile(r"\x1b(?=[^\[Obfd\x7f])")
_KITTY_ESCAPE = "\x1b[27u"


class KeyParser(XTermParser):
    """Textual reads Esc and a key that arrive together as Alt with that key, and loses the Esc."""

    def __init__(self, app: App[Any], debug: bool = False) -> None:
        super().__init__(debug)
        self._app = app

    @override
    def feed(self, data: str) -> Iterable[Message]:
        if "\x1b" in data:
            screens = self._app.screen_stack
            is_editing = bool(screens) and isinstance(screens[-1].focused, Input)
            pattern = _ESCAPE_BEFORE_KEY_IN_FIELD if is_editing else _ESCAPE_BEFORE_KEY
            data = pattern.sub(_KITTY_ESCAPE, data)
        return super().feed(data)


class _TerminalOutput:
    """After a hangup, a failed write would end Textual's writer thread and block the exit."""

    def __init__(self) -> None:
        assert sys.__stdout__ is not None
        self._descriptor, self._encoding = sys.__stdout__.fileno(), sys.__stdout__.encoding

    def write(self, text: str) -> None:
        data = text.encode(self._encoding, "replace")
        with suppress(OSError):
            while data:
                data = data[os.write(self._descriptor, data) :]

    def flush(self) -> None:
        """`write` is unbuffered."""


class TerminalDriver(linux_driver.LinuxDriver):
    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        # Textual draws on stderr, which may be redirected. `run_app` has checked stdout.
        self._file = _TerminalOutput()  # type: ignore[assignment]
        # The base class has no parameter for its parser.
        vars(linux_driver)["XTermParser"] = partial(KeyParser, app)
