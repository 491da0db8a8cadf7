"""Sends a load in rounds, and polls until its executions finish or make no progress."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from advisor.execution.execution_poller import ExecutionPoller
from advisor.execution.peak_usage import UsageTracker
from advisor.execution.sender import WebhookSender
from advisor.models.load import FAILED, MAX_DRILL_S, UNFINISHED, Call, Load, LoadResult
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable
from advisor.sources.database.client import ReadOnlyDatabase
from advisor.sources.errors import run_probe

type LoadProgress = Callable[[int, int], None]
"""Receives the number of calls sent and the number of finished executions."""

_POLL_S = 0.2
_IDLE_TIMEOUT_S = 10
"""The timeout for a row or a response while no execution is unfinished."""


@dataclass
class LoadDrill:
    sender: WebhookSender
    database: ReadOnlyDatabase
    take_snapshot: Callable[[], Snapshot]
    usage_tracker: UsageTracker
    timeout_s: float
    report_progress: LoadProgress

    def run(self, load: Load) -> LoadResult:
        self._poller = poller = ExecutionPoller(self.database, self.sender.tag)
        self._started = time.monotonic()
        self._poll_error: str | None = None
        interrupted = False
        try:
            self._send_rounds(load)
        except KeyboardInterrupt:
            interrupted, self._poll_error = True, "it was interrupted"
            self.sender.stop("Ctrl-C")
        holders = self.usage_tracker.holders
        runs = (replace(run, worker=holders.get(str(key))) for key, run in poller.runs.items())
        return LoadResult(
            load,
            responses=self.sender.responses.copy(),
            runs=tuple(runs),
            usage=self.usage_tracker.usage,
            seconds=time.monotonic() - self._started,
            sub_workflow_runs=0 if self._poll_error else poller.count_sub_workflow_runs(),
            stop_reason=self.sender.stop_reason,
            polling_error=self._poll_error,
            interrupted=interrupted,
        )

    def _send_rounds(self, load: Load) -> None:
        first = 0
        for calls in load.rounds:
            self._poller.groups |= {call.webhook.workflow_id: call.group for call in calls}
            self._send_round(dict(enumerate(calls, first)))
            if not first:
                self._verify_routing()
            if self.sender.stop_reason:
                return
            first += len(calls)

    def _verify_routing(self) -> None:
        """Stops the sender unless the first call reached this database and this queue."""
        stop = self.sender.stop
        if not self._poller.runs:
            stop("the first call left no execution in this database: the URL is another n8n's")
        elif not self.usage_tracker.jobs_added:
            stop("the first call put no job into this Redis: main uses another queue, or none")

    def _send_round(self, calls: Mapping[int, Call]) -> None:
        sender = self.sender
        timeout_s = self.timeout_s + max(call.hold_s for call in calls.values())
        sender.start(calls)
        progress_at, response_count = time.monotonic(), 0
        while True:
            time.sleep(_POLL_S)
            # Read in this order, the rows are at least as new as the responses.
            sending, responses = sender.is_sending, list(sender.responses.copy().values())
            changed = self._poll_stack()
            runs = self._poller.runs.values()
            unfinished = sum(run.status in UNFINISHED for run in runs)
            self.report_progress(len(responses), len(runs) - unfinished)
            accepted = sum(bool(response and not response.error) for response in responses)
            is_busy = sending or unfinished or not all(responses)
            if not (is_busy or self._poll_error) and len(runs) >= accepted:
                return
            now, new_count = time.monotonic(), sum(map(bool, responses))
            if changed or new_count != response_count or (sending and not sender.is_saturated):
                progress_at, response_count = now, new_count
            if now - self._started > MAX_DRILL_S:
                self._poll_error = "it reached its time limit"
                sender.stop(self._poll_error)
                return
            if now - progress_at > (timeout_s if unfinished else min(timeout_s, _IDLE_TIMEOUT_S)):
                if is_busy:
                    sender.stop(f"nothing moved for {now - progress_at:.0f} s")
                return

    def _poll_stack(self) -> bool:
        changed = run_probe(self._poller.poll)
        self.usage_tracker.add_snapshot(self.take_snapshot())
        self._poll_error = changed.detail if isinstance(changed, Unavailable) else None
        if self._poll_error:
            self.sender.stop(self._poll_error)
        for run in self._poller.runs.values():
            if run.status in FAILED:
                self.sender.stop(f"execution {run.id} ended as {run.status}")
        return changed is True
