"""Recommends a fleet, or takes the user's, and evaluates it."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Literal

from advisor.analysis.engine.check_result import CheckResult, Status, get_worst_status
from advisor.analysis.engine.context import Context
from advisor.analysis.limits.capacity import MIN_WORKERS, compute_max_workers
from advisor.analysis.sizing.inputs import SizingInputs, Values
from advisor.analysis.sizing.measured_inputs import build_inputs
from advisor.analysis.sizing.resource_limits import FleetRequirements, check_limits
from advisor.analysis.sizing.search import WORKER_RANGE, Fleet, find_smallest_fleet
from advisor.common.formatting import format_count, format_duration
from advisor.models.plan import Plan
from advisor.models.unavailable import Unavailable, get_or_none

if TYPE_CHECKING:
    from advisor.analysis.sizing.forecast import Forecast, Prediction
    from advisor.analysis.sizing.summary import HistorySummary
    from advisor.models.history import History

type FleetBasis = Literal["given", "replay", "largest that fits", "rule of thumb"]

_WORKER_WARNING_THRESHOLD = 4
_STEP = 5
"""The concurrency difference between neighboring fleets."""
_WORST_HOUR_FACTOR = 3
"""The worst hour's allowed multiple of the target: the overall p95 can hide that hour."""


@dataclass(frozen=True, slots=True)
class FleetCandidate:
    fleet: Fleet
    requirements: FleetRequirements
    prediction: Prediction
    one_down: Prediction | None
    """None for a fleet of one worker."""


