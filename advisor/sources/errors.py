"""Converts between `ProbeError` and `Unavailable`, and runs probes on daemon threads."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from advisor.common.log import get_logger
from advisor.common.redaction import redact
from advisor.models.unavailable import Reason, Unavailable

SOCKET_TIMEOUT_S = 5
"""The time after which a driver closes an unresponsive connection."""

_logger = get_logger(__name__)


class ProbeError(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        self.unavailable = Unavailable(reason, redact(" ".join(detail.split())))
        super().__init__(str(self.unavailable))


def run_probe[T](read: Callable[[], T], subject: str = "") -> T | Unavailable:
    """`subject` names the fact in the log; by default, `read`'s own name does."""
    try:
        return read()
    except ProbeError as error:
        subject = subject or getattr(read, "__qualname__", "a query")
        # Only the reason: the detail may quote a server.
        _logger.info("%s is unavailable: %s", subject, error.unavailable.unseen)
        return error.unavailable


def require_available[T](fact: T | Unavailable) -> T:
    if isinstance(fact, Unavailable):
        raise ProbeError(fact.unseen, fact.detail)
    return fact


def submit_daemon_task[T](task: Callable[[], T]) -> Future[T]:
    """Unlike an executor's threads, a daemon thread does not block exit on a hung server."""
    future: Future[T] = Future()

    def run_task() -> None:
        try:
            future.set_result(task())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_task, daemon=True).start()
    return future
