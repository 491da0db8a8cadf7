"""Evaluates a load drill."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from advisor.analysis.drills.findings import merge_results
from advisor.analysis.drills.metrics import (
    LoadExpectations,
    LoadMetrics,
    compute_latencies,
    compute_peak_concurrency,
    get_max_response_size,
    iter_evidence,
)
from advisor.analysis.drills.reconciliation import find_delivery_problems
from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.limits.connections import get_usage_status
from advisor.analysis.limits.utilization import is_near_limit
from advisor.common.formatting import MIB, format_bytes, format_count, format_duration
from advisor.models.load import LARGE, SUB, LoadResult

ISOLATION_DELAY_S = 1.0
"""The latency that bulk work may add to interactive work when `target_wait_s` is None."""
_WAIT_MARGIN, _WAIT_MARGIN_S = 1.25, 1
_MIN_CPU_TIME_S = 5
_MORE_CALLS_FIX = "Send more calls, or longer ones."


def evaluate_load(
    result: LoadResult, metrics: LoadMetrics, expected: LoadExpectations
) -> dict[str, CheckResult]:
    """Results by check id. A load on a user's own workflow can cover several checks."""
    evaluator, calls = _LoadEvaluator(result, metrics, expected), result.load.calls
    if any(call.group == "bulk" for call in calls):
        return {"isolation-drill": evaluator.check_isolation()}
    path = calls[-1].webhook.path
    results = {} if path in (LARGE, SUB) else {"load-drill": evaluator.check_load()}
    if path == LARGE or get_max_response_size(result) >= MIB:
        results["large-response-drill"] = evaluator.check_large_response()
    if path == SUB or (result.sub_workflow_runs and not calls[-1].webhook.is_probe):
        results["spread-drill"] = evaluator.check_distribution()
    return results


