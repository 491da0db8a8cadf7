"""The preview of a load drill, and the report of its result."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from advisor.analysis.drills.metrics import LoadMetrics, compute_latencies, get_max_response_size
from advisor.analysis.engine.check_result import CheckResult, get_worst_status
from advisor.analysis.engine.checks import CHECKS
from advisor.common.formatting import format_bytes, format_count, format_duration
from advisor.models.load import Call, Load, LoadResult
from advisor.reports.builders import build_result_blocks, serialize_fields
from advisor.reports.document import Block, Item, Report, Text


def build_load_preview(load: Load, stack: str, url: str, warnings: Sequence[str]) -> Report:
    by_webhook: dict[tuple[str, str], list[Call]] = defaultdict(list)
    for call in load.calls:
        by_webhook[call.webhook.method, call.webhook.path].append(call)
    blocks: list[Block] = [Text(f"To {stack}: {load.description}.", "strong")]
    for (method, path), calls in by_webhook.items():
        effects = list(_describe_effects(calls))
        blocks.append(Item(f"{len(calls):,} × {method} {url}/{path}", details=effects))
    blocks += (Item(warning, "warn") for warning in warnings)
    blocks.append(Text("One call goes first, alone. An error or Ctrl-C stops the rest.", "dim"))
    return Report("Load drill", blocks)


def _describe_effects(calls: Sequence[Call]) -> Iterator[str]:
    last = calls[-1]
    webhook = last.webhook
    if last.group == "trial":
        yield "a probe that only shows where the URL leads"
    elif not webhook.is_probe:
        yield f"runs your workflow {webhook.workflow_name}, with all its side effects"
        if webhook.body:
            yield f"with a body of {format_bytes(len(webhook.body))}"
        if webhook.headers:
            yield f"with the headers {', '.join(webhook.headers)}"
    elif last.response_bytes:
        yield f"a probe that answers with {format_bytes(last.response_bytes)}"
    else:
        children = f", in {format_count(last.children, 'sub-workflow')}" * bool(last.children)
        longest = format_duration(max(call.hold_s for call in calls))
        yield f"a probe that holds a slot for up to {longest}{children}"


def build_load_report(
    result: LoadResult, metrics: LoadMetrics, measurements: Mapping[str, CheckResult]
) -> Report:
    blocks: list[Block] = []
    listed: set[str] = set()
    for name, check in measurements.items():
        new_lines = tuple(line for line in check.evidence if line not in listed)
        listed.update(new_lines)
        title = CHECKS.rules[name].summary
        blocks += build_result_blocks(title, replace(check, evidence=new_lines))
    counts, usage = metrics.counts, result.usage
    if counts.unfinished:
        unfinished = format_count(counts.unfinished, "execution")
        blocks.append(Text(f"{unfinished} had not ended, and are left to n8n.", "dim"))
    status = get_worst_status(check.status for check in measurements.values())
    data = {
        "status": status,
        "proofs": measurements,
        "seconds": round(result.seconds, 3),
        "stopped": result.stop_reason,
        "counts": serialize_fields(counts, rejected="refused", duplicated="doubled"),
        "sub_workflow_runs": result.sub_workflow_runs,
        "most_at_once": metrics.peak_concurrency,
        "wait_s": {
            "measured": metrics.waits,
            "predicted": metrics.predicted_waits,
            "slots": metrics.slots,
            "on_plan": metrics.planned_waits,
        },
        "connections": {
            "peak": usage.n8n_connections,
            "predicted": metrics.predicted_connections,
            "planned": metrics.planned_connections,
        },
        "runs_by_worker": metrics.runs_by_worker,
        "largest_response_bytes": get_max_response_size(result),
        "redis_bytes": {
            "before": usage.redis_before,
            "peak": usage.redis_peak,
            "peak_at_most": usage.redis_ceiling,
        },
        "interactive_s": {group: compute_latencies(result, group) for group in ("alone", "beside")},
    }
    return Report("Load drill", blocks, data, status)
