"""The backlog and its throughput, from Redis or else from the database."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from statistics import fmean

from advisor.analysis.diagnosis.context import JOB_MODES, MIN_SPAN_S, DiagnosisContext
from advisor.analysis.engine.inconclusive import InconclusiveError, require_value
from advisor.analysis.fleet import count_workers, list_consumers
from advisor.models.redis import Queue
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none

_MAX_SAMPLE_AGE_S = 60
_MIN_WINDOW_S = 2.5
_MIN_WAIT_S = 1.5


@dataclass(frozen=True, slots=True)
class ActiveRun:
    execution_id: str
    workflow_id: str | None
    age_s: float


@dataclass(frozen=True, slots=True)
class QueueSample:
    now: datetime
    waiting: int
    active: int
    started: int
    """A counter of started runs. Only its change is meaningful."""
    runs: Sequence[ActiveRun]


@dataclass(frozen=True, slots=True)
class QueueStats:
    samples: Sequence[QueueSample]
    """Since the queue was last empty, or the worker count changed."""
    oldest_s: float
    arrivals: Sequence[tuple[datetime, int]]
    """Sampled arrival times, each with the number of arrivals since, itself included."""
    is_lower_bound: bool = False
    workers: int | None = None
    queue: Queue | None = None

    @property
    def last(self) -> QueueSample:
        return self.samples[-1]

    @property
    def span_s(self) -> float:
        return max(0.1, (self.last.now - self.samples[0].now).total_seconds())

    @property
    def finished(self) -> int:
        first = self.samples[0]
        return max(0, self.last.started - first.started - (self.last.active - first.active))

    @property
    def run_s(self) -> float | None:
        """The mean duration of finished runs: elapsed slot time, less that of unfinished runs.

        Counting completions alone would be inaccurate when runs end in batches.
        """
        if not self.finished:
            return None
        slot_s = fmean(sample.active for sample in self.samples) * self.span_s
        if all(len(sample.runs) >= sample.active for sample in self.samples):
            ages = [sum(run.age_s for run in sample.runs) for sample in self.samples]
            slot_s = max(slot_s + ages[0] - ages[-1], slot_s / 100)
        return slot_s / self.finished or None

    def compute_arrival_rate(self, capacity: float) -> float:
        """Over the latest part of the backlog only: a burst that has stopped must not count."""
        window = min(self.oldest_s / 2, max(self.oldest_s / 4, 3 / capacity, self.span_s))
        window = max(window, min(self.span_s, _MIN_WINDOW_S))
        ages = {count: (self.last.now - time).total_seconds() for time, count in self.arrivals}
        if not ages:
            return (self.last.waiting - self.samples[0].waiting + self.finished) / self.span_s
        count = max((count for count, age in ages.items() if age <= window), default=0)
        is_exact = not count or count + 1 in ages
        return count / max(0.1, window if is_exact else ages[count])


def get_queue_stats(context: DiagnosisContext) -> QueueStats | None:
    """None when there is no persistent backlog."""
    return context.facts.cache.get(_build_queue_stats, context)


def _build_queue_stats(context: DiagnosisContext) -> QueueStats | None:
    if context.mode.name == "regular" or (context.has_rows and not context.has_queue):
        return _build_database_stats(context)
    for queue in sorted(context.queues, key=lambda queue: -queue.waiting):
        if queue.waiting and not queue.paused and (stats := _build_redis_stats(context, queue)):
            return stats
    return None


def _list_newest_first[T](
    context: DiagnosisContext, select: Callable[[Snapshot], T | Unavailable]
) -> list[tuple[Snapshot, T]]:
    return [
        (sample, value)
        for sample in reversed(context.facts.samples)
        if context.get_age_s(sample) <= _MAX_SAMPLE_AGE_S and (value := get_or_none(select(sample)))
    ]


def _build_redis_stats(context: DiagnosisContext, queue: Queue) -> QueueStats | None:
    def get_queue(sample: Snapshot) -> Queue | Unavailable:
        if isinstance(sample.queues, Unavailable):
            return sample.queues
        matches = (state for state in sample.queues if state.name == queue.name)
        return next(matches, Unavailable("missing", "no queue"))

    def count_consumers(sample: Snapshot) -> int | None:
        consumers = get_or_none(list_consumers(sample, queue.name))
        return get_or_none(count_workers(sample)) if consumers is None else len(consumers)

    recent = context.list_recent(get_queue)
    first, lengths = recent[0], [state.waiting for state in recent]
    # Waiting is detected from counters, so main's clock is never compared with Redis's.
    dequeued = queue.last_job_id - first.last_job_id - (queue.waiting - first.waiting)
    # With nothing running no job should wait, so one that arrived after `first` counts too.
    earlier = [first] if queue.active else [first, *recent[:-2]]
    earlier_ids = {job.id for state in earlier for job in state.waiting_jobs}
    is_persistent = any(job.id in earlier_ids for job in queue.waiting_jobs)
    if not (is_persistent or _has_long_wait(lengths, dequeued, context.span_s)):
        return None

    workers, pairs = count_consumers(context.snapshot), _list_newest_first(context, get_queue)
    steady = takewhile(lambda pair: pair[1].waiting and count_consumers(pair[0]) == workers, pairs)
    window = list(steady)[::-1]
    has_changed = len(window) < len(pairs) and count_consumers(pairs[len(window)][0]) != workers
    if has_changed and workers and context.get_age_s(window[0][0]) < MIN_SPAN_S:
        raise InconclusiveError("A worker has just joined or left: look again", suspect=True)
    if len(window) < 2:
        window = pairs[: len(recent)][::-1]
    samples = [_build_sample(require_value(sample.redis).now, state) for sample, state in window]
    arrivals = [
        (job.queued_at, queue.last_job_id - int(job.id) + 1)
        for job in {job.id: job for _, state in window for job in state.jobs}.values()
        if job.queued_at and job.id.isdecimal() and len(job.id) < 19
    ]
    oldest_s = max(queue.oldest_waiting_s or 0, _MIN_WAIT_S)
    return QueueStats(samples, oldest_s, arrivals, workers=workers, queue=queue)


def _has_long_wait(lengths: Sequence[int], dequeued: int, span_s: float) -> bool:
    """By Little's law, the mean wait is the queue length divided by the dequeue rate."""
    return all(lengths) and fmean(lengths) * span_s >= _MIN_WAIT_S * dequeued