@dataclass(frozen=True, slots=True)
class _LoadEvaluator:
    result: LoadResult
    metrics: LoadMetrics
    expected: LoadExpectations

    def check_load(self) -> CheckResult:
        problems, peak = list(self._find_wait_problems()), self.metrics.peak_concurrency
        if peak < 2:
            summary = "no two executions ran side by side"
            problems.append(CheckResult("warn", summary, fix=_MORE_CALLS_FIX))
        calls = format_count(self.metrics.counts.accepted, "call")
        summary = f"{calls} accepted and finished, {peak} at once; none lost or doubled"
        return self._merge(summary, problems)

    def check_large_response(self) -> CheckResult:
        calls, size = self.result.load.calls, get_max_response_size(self.result)
        problems = [
            CheckResult("fail", f"a response arrived with {response.size:,} of {requested:,} bytes")
            for index, response in self.result.responses.items()
            if response and not response.error
            if (requested := calls[index].response_bytes) and response.size != requested
        ][:1]
        if self.result.usage.redis_peak is None:
            problems += [CheckResult("unknown", "Redis did not tell its memory", fix="Allow INFO.")]
        responses = format_count(self.metrics.counts.accepted, "response")
        return self._merge(f"{responses} of up to {format_bytes(size)} arrived", problems)

    def check_distribution(self) -> CheckResult:
        run_counts = self.metrics.runs_by_worker
        runs = format_count(self.metrics.counts.finished, "run")
        children = format_count(self.result.sub_workflow_runs, "sub-workflow run")
        shares, workers = " / ".join(map(str, run_counts)), format_count(len(run_counts), "worker")
        summary = f"{runs} with {children} spread {shares} over {workers}"
        note = "A sub-workflow runs on its parent's worker, and takes no slot of its own"
        return self._merge(summary, self._find_distribution_problems(), note)

    def check_isolation(self) -> CheckResult:
        result, allowed = self.result, self.expected.bulk_slots
        alone, concurrent = compute_latencies(result, "alone"), compute_latencies(result, "beside")
        if not (alone and concurrent):
            return self._merge("", [CheckResult("unknown", "no interactive call was timed")])
        bulk = [run for run in result.runs if run.group == "bulk"]
        bulk_peak = compute_peak_concurrency(bulk)
        before, after = format_duration(alone.p95), format_duration(concurrent.p95)
        latency = f"interactive work takes {before} alone and {after} beside bulk (p95)"
        fix = "Keep bulk out of some slots: a gate in its caller, worker pools or a second n8n."
        problems, limit = [], self.expected.target_wait_s or ISOLATION_DELAY_S
        if concurrent.p95 - alone.p95 > limit:
            summary = f"{latency}; bulk may add {format_duration(limit)}"
            problems.append(CheckResult("fail", summary, fix=fix))
        slots = format_count(bulk_peak, "slot")
        if allowed is not None and bulk_peak > allowed:
            summary = f"bulk took {slots}, and the plan allows it {allowed}"
            problems.append(CheckResult("fail", summary, fix=fix))
        bulk_end = max((run.stopped or 0 for run in bulk), default=0)
        overlaps = [run.created < bulk_end for run in result.runs if run.group == "beside"]
        if sum(overlaps) * 2 < len(overlaps):
            summary = "bulk ended before most interactive calls came"
            problems.append(CheckResult("unknown", summary, fix="Raise --bulk or --seconds."))
        notes = [f"Bulk took up to {slots}"]
        if bulk_peak == len(bulk):
            notes.append("All of the bulk fitted at once, so what would stop more was not tested")
        return self._merge(latency, problems, *notes)

    def _merge(self, summary: str, problems: Iterable[CheckResult], *notes: str) -> CheckResult:
        delivery = list(find_delivery_problems(self.result, self.metrics.counts))
        if delivery and (self.result.stop_reason or self.result.polling_error):
            problems = ()  # The metrics of an interrupted load are misleading.
        evidence = [*iter_evidence(self.result, self.metrics, self.expected.plan), *notes]
        problems = [*delivery, *self._find_capacity_problems(), *problems]
        return merge_results(summary, problems, evidence)

    def _find_wait_problems(self) -> Iterator[CheckResult]:
        waits, predicted = self.metrics.waits, self.metrics.predicted_waits
        if not (waits and predicted):
            return
        target, slots = self.expected.target_wait_s, self.metrics.slots
        waited = f"runs waited {format_duration(waits.p95)} (p95)"
        if target is not None and waits.p95 > target:
            summary = f"{waited}, over the target of {format_duration(target)}"
            yield CheckResult("fail", summary, fix="Add slots: `n8n-advisor size` says how many.")
        if waits.p95 > predicted.p95 * _WAIT_MARGIN + _WAIT_MARGIN_S:
            summary = f"{waited}, where {slots} slots predict {format_duration(predicted.p95)}"
            fix = "Check each worker's concurrency, and whether CPU or Postgres holds them up."
            yield CheckResult("warn", summary, fix=fix)

    def _find_capacity_problems(self) -> Iterator[CheckResult]:
        usage, predicted = self.result.usage, self.metrics.predicted_connections
        if predicted and (actual := usage.n8n_connections or 0) > predicted:
            summary = f"{actual} connections were open, not the {predicted} predicted"
            fix = "Count Postgres nodes, a larger pool and other clients in `n8n-advisor size`."
            yield CheckResult("warn", summary, fix=fix)
        for connections in usage.connection_peaks:
            if get_usage_status(connections) != "pass":
                used, allowed, name = connections
                summary = f"{used} of Postgres's {allowed} connections were in use"
                yield CheckResult("warn", summary, fix=f"Raise {name}, or shrink the pools.")
        peak, limit = usage.redis_peak, usage.redis_limit
        if peak and limit and is_near_limit(peak, limit):
            summary = f"Redis reached {format_bytes(peak)}, and its limit is {format_bytes(limit)}"
            yield CheckResult("warn", summary, fix="Raise maxmemory, or offload large responses.")

    def _find_distribution_problems(self) -> Iterator[CheckResult]:
        run_counts, cpu = self.metrics.runs_by_worker, list(self.result.usage.worker_cpu_s.values())
        if self.result.usage.workers == 1:
            fix = "Start a second worker on staging."
            yield CheckResult("warn", "one worker took everything, as it is the only one", fix=fix)
        elif sum(run_counts) < max(4 * len(run_counts), 1):
            summary = "too few runs were seen on a worker to judge"
            yield CheckResult("unknown", summary, fix=_MORE_CALLS_FIX)
        elif _is_imbalanced(run_counts):
            summary = f"one worker took {run_counts[0]} of {format_count(sum(run_counts), 'run')}"
            yield CheckResult("fail", summary, fix="Check that the other workers take jobs at all.")
        elif len(cpu) > 1 and sum(cpu) >= _MIN_CPU_TIME_S and _is_imbalanced(cpu):
            summary = f"one worker used {max(cpu) / sum(cpu):.0%} of the workers' CPU time"
            fix = "Start heavy children through a webhook, so that each is a job of its own."
            yield CheckResult("fail", summary, fix=fix)


def _is_imbalanced(amounts: list[int] | list[float]) -> bool:
    """Whether the maximum exceeds 2.5 times the mean or, of two or three, 80% of the sum."""
    return max(amounts) / sum(amounts) > min(0.8, 2.5 / len(amounts))
