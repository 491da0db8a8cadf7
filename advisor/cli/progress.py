"""A progress bar on stderr, which appears only after `_DELAY_S` seconds."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_S = 0.5
_WIDTH = 30


@contextmanager
def show_progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a callback that takes the completed fraction."""
    show_at, is_visible = time.monotonic() + _DELAY_S, False

    def update_bar(fraction: float) -> None:
        nonlocal is_visible
        if sys.stderr.isatty() and time.monotonic() > show_at:
            is_visible = True
            bar = ("█" * round(fraction * _WIDTH)).ljust(_WIDTH, "░")
            print(f"\r{label} {bar} {fraction:4.0%}", end="", file=sys.stderr, flush=True)

    try:
        yield update_bar
    finally:
        if is_visible:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