def _build_sample(now: datetime, queue: Queue) -> QueueSample:
    runs = []
    for job in queue.active_jobs:
        age_s = (now - (job.taken_at or now)).total_seconds()
        runs.append(ActiveRun(job.execution_id or "?", job.workflow_id, age_s))
    return QueueSample(now, queue.waiting, queue.active, queue.last_job_id - queue.waiting, runs)


def _build_database_stats(context: DiagnosisContext) -> QueueStats | None:
    executions = context.executions
    if not executions.queued:
        return None
    recent, stuck = context.recent_executions, context.list_still_queued()
    earlier_ids = {row.id for row in (*recent[0].running_rows, *recent[0].finished_rows)}
    rows = (*executions.running_rows, *executions.finished_rows)
    dequeued = sum(row.id not in earlier_ids and row.mode in JOB_MODES for row in rows)
    lengths = [state.queued for state in recent]
    if not (stuck or (dequeued and _has_long_wait(lengths, dequeued, context.span_s))):
        return None
    pairs = _list_newest_first(context, lambda sample: sample.executions)
    samples, started_ids = [], set[int]()
    for sample, state in list(takewhile(lambda pair: pair[1].queued, pairs))[::-1]:
        now, rows = require_value(sample.database).now, (*state.running_rows, *state.finished_rows)
        started_ids |= {row.id for row in rows if row.started_at and row.mode in JOB_MODES}
        runs = [
            ActiveRun(str(row.id), row.workflow_id, (now - (row.started_at or now)).total_seconds())
            for row in state.running_rows
            if row.mode in JOB_MODES
        ]
        samples.append(QueueSample(now, state.queued, len(runs), len(started_ids), runs))
    oldest_s = max(
        [_MIN_WAIT_S, *map(context.get_row_age_s, (stuck or executions.queued_rows)[:1])]
    )
    rows = executions.queued_rows if len(executions.queued_rows) >= executions.queued else ()
    arrivals = [(row.created_at, len(rows) - i) for i, row in enumerate(rows) if row.created_at]
    return QueueStats(samples, oldest_s, arrivals, is_lower_bound=not executions.is_complete)
