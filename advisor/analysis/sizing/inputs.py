"""The inputs of sizing. `FIELDS` defines the flags, the screen's fields and the record's keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from advisor.analysis.limits.connections import MAX_CONNECTIONS, OTHER_CLIENTS, RESERVED
from advisor.common.dimensions import CPU_COUNT, DURATION, FACTOR, SHARE, SIZE
from advisor.common.numbers import Quantity, declare_count

type Values = Mapping[str, Any]

USER_SOURCE, ASSUMED = "typed", "assumed"
FROM_CPU_METRICS = "from /metrics, which leaves out Code nodes"
MAX_WORKERS = 1000


class Workload(NamedTuple):
    title: str
    default_concurrency: int
    """Used when there is no history to replay."""
    choices: tuple[int, ...]
    cpu_share: float


# CPU-heavy work needs a concurrency of 2 to 5, and n8n warns under 5.
WORKLOADS = {
    "io": Workload("I/O-heavy", 15, (10, 15, 20), 0),
    "mixed": Workload("mixed", 10, (10,), 0.1),
    "cpu": Workload("CPU-heavy", 5, (5,), 1),
}
UNKNOWN_WORKLOAD = Workload("mixed or unknown", 10, (10, 15, 20), 0)


@dataclass(frozen=True, slots=True)
class _Field:
    name: str
    label: str
    help: str
    quantity: Quantity
    default: float | None = None

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


_WORKERS, _CONCURRENCY = declare_count(1, MAX_WORKERS), declare_count(1, 1000)
_CONNECTIONS, _CONNECTION_LIMIT = declare_count(0, 262_143), declare_count(1, 262_143)
_COUNT, _RESPONSES = declare_count(0, 1000), declare_count(1, 100_000)
_VCPUS = Quantity(1, 4096, CPU_COUNT, is_integer=True)
_RAM, _RESPONSE_SIZE = Quantity(0.25, 65_536, SIZE, "GiB"), Quantity(0, 4096, SIZE, "MiB")
_WAIT = Quantity(0, 86_400, DURATION, "s")
_GROWTH, _SHARE = Quantity(0.01, 1000, FACTOR), Quantity(0, 1, SHARE)
FIELDS = (
    _Field("workers", "Workers", "judge this many workers", _WORKERS),
    _Field("concurrency", "Concurrency", "judge this many slots a worker", _CONCURRENCY),
    _Field("vcpus", "vCPUs", "the vCPUs that workers may use", _VCPUS),
    _Field("ram_gib", "RAM, GiB", "the RAM for n8n, Redis and Postgres", _RAM),
    _Field("target_wait", "Target wait, s", "the longest p95 wait", _WAIT, 5),
    _Field("growth", "Growth ×", "replay this many times the volume", _GROWTH, 1),
    _Field("cpu_share", "CPU share", "how much of a run computes: 0.3 or 30%", _SHARE),
    _Field(
        "past_workers", "Past workers", "the workers that ran the history; 1 for main", _WORKERS
    ),
    _Field("pool_size", "Pool size", "DB_POSTGRESDB_POOL_SIZE", declare_count(1, 1000), 2),
    _Field(
        "max_connections",
        "Max connections",
        "Postgres's max_connections",
        _CONNECTION_LIMIT,
        MAX_CONNECTIONS,
    ),
    _Field(
        "reserved", "Reserved", "connections that Postgres keeps for superusers", _COUNT, RESERVED
    ),
    _Field("mains", "Mains", "main processes", declare_count(1, 100), 1),
    _Field("webhook_processors", "Webhook procs", "webhook processors", _COUNT, 0),
    _Field("pooler", "Pooler", "connections that a pooler holds", _CONNECTIONS, 0),
    _Field(
        "other_clients",
        "Other clients",
        "backups, monitoring, other programs",
        _CONNECTIONS,
        OTHER_CLIENTS,
    ),
    _Field(
        "node_credentials",
        "Node creds",
        "Postgres node credentials for this server",
        declare_count(0, 999),
        0,
    ),
    _Field("response_mib", "Response, MiB", "the largest webhook response", _RESPONSE_SIZE, 0),
    _Field("responses", "Responses", "how many of those are in flight at once", _RESPONSES, 1),
)
FIELDS_BY_NAME = {field.name: field for field in FIELDS}


class SourcedValue(NamedTuple):
    value: Any
    source: str


class SizingInputs:
    """A user value overrides a measured value, which overrides a default."""

    def __init__(self, user_values: Values, measured: Mapping[str, SourcedValue]) -> None:
        defaults = (field for field in FIELDS if field.default is not None)
        self.values = {field.name: SourcedValue(field.default, ASSUMED) for field in defaults}
        self.values.update(measured)
        for name, value in user_values.items():
            if value is not None:
                self.values[name] = SourcedValue(value, USER_SOURCE)

    def __getitem__(self, name: str) -> Any:
        return self.values[name].value if name in self.values else None

    def get_source(self, name: str) -> str:
        return self.values[name].source

    @property
    def workload(self) -> Workload:
        if name := self["workload"]:
            return WORKLOADS[name]
        if (share := self["cpu_share"]) is None:
            return UNKNOWN_WORKLOAD
        # A worker uses one core, so it has capacity for 1 / share runs.
        return WORKLOADS["io" if share <= 0.05 else "mixed" if share <= 0.15 else "cpu"]

    @property
    def cpu_share(self) -> SourcedValue:
        share = self.values.get("cpu_share")
        if self["workload"] and not (share and share.source == USER_SOURCE):
            source = f"from the {self['workload']} workload, typed"
            return SourcedValue(self.workload.cpu_share, source)
        return share or SourcedValue(0, ASSUMED)

    def to_section(self) -> dict[str, Any]:
        sources = {name: entry.source for name, entry in self.values.items()}
        return {name: entry.value for name, entry in self.values.items()} | {"sources": sources}


def get_user_inputs(sections: Mapping[str, Values]) -> dict[str, Any]:
    """The user values in the record's sizing section. An invalid value is ignored."""
    section = sections.get("sizing", {})
    sources = section.get("sources")
    if not isinstance(sources, dict):
        return {}
    user_values: dict[str, Any] = {
        field.name: value
        for field in FIELDS
        if type(value := section.get(field.name, "")) in (int, float)
        and (isinstance(value, int) or not field.quantity.is_integer)
        and field.quantity.contains(value)
    }
    if section.get("workload") in list(WORKLOADS):
        user_values["workload"] = section["workload"]
    return {name: value for name, value in user_values.items() if sources.get(name) == USER_SOURCE}
