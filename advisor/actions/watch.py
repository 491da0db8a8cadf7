"""Builds a stack's time series, live or from a recording."""

import pickle
from collections.abc import Iterable, Mapping
from datetime import timedelta

from advisor.actions.context import build_context
from advisor.actions.stack import Stack
from advisor.analysis.diagnosis.runner import diagnose
from advisor.analysis.isolation.quota import QuotaOverrun, find_quota_overruns
from advisor.analysis.watch.depth import ALARM_TIMEOUT_S
from advisor.analysis.watch.evaluation import WatchContext
from advisor.analysis.watch.summary import WatchSummary, summarize_watch
from advisor.analysis.watch.time_series import TimeSeries
from advisor.models.deployment import ContainerUsage, Role
from advisor.models.metric_sample import MetricSample, build_sample
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none
from advisor.sources.recording import Recording

_DIAGNOSIS_WINDOW_S = 60
_CHECKPOINT_COUNT = 50
_MIN_CHECKPOINT_INTERVAL = 100
_NO_DOCKER = Unavailable("not configured", "give --docker")


class Watch:
    """Not thread-safe, except for `read_containers`."""

    def __init__(self, alarm_timeout_s: float = ALARM_TIMEOUT_S) -> None:
        self.series = TimeSeries(timeout_s=alarm_timeout_s)
        self._checkpoints: dict[float, bytes] = {}
        """Copies of `series`, by timestamp in a recording. Pickling is the fastest deep copy."""
        self._latest: tuple[Snapshot, ...] = ()
        self.usage: tuple[ContainerUsage, ...] | Unavailable = _NO_DOCKER
        self._cores: dict[Role, list[float]] = {}

    @property
    def snapshot(self) -> Snapshot | None:
        return self._latest[-1] if self._latest else None

    def add_snapshot(self, snapshot: Snapshot) -> MetricSample:
        sample = build_sample(self.snapshot, snapshot, self._cores)
        since = snapshot.taken_at - timedelta(seconds=_DIAGNOSIS_WINDOW_S)
        recent = (old for old in self._latest if since <= old.taken_at < snapshot.taken_at)
        self._latest = (*recent, snapshot)
        self.series.add(sample)
        return sample

    def add_new_snapshots(self, samples: Iterable[Snapshot]) -> None:
        for snapshot in samples:
            if self.snapshot is None or snapshot.taken_at > self.snapshot.taken_at:
                self.add_snapshot(snapshot)

    def replay(self, recording: Recording) -> None:
        """Extends `series` to the recording's position, from the latest checkpoint before it."""
        self._latest = recording.get_samples(_DIAGNOSIS_WINDOW_S)
        position = self._latest[-1].taken_at.timestamp()
        if position < self.series.end:
            self.series = TimeSeries(timeout_s=self.series.alarm.timeout_s)
        if checkpoints := [at for at in self._checkpoints if self.series.end < at <= position]:
            self.series = pickle.loads(self._checkpoints[max(checkpoints)])
        interval = max(_MIN_CHECKPOINT_INTERVAL, len(recording) // _CHECKPOINT_COUNT)
        samples = recording.iter_metric_samples(self.series.end, position)
        for number, sample in enumerate(samples, 1):
            self.series.add(sample)
            # After a clock was set back, `series.end` is not a timestamp of the recording.
            if number % interval == 0 and sample.at == self.series.end:
                self._checkpoints[sample.at] = pickle.dumps(self.series)

    def read_containers(self, stack: Stack) -> None:
        """Takes about a second."""
        deployment = stack.get_local_deployment()
        if not deployment or not deployment.is_live_docker:
            return
        usage: tuple[ContainerUsage, ...] | Unavailable = stack.load_fact("usage")
        roles = {process.name: process.role for process in deployment.processes}
        cores: dict[Role, list[float]] = {}
        for container in get_or_none(usage) or ():
            if container.service in roles:
                cores.setdefault(roles[container.service], []).append(container.cpu_percent / 100)
        self.usage, self._cores = usage, cores

    def find_overruns(self, sections: Mapping[str, Mapping[str, object]]) -> list[QuotaOverrun]:
        return find_quota_overruns(sections, self.snapshot) if self.snapshot else []

    def build_summary(
        self, stack: Stack, overruns: Iterable[QuotaOverrun], baseline: TimeSeries | None = None
    ) -> WatchSummary:
        causes = diagnose(build_context(stack, samples=self._latest)).causes
        context = WatchContext(self.series, self._latest[-1], baseline)
        return summarize_watch(context, tuple(overruns), causes)
