"""Reads a source in the background, under a timeout."""

import time
from concurrent.futures import Future, wait

from advisor.common.log import get_logger
from advisor.models.unavailable import Unavailable
from advisor.sources.errors import run_probe, submit_daemon_task
from advisor.sources.source import ReadRequest, Source

# A server that timed out last time must not delay every later snapshot.
_RETRY_TIMEOUT_S = 0.7

_logger = get_logger(__name__)


class ProbeTask[T]:
    """Runs one read at a time. A timed-out read continues, so that a slow handshake completes."""

    def __init__(self, source: Source[T], *, is_composite: bool = False) -> None:
        """A composite source applies the timeout to each of its parts, so none is applied here."""
        self.source = source
        self._is_composite = is_composite
        self._future: Future[T | Unavailable] | None = None
        self._started = self._timeout_s = 0.0

    def start(self, request: ReadRequest) -> None:
        if self._future and not self._future.done():
            self._timeout_s = 0
            return
        last = self._future and not self._future.exception() and self._future.result()
        self._timeout_s = request.timeout_s
        if isinstance(last, Unavailable) and last.unseen == "timed out":
            self._timeout_s = min(request.timeout_s, _RETRY_TIMEOUT_S)
        self._started = time.monotonic()
        self._future = submit_daemon_task(lambda: self._read_source(request))

    def wait_for_result(self, max_timeout_s: float = float("inf")) -> T | Unavailable:
        assert self._future is not None
        remaining_s = max(0, self._started + min(self._timeout_s, max_timeout_s) - time.monotonic())
        if self._is_composite or (self._timeout_s and wait([self._future], remaining_s).done):
            return self._future.result()
        _logger.info("%s is unavailable: timed out", type(self.source).__name__)
        return Unavailable("timed out", f"{self.source.label} did not answer")

    def close(self) -> None:
        """Does not block: a connection that is in use closes when its read ends."""
        if self._future is None:
            self.source.close()
        else:
            self._future.add_done_callback(lambda _: self.source.close())

    def _read_source(self, request: ReadRequest) -> T | Unavailable:
        name = type(self.source).__name__
        try:
            return run_probe(lambda: self.source.read(request), name)
        except (ValueError, TypeError, LookupError) as error:
            # An incompatible server or a malformed row must not fail the other sources.
            _logger.exception("%s could not parse a reply", name)
            cause = f"gave an answer that is not understood ({type(error).__name__})"
            return Unavailable("failed", f"{self.source.label} {cause}")
