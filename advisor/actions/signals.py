"""Turns the signals that end a process into an orderly shutdown."""

import atexit
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNAL_NAMES = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM")
_SHUTDOWN_TIMEOUT_S = 10


class _Shutdown:
    """The state that nested `handle_signals` blocks share."""

    def __init__(self) -> None:
        self.signal_number: int | None = None
        self.callbacks: list[Callable[[], object]] = []
        self.watchdog: threading.Timer | None = None

    def handle_signal(self, number: int, _frame: object) -> None:
        # A second signal must not interrupt the cleanup. SIGHUP usually arrives twice.
        if self.watchdog is None:
            self.signal_number = number
            self.watchdog = threading.Timer(_SHUTDOWN_TIMEOUT_S, _force_exit)
            self.watchdog.daemon = True
            self.watchdog.start()
            self.callbacks[-1]()


_shutdown = _Shutdown()


@contextmanager
def handle_signals(callback: Callable[[], object]) -> Iterator[None]:
    """The first signal calls the innermost block's `callback`, on the main thread."""
    if not _shutdown.callbacks:
        _shutdown.signal_number = None
    _shutdown.callbacks.append(callback)
    numbers = [getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)]
    previous_handlers = {number: signal.getsignal(number) for number in numbers}
    try:
        for number, handler in previous_handlers.items():
            if handler != signal.SIG_IGN:  # As set by nohup, or by a shell's `&`.
                signal.signal(number, _shutdown.handle_signal)
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        _shutdown.callbacks.pop()
        if _shutdown.watchdog and not _shutdown.callbacks:
            _shutdown.watchdog.cancel()
            _shutdown.watchdog = None


def raise_interrupt() -> None:
    """A callback for `handle_signals` that unwinds the stack, as Ctrl-C does."""
    raise KeyboardInterrupt


def has_received_signal() -> bool:
    return _shutdown.watchdog is not None


def get_signal_exit_code() -> int:
    """128 plus the signal's number, as a shell reports it."""
    return 128 + (_shutdown.signal_number or signal.SIGINT)


def _force_exit() -> None:
    """The shutdown is blocked, for example on a terminal that no longer reads its output."""
    atexit._run_exitfuncs()
    os._exit(get_signal_exit_code())