@dataclass(frozen=True)
class Proposal:
    inputs: SizingInputs
    history: History | Unavailable
    summary: HistorySummary | None
    forecast: Forecast | None

    @property
    def fleet(self) -> Fleet:
        return self._choice[0]

    @property
    def basis(self) -> FleetBasis:
        return self._choice[1]

    @cached_property
    def requirements(self) -> FleetRequirements:
        return self._get_requirements(self.fleet)

    @cached_property
    def replayed(self) -> FleetCandidate | None:
        return self._build_candidate(self.forecast, self.fleet) if self.forecast else None

    @cached_property
    def limits(self) -> dict[str, CheckResult]:
        """The status `unknown` means that the limit was not provided."""
        return check_limits(self.requirements)

    @cached_property
    def findings(self) -> dict[str, CheckResult]:
        results = {"Wait": self._check_waits(), "Fleet": self._check_fleet_size()}
        return {name: result for name, result in results.items() if result}

    @property
    def fits(self) -> bool:
        return all(result.status != "fail" for result in self.limits.values())

    @property
    def status(self) -> Status:
        statuses = [result.status for result in self.limits.values() if result.status != "unknown"]
        return get_worst_status([*statuses, *(result.status for result in self.findings.values())])

    def list_neighbors(self) -> list[FleetCandidate]:
        """`fleet` and the fleets one step smaller and larger, sorted by slot count."""
        if not (forecast := self.forecast):
            return []
        workers, concurrency = self.fleet
        lower = concurrency - _STEP if concurrency > _STEP else concurrency // 2
        fleets = [Fleet(total, concurrency) for total in (workers - 1, workers, workers + 1)]
        fleets += [Fleet(workers, lower), Fleet(workers, concurrency + _STEP)]
        fleets.sort(key=prod)
        return [self._build_candidate(forecast, fleet) for fleet in fleets if min(fleet) >= 1]

    def _build_candidate(self, forecast: Forecast, fleet: Fleet) -> FleetCandidate:
        (workers, concurrency), vcpus = fleet, self.inputs["vcpus"]
        down = forecast.predict(workers - 1, concurrency, vcpus) if workers > 1 else None
        prediction = forecast.predict(workers, concurrency, vcpus)
        return FleetCandidate(fleet, self._get_requirements(fleet), prediction, down)

    @cached_property
    def _choice(self) -> tuple[Fleet, FleetBasis]:
        workers, concurrency = self.inputs["workers"], self.inputs["concurrency"]
        if workers and concurrency:
            return Fleet(workers, concurrency), "given"
        if not (self.forecast and self.summary) or self.summary.insufficiency:
            concurrency = concurrency or self.inputs.workload.default_concurrency
            by_cpu = compute_max_workers(self.inputs["vcpus"])
            workers = workers or min(by_cpu, self._find_max_workers(concurrency))
            return Fleet(workers, concurrency), "rule of thumb"

        forecast, target = self.forecast, self.inputs["target_wait"]
        choices = (concurrency,) if concurrency else self.inputs.workload.choices
        allowed = range(workers, workers + 1) if workers else WORKER_RANGE
        smallest = find_smallest_fleet(forecast, target, choices, allowed)
        if smallest and not self._get_requirements(smallest).shortages:
            return smallest, "replay"
        largest = [Fleet(workers or self._find_max_workers(choice), choice) for choice in choices]
        fitting = [fleet for fleet in largest if not self._get_requirements(fleet).shortages]
        largest = fitting or largest[-1:]
        sufficient = [
            find_smallest_fleet(forecast, target, (choice,), range(allowed.start, max_workers + 1))
            for max_workers, choice in largest
        ]
        if any(sufficient):
            return min(filter(None, sufficient)), "replay"
        return max(largest, key=prod), "largest that fits"

    def _get_requirements(self, fleet: Fleet) -> FleetRequirements:
        others = {name: self.inputs[name] for name in ("pool_size", "mains", "webhook_processors")}
        return FleetRequirements(Plan(**fleet._asdict(), **others), self.inputs)

    def _find_max_workers(self, concurrency: int) -> int:
        """At least `MIN_WORKERS`, even if that exceeds a limit."""

        def has_shortage(workers: int) -> bool:
            return bool(self._get_requirements(Fleet(workers, concurrency)).shortages)

        return WORKER_RANGE[max(bisect_left(WORKER_RANGE, True, key=has_shortage) - 1, 0)]

    def _check_waits(self) -> CheckResult | None:
        if isinstance(self.history, Unavailable) and self.history.unseen != "not configured":
            return CheckResult("unknown", f"no history to replay: {self.history.detail}")
        if not (self.replayed and self.summary):
            return None
        prediction, down = self.replayed.prediction, self.replayed.one_down
        target, delay = self.inputs["target_wait"], prediction.delays.p95
        summary = f"p95 {format_duration(prediction.waits.p95)}"
        if delay > prediction.waits.p95:
            summary += f", or {format_duration(delay)} with the slowing for want of CPU"
        if delay > target:
            summary += f"; the target is {format_duration(target)}"
            return CheckResult("fail", summary, fix=self._suggest_fleet())
        summary += f", within the target of {format_duration(target)}"
        if down and down.delays.p95 > target:
            summary += f", but {format_duration(down.delays.p95)} with a worker down"
            return CheckResult("warn", summary, fix=self._suggest_fleet())
        if prediction.worst_hour_s > _WORST_HOUR_FACTOR * target:
            summary += f", but {format_duration(prediction.worst_hour_s)} in the worst hour"
            fix = "If that hour matters, see who causes the load, or take a larger fleet."
            return CheckResult("warn", summary, fix=fix)
        if self.summary.insufficiency:
            return CheckResult("warn", f"{summary}, on too little history to rely on")
        return CheckResult("pass", summary + ", also with a worker down" * bool(down))

    def _suggest_fleet(self) -> str:
        assert self.forecast is not None
        target, choices = self.inputs["target_wait"], self.inputs.workload.choices
        if not (fleet := find_smallest_fleet(self.forecast, target, choices)):
            return "No fleet would hold: spread the load out, or allow a longer wait."
        shortages = " and ".join(self._get_requirements(fleet).shortages)
        condition = f", given more {shortages}" if shortages else ""
        workers = format_count(fleet.workers, "worker")
        return f"{workers} × {fleet.concurrency} would hold with one down{condition}."

    def _check_fleet_size(self) -> CheckResult | None:
        workers, concurrency = self.fleet
        if workers < MIN_WORKERS:
            summary = "with one worker, any restart leaves the queue unattended"
            return CheckResult("warn", summary, fix="Run two.")
        if workers > _WORKER_WARNING_THRESHOLD:
            evidence: tuple[str, ...] = ()
            if self.summary and (top := self.summary.top_workflow):
                share = self.summary.top_workflow_share
                evidence = (f'The heaviest, "{top.name}", takes {share:.0%} of the slot time.',)
            summary = "more than four workers earns a look at the workflows first"
            fix = "See who causes the load: `n8n-advisor history`."
            return CheckResult("warn", summary, evidence, fix)
        workload = self.inputs.workload
        if workload.cpu_share and concurrency > (limit := workload.choices[-1]):
            summary = f"more than {limit} slots do not speed up {workload.title} work"
            fix = "Lower the concurrency, and add a worker instead."
            return CheckResult("warn", summary, fix=fix)
        return None


def propose_fleet(context: Context, user_values: Values) -> Proposal:
    inputs, history = build_inputs(context, user_values), get_or_none(context.history)
    if history is None:
        return Proposal(inputs, context.history, None, None)
    from advisor.analysis.sizing.forecast import build_forecast
    from advisor.analysis.sizing.summary import summarize_history

    summary, forecast = summarize_history(history), None
    if summary.executions:
        share = inputs.cpu_share.value
        past_workers = inputs["past_workers"] if share else None
        forecast = build_forecast(history, inputs["growth"], share, past_workers)
    return Proposal(inputs, history, summary, forecast)
