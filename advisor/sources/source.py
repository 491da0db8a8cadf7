"""The interface of every source of facts. `advisor.sources.registry` lists the sources."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from advisor.models.deployment import Deployment
from advisor.models.unavailable import Unavailable
from advisor.sources.connections import StackConnections

type ProgressCallback = Callable[[float], None]
"""Receives the fraction that has been read, from 0 to 1. It may raise to cancel the read."""


class SourceTarget(Protocol):
    """The attributes of a live stack that a source may use."""

    name: str
    options: Any
    """The command's `TargetOptions`, with the values from advisor.toml filled in."""
    connections: StackConnections
    deployment: Deployment | Unavailable


@dataclass(frozen=True, slots=True)
class ReadRequest:
    target: SourceTarget
    report_progress: ProgressCallback = lambda _: None
    timeout_s: float = float("inf")
    """How long a snapshot waits for this read."""
    wait_for_fact: Callable[[str, float], Any] = lambda _name, _timeout_s: None
    """Another probed source's fact in the same snapshot; None if it is unavailable in time."""


class Source[T](Protocol):
    """Reads one fact. It is constructed with its address, and contacts nothing until `read`."""

    label: str
    """Appears in messages, so it must hold no secret."""

    def read(self, request: ReadRequest) -> T:
        """Raises `ProbeError` if the fact is unavailable. One thread calls it at a time."""

    def close(self) -> None:
        """Releases whatever is retained between reads."""
        return
