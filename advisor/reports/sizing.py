"""The report of `size`: a fleet, its predicted waits, and its resource requirements."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from advisor.analysis.limits.capacity import PROCESS_RAM
from advisor.analysis.sizing.inputs import ASSUMED, FIELDS, FROM_CPU_METRICS
from advisor.analysis.sizing.proposal import FleetCandidate, Proposal
from advisor.analysis.sizing.resource_limits import SERVERS_RAM, FleetRequirements
from advisor.common.formatting import format_bytes, format_count, format_duration
from advisor.models.unavailable import Unavailable
from advisor.reports.builders import build_result_blocks, select_fields
from advisor.reports.document import Block, Heading, Item, Report, Table, Text


def build_sizing_report(proposal: Proposal, candidates: Sequence[FleetCandidate]) -> Report:
    blocks = [build_sizing_headline(proposal), *build_sizing_details(proposal, candidates)]
    return Report("Sizing", blocks, _serialize_proposal(proposal, candidates), proposal.status)


def build_sizing_headline(proposal: Proposal) -> Item:
    workers, concurrency = proposal.fleet
    fleet = f"{format_count(workers, 'worker')} × concurrency {concurrency}"
    verdict = "fits" if proposal.fits else "does not fit"
    if (waits := proposal.findings.get("Wait")) and waits.status == "fail":
        verdict += f" {'but' if proposal.fits else 'and'} misses the target wait"
    text = {
        "given": f"{fleet} {verdict}",
        "replay": f"Recommended: {fleet}",
        "largest that fits": f"The most that fits: {fleet}",
        "rule of thumb": f"Rule of thumb: {fleet}",
    }[proposal.basis]
    if proposal.basis != "given" and proposal.status == "fail":
        text = f"{text.replace('The most that fits', 'At most')}, which {verdict}"
    return Item(text, proposal.status, strong=True)


def build_sizing_details(proposal: Proposal, fleets: Sequence[FleetCandidate]) -> Iterator[Block]:
    for name, result in (proposal.findings | proposal.limits).items():
        if name in proposal.limits and result.status == "unknown":
            yield Item(f"{name}: {result.summary}", "note")
        else:
            yield from build_result_blocks(name, result)
    yield Text(" ".join(_describe_basis(proposal)), "dim")
    if fleets:
        yield from _build_candidates(proposal, fleets)
    yield from _build_connections(proposal.requirements)
    yield from _build_memory(proposal.requirements)
    yield from _build_inputs(proposal)


def _describe_basis(proposal: Proposal) -> Iterator[str]:
    inputs, summary, forecast = proposal.inputs, proposal.summary, proposal.forecast
    if proposal.basis == "rule of thumb":
        yield "The rule of thumb is one worker for 2 vCPUs and never under two, at concurrency"
        yield f"{inputs.workload.default_concurrency} for {inputs.workload.title} work."
    if isinstance(history := proposal.history, Unavailable):
        if history.unseen == "not configured":
            yield f"To replay your own history, {history.detail}."
    elif summary and summary.insufficiency:
        yield f"There is too little history to size from: {summary.insufficiency}."
    if summary and forecast:
        growth = f" at {inputs['growth']:g}× the volume" * (inputs["growth"] != 1)
        period = format_duration(summary.days * 86_400)
        yield f"Replayed {format_count(summary.executions, 'execution')} over {period}{growth}."
        if forecast.window_s is not None:
            yield f"The figures are for the busiest {format_duration(forecast.window_s)} alone."
        yield from (*summary.truncations, *summary.caveats, _describe_cpu(proposal))
    elif inputs["growth"] != 1:
        yield "Growth needs a history to replay, so it is not counted."


def _describe_cpu(proposal: Proposal) -> str:
    share, source = proposal.inputs.cpu_share
    if source == ASSUMED:
        return "Runs are assumed to wait on I/O: if they compute, give the workload."
    size = f"{share:g}" if share or source != FROM_CPU_METRICS else "under 0.01"
    text = f"CPU share {size} ({source})."
    if share and proposal.inputs["past_workers"] is None:
        text += " Give the past workers, or runs that were already slowed are slowed twice."
    return text


def _build_candidates(proposal: Proposal, candidates: Sequence[FleetCandidate]) -> Iterator[Block]:
    rows, shortages = [], []
    for candidate in candidates:
        fleet, prediction, one_down = candidate.fleet, candidate.prediction, candidate.one_down
        label = f"{'›' if fleet == proposal.fleet else ' '}{fleet}".replace(" × ", "×")
        delays = (prediction.delays.p95, prediction.delays.max, prediction.worst_hour_s)
        degraded = format_duration(one_down.delays.p95) if one_down else "stops"
        rows.append([label, *map(format_duration, delays), degraded, f"{prediction.peak_queue:,}"])
        if resources := candidate.requirements.shortages:
            shortages.append(f"{fleet} lacks {' and '.join(resources)}.")
    is_slowed = any(item.prediction.delays != item.prediction.waits for item in candidates)
    yield Heading("Waits" + ", with the slowing for want of CPU" * is_slowed + ", by fleet")
    yield Table(["Fleet", "p95", "Max", "Worst hour", "One down", "Queue"], rows, range(1, 6))
    if shortages:
        yield Text(" ".join(shortages), "warn")


def _build_connections(needs: FleetRequirements) -> Iterator[Block]:
    budget, plan = needs.connections, needs.plan
    processes = [format_count(plan.mains, "main"), format_count(plan.workers, "worker")]
    if plan.webhook_processors:
        processes.append(format_count(plan.webhook_processors, "webhook processor"))
    excess = max(0, budget.n8n + budget.spare - budget.pooler)
    rows = [
        (f"({' + '.join(processes)}) × a pool of {plan.pool_size}", budget.n8n),
        ("+ a spare process in a rolling restart", budget.spare),
        *[("+ Postgres nodes' own pools", budget.nodes)] * bool(budget.nodes),
        *[("+ the pooler", budget.pooler)] * bool(budget.pooler and not budget.is_pooled),
        *[(f"− those beyond the pooler's {budget.pooler}", excess)] * budget.is_pooled,
        ("+ other clients", budget.other_clients),
        ("= needed", budget.needed),
        (f"available: {budget.max_connections:,} − {budget.reserved} reserved", budget.available),
        ("headroom", budget.headroom),
    ]
    yield Heading("Postgres connections")
    yield Table(["", ""], [[label, f"{total:,}"] for label, total in rows], numeric=[1])
    end = ", as counted above" if budget.nodes else ": then give the number of their credentials"
    yield Text(
        f"Counting one for each execution gives {plan.workers} × {plan.concurrency} + "
        f"{plan.mains} = {plan.slots + plan.mains:,}, but n8n opens one pool a process. That "
        "figure applies when Postgres nodes use this same server, since they keep pools of "
        f"their own{end}.",
        "dim",
    )


def _build_memory(needs: FleetRequirements) -> Iterator[Block]:
    processes, response = needs.plan.processes, needs.inputs["response_mib"]
    responses = f"+ {needs.redis_copies:g} × {response:g} MiB of responses in Redis"
    rows = [
        (f"{processes} processes × {format_bytes(PROCESS_RAM)}", processes * PROCESS_RAM),
        ("+ Redis and Postgres", SERVERS_RAM),
        *[(responses, needs.redis_bytes)] * bool(response),
        ("= needed, before the runs' own data", needs.ram_bytes),
    ]
    yield Heading("RAM")
    yield Table(["", ""], [[label, format_bytes(size)] for label, size in rows], numeric=[1])
    if not response:
        text = f"A large webhook response takes {needs.redis_copies:g} times its size in Redis"
        yield Text(f"{text}: give its size to count it.", "dim")


def _build_inputs(proposal: Proposal) -> Iterator[Block]:
    inputs, by_source = proposal.inputs, defaultdict(list)
    unused = {"past_workers": not inputs.cpu_share.value, "responses": not inputs["response_mib"]}
    for field in FIELDS:
        if inputs[field.name] and not unused.get(field.name):
            value = field.quantity.format_value(inputs[field.name])
            by_source[inputs.get_source(field.name)].append(f"{field.flag} {value}")
    yield Heading("Inputs")
    for source, values in by_source.items():
        yield Item(f"{source[0].upper()}{source[1:]}: {', '.join(values)}")


def _serialize_proposal(proposal: Proposal, fleets: Sequence[FleetCandidate]) -> dict[str, object]:
    needs, summary, replayed = proposal.requirements, proposal.summary, proposal.replayed
    return {
        "history": summary
        and {
            **select_fields(summary, "executions", "peak_concurrency"),
            "days": round(summary.days, 2),
            "too_little": summary.insufficiency,
            "cut_short": summary.truncations,
        },
        "plan": select_fields(needs.plan, "workers", "concurrency", "pool_size"),
        "connections": {
            **select_fields(needs.connections, "n8n", "needed", "available", "headroom"),
            "one_per_execution": needs.plan.slots + needs.plan.mains,
        },
        "wait_s": replayed and replayed.prediction.waits,
        "delay_s": replayed and replayed.prediction.delays,
        "worst_hour_p95_s": replayed and replayed.prediction.worst_hour_s,
        "peak_queue": replayed and replayed.prediction.peak_queue,
        "status": proposal.status,
        "basis": proposal.basis,
        "ram_bytes": needs.ram_bytes,
        "redis_bytes": needs.redis_bytes,
        "cpu_share": proposal.inputs.cpu_share._asdict(),
        "checks": proposal.findings | proposal.limits,
        "fleets": [
            {
                **candidate.fleet._asdict(),
                "wait_s": candidate.prediction.waits,
                "one_down_wait_s": candidate.one_down and candidate.one_down.waits,
                "peak_queue": candidate.prediction.peak_queue,
                "lacks": candidate.requirements.shortages,
            }
            for candidate in fleets
        ],
        "inputs": {name: value._asdict() for name, value in proposal.inputs.values.items()},
    }
