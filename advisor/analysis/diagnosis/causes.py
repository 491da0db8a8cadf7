"""The family of causes. Each is also a named check under its id."""

from dataclasses import dataclass
from functools import partial

from advisor.analysis.diagnosis.context import DiagnosisContext
from advisor.analysis.engine.finding import Finding
from advisor.analysis.engine.registry import RuleFamily


@dataclass(frozen=True, slots=True)
class RuledOut:
    reason: str


type CauseResult = Finding | RuledOut

CAUSES = RuleFamily[[DiagnosisContext], CauseResult]("causes")

register_cause = partial(CAUSES.register, component="queue")
"""`@register_cause(id, title, rank=, masked_by=(), component="queue")`"""

# Groups for `masked_by`.
REDIS_OUTAGES = ("redis-unreachable", "redis-readonly", "redis-memory")
POSTGRES_OUTAGES = ("postgres-unreachable", "postgres-blocked")
SERVER_OUTAGES = (*REDIS_OUTAGES, *POSTGRES_OUTAGES)
