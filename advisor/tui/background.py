"""Runs jobs in threads, so that they do not delay input."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from textual.message_pump import MessagePump

from advisor.common.errors import InputError

_FRAME_TIMEOUT_S = 0.1

type _Job = tuple[Callable[[], Any], Callable[[Any], object]]


class JobRunner:
    """Uses daemon threads: Textual's thread workers block the exit while a server hangs."""

    def __init__(
        self,
        owner: MessagePump,
        on_error: Callable[[InputError], object],
        on_status_change: Callable[[], object] = lambda: None,
    ) -> None:
        self._owner, self._on_error, self._on_status_change = owner, on_error, on_status_change
        self._pending_jobs: dict[str, _Job | None] = {}
        """The queued job, if any, of each group that has a running job."""
        self.blocking_jobs: dict[str, str] = {}
        """The `status`, possibly empty, of each group whose job blocks input."""

    @property
    def is_busy(self) -> bool:
        return bool(self._pending_jobs)

    def submit_job[T](
        self,
        function: Callable[[], T],
        on_result: Callable[[T], object],
        group: str = "",
        status: str = "",
        blocks_input: bool = False,
    ) -> None:
        """Runs `function` in a thread, then `on_result`, or `on_error` for an `InputError`.

        One job per `group` runs at a time, and only the newest queued job is retained.
        `status` is shown in the top bar meanwhile. With `status` or `blocks_input`, later keys
        wait for `on_result`, which can change what they do.
        """
        if blocks_input or status:
            self.blocking_jobs[group] = status
        if status:
            self._on_status_change()
        job = function, on_result
        if group in self._pending_jobs:
            self._pending_jobs[group] = job
            return
        self._pending_jobs[group] = None
        drawn = threading.Event()
        self._owner.call_after_refresh(drawn.set)
        threading.Thread(target=self._run_job, args=(drawn, job, group), daemon=True).start()

    def _run_job(self, drawn: threading.Event, job: _Job, group: str) -> None:
        # Let the key's frame render first, since the job competes with it for the GIL.
        # A dialog that closes drops its callbacks, so the wait needs a timeout.
        drawn.wait(_FRAME_TIMEOUT_S)
        function, on_result = job
        callback: Callable[[], object]
        try:
            callback = partial(on_result, function())
        except InputError as error:
            callback = partial(self._on_error, error)
        except Exception as error:
            callback = partial(_raise_error, error)
        # The screen, or the whole app, may have closed meanwhile.
        with suppress(RuntimeError):
            self._owner.call_later(self._finish_job, callback, group)

    def _finish_job(self, callback: Callable[[], object], group: str) -> None:
        if next_job := self._pending_jobs.pop(group):
            self.submit_job(*next_job, group)
        elif self.blocking_jobs.pop(group, None):
            self._on_status_change()
        callback()


def _raise_error(error: Exception) -> None:
    raise error
