"""Checks a fleet against the limits of Postgres, the host and Redis."""

from dataclasses import dataclass, replace
from math import ceil

from advisor.analysis.engine.check_result import CheckResult, get_worst_status
from advisor.analysis.limits.capacity import (
    MIN_WORKERS,
    PROCESS_RAM,
    VCPUS_PER_WORKER,
    compute_max_workers,
)
from advisor.analysis.limits.connections import ConnectionBudget, build_budget
from advisor.analysis.limits.redis import count_response_copies
from advisor.analysis.sizing.inputs import ASSUMED, SizingInputs
from advisor.common.formatting import GIB, MIB, format_bytes, format_count
from advisor.models.plan import Plan

SERVERS_RAM = GIB
_RAM_HEADROOM = 1.25


@dataclass(frozen=True, slots=True)
class FleetRequirements:
    plan: Plan
    inputs: SizingInputs

    @property
    def connections(self) -> ConnectionBudget:
        names = ("max_connections", "reserved", "other_clients", "pooler")
        return replace(
            build_budget(self.plan, self.inputs["node_credentials"]),
            is_pooled=self.inputs["pooler_client_limit"] is not None,
            **{name: self.inputs[name] for name in names},
        )

    @property
    def redis_copies(self) -> float:
        return count_response_copies(self.plan.processes, self.inputs["responses"])

    @property
    def redis_bytes(self) -> int:
        return round(float(self.inputs["response_mib"]) * MIB * self.redis_copies)

    @property
    def ram_bytes(self) -> int:
        return self.plan.processes * PROCESS_RAM + SERVERS_RAM + self.redis_bytes

    @property
    def shortages(self) -> list[str]:
        """The names of the resources whose check fails."""
        checks = {"connections": check_connections, "CPU": check_cpu, "RAM": check_ram}
        return [name for name, check in checks.items() if check(self).status == "fail"]


def check_limits(requirements: FleetRequirements) -> dict[str, CheckResult]:
    checks = {
        "Postgres": check_connections,
        "CPU": check_cpu,
        "RAM": check_ram,
        "Redis": check_redis,
    }
    return {name: result for name, check in checks.items() if (result := check(requirements))}


def check_connections(requirements: FleetRequirements) -> CheckResult:
    """The worst of the limits of n8n's role, the pooler and the server."""
    budget, inputs, results = requirements.connections, requirements.inputs, []
    if (limit := inputs["role_limit"]) is not None:
        setting = "the CONNECTION LIMIT of n8n's role and database"
        results += _check_limit(budget.apply_role_limit(limit), "its role or database", setting)
    if (limit := inputs["pooler_client_limit"]) is not None:
        results += _check_limit(budget.apply_client_limit(limit), "PgBouncer", "max_client_conn")
    results.append(_check_server_limit(requirements))
    status = get_worst_status(result.status for result in results)
    return next(result for result in results if result.status == status)


def _check_limit(budget: ConnectionBudget, owner: str, setting: str) -> list[CheckResult]:
    if budget.status == "pass":
        return []
    summary = f"n8n needs {budget.needed:,} connections, and {owner} allows {budget.available:,}"
    fix = f"Raise {setting} to {budget.required_limit:,} or more."
    return [CheckResult(budget.status, summary, fix=fix)]


def _check_server_limit(requirements: FleetRequirements) -> CheckResult:
    budget, plan = requirements.connections, requirements.plan
    summary = f"{budget.needed:,} of {max(budget.available, 0):,} connections"
    if requirements.inputs.get_source("max_connections") == ASSUMED:
        summary += " (an assumed limit)"
    if budget.status == "pass":
        return CheckResult("pass", f"{summary}, {budget.headroom:,} to spare")
    fixes = [f"Raise max_connections to {budget.required_limit:,}"]
    if not budget.is_pooled and (pool_size := budget.compute_max_pool_size(plan.processes)) >= 1:
        fixes.append(f"lower DB_POSTGRESDB_POOL_SIZE to {pool_size}")
    if budget.nodes:
        fixes.append("lower the concurrency, or Maximum Number of Connections in the credentials")
    per_worker = plan.pool_size + budget.nodes // max(plan.workers, 1)
    workers = plan.workers + budget.margin // per_worker
    if MIN_WORKERS <= workers < plan.workers and not budget.is_pooled:
        fixes.append(f"run {workers} workers")
    fix = ", or ".join(fixes) + "."
    if budget.status == "fail":
        return CheckResult("fail", f"{summary}, {-budget.headroom:,} too many", fix=fix)
    return CheckResult("warn", f"{summary}, only {budget.headroom:,} to spare", fix=fix)


def check_cpu(requirements: FleetRequirements) -> CheckResult:
    workers, vcpus = requirements.plan.workers, requirements.inputs["vcpus"]
    required = workers * VCPUS_PER_WORKER
    summary = f"{format_count(required, 'vCPU')} for {format_count(workers, 'worker')}"
    if vcpus is None:
        return CheckResult("unknown", f"plan on {summary}")
    if required <= vcpus:
        return CheckResult("pass", f"{summary}, of {vcpus:,}")
    if workers <= MIN_WORKERS:
        return CheckResult("warn", f"{summary} is the rule, and the box has {vcpus:,}")
    fix = f"Run {compute_max_workers(vcpus)} workers, or give them {required:,} vCPUs."
    return CheckResult("fail", f"needs {summary}, and the box has {vcpus:,}", fix=fix)


def check_ram(requirements: FleetRequirements) -> CheckResult:
    gib, required = requirements.inputs["ram_gib"], requirements.ram_bytes
    min_gib = 4 if requirements.plan.workers <= MIN_WORKERS else 8
    recommended = max(min_gib, ceil(required * _RAM_HEADROOM / GIB))
    if gib is None:
        return CheckResult("unknown", f"plan on {recommended:,} GiB of RAM")
    summary = f"{format_bytes(required)} of {format_bytes(gib * GIB)} RAM"
    fix = f"Give the box {recommended:,} GiB"
    if required > gib * GIB:
        fewer = ", or run fewer workers" * (requirements.plan.workers > MIN_WORKERS)
        return CheckResult("fail", summary, fix=f"{fix}{fewer}.")
    if gib < min_gib or gib * GIB < required * _RAM_HEADROOM:
        return CheckResult("warn", f"{summary} leaves little for the runs' data", fix=f"{fix}.")
    return CheckResult("pass", summary)


def check_redis(requirements: FleetRequirements) -> CheckResult | None:
    """None if `response_mib` is 0."""
    if not requirements.redis_bytes:
        return None
    limit = requirements.inputs["redis_memory"]
    summary = f"{format_bytes(requirements.redis_bytes)} of Redis memory for webhook responses"
    if limit is None:
        return CheckResult("unknown", f"plan on {summary}")
    if requirements.redis_bytes <= limit:
        return CheckResult("pass", f"{summary}, of {format_bytes(limit)}")
    fix = "Give Redis more memory, or answer with a link to the file."
    return CheckResult("fail", f"{summary}, and Redis has {format_bytes(limit)}", fix=fix)
