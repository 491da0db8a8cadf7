"""Every source of facts, by the name of its fact, which is also its key in a recording."""

import pkgutil
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

from advisor.common.log import get_logger
from advisor.models.unavailable import Unavailable
from advisor.sources.errors import run_probe
from advisor.sources.source import ReadRequest, Source, SourceTarget

type Schedule = Literal["initial", "probed", "lazy", "transient"]
"""When a source is read, and where its fact goes.

- initial: when the stack is opened, into `Stack.deployment`. Recorded at the start.
- probed: for each snapshot, under a timeout, into the `Snapshot` field of its name.
- lazy: on demand, into the `Context` field of its name. Recorded by `watch --with-history`.
- transient: on demand, for the caller of `Stack.load_fact` only. Never recorded.
"""

_logger = get_logger(__name__)


@dataclass(frozen=True, slots=True)
class SourceSpec:
    """Classes are named by import path, so a driver is imported only if the target needs it."""

    schedule: Schedule
    source_path: str
    """The `Source` class, relative to `advisor.sources`."""
    get_address: Callable[[SourceTarget], Any]
    """The argument of that class. Empty or `Unavailable` if the target lacks this source."""
    model_path: str = ""
    """The fact's class, relative to `advisor.models`, if it is recorded outside a snapshot."""
    is_composite: bool = False
    """Whether the fact is a tuple, whose parts time out and are unavailable one by one."""

    def is_configured(self, target: SourceTarget) -> bool:
        address = self.get_address(target)
        return bool(address) and not isinstance(address, Unavailable)


_get_database = attrgetter("connections.database")


def _get_options(target: SourceTarget) -> object:
    return target.options if target.options.from_paths or target.options.docker else None


def _get_docker_deployment(target: SourceTarget) -> object:
    deployment = target.deployment
    return deployment if isinstance(deployment, Unavailable) or deployment.is_live_docker else None


SOURCES = {
    "deployment": SourceSpec(
        "initial", "discovery.source:DeploymentSource", _get_options, "deployment:Deployment"
    ),
    "redis": SourceSpec("probed", "redis.probe:RedisSource", attrgetter("connections.redis")),
    "database": SourceSpec("probed", "database.probe:DatabaseSource", _get_database),
    "processes": SourceSpec(
        "probed", "http:ProcessSource", attrgetter("connections.endpoints"), is_composite=True
    ),
    "history": SourceSpec("lazy", "history.reader:HistorySource", _get_database, "history:History"),
    "workflows": SourceSpec(
        "lazy", "workflows.live:WorkflowSource", _get_database, "workflow:WorkflowSet"
    ),
    "storage": SourceSpec(
        "lazy", "database.storage:StorageSource", _get_database, "storage:Storage"
    ),
    "usage": SourceSpec("transient", "docker.reader:UsageSource", _get_docker_deployment),
}


def select_sources(schedule: Schedule) -> dict[str, SourceSpec]:
    return {name: spec for name, spec in SOURCES.items() if spec.schedule == schedule}


def list_server_facts() -> list[str]:
    """The fields of a `Snapshot` that can be `Unavailable` as a whole."""
    return [name for name, spec in select_sources("probed").items() if not spec.is_composite]


def open_source(name: str, target: SourceTarget) -> Source[Any] | Unavailable:
    spec, missing = SOURCES[name], Unavailable("not configured", f"the target names no {name}")
    address = spec.get_address(target) or missing
    if isinstance(address, Unavailable):
        return address
    source: Source[Any] = pkgutil.resolve_name(f"advisor.sources.{spec.source_path}")(address)
    return source


def load_fact(name: str, request: ReadRequest) -> Any:
    """Opens the source `name`, reads it once and closes it. Returns the fact or `Unavailable`."""
    if isinstance(source := open_source(name, request.target), Unavailable):
        return source
    started = time.monotonic()
    with closing(source):
        fact = run_probe(lambda: source.read(request), name)
    _logger.debug("reading %s took %.3f s", name, time.monotonic() - started)
    return fact
