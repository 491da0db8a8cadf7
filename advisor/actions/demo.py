"""The recordings of a real n8n that ship with the program."""

from pathlib import Path
from typing import NamedTuple


class DemoScenario(NamedTuple):
    summary: str
    screen_id: str | None = "diagnose"


DEFAULT_SCENARIO = "switch"
GENERATED_NOTICE = "the two weeks of history are generated; all else is from a real n8n."
SCENARIOS = {
    DEFAULT_SCENARIO: DemoScenario("regular mode at its limit: decide, size and cut over", None),
    "healthy": DemoScenario("queue mode under steady load", "watch"),
    "no-worker": DemoScenario("the workers are gone, and the queue grows"),
    "burst": DemoScenario("a spike that is draining by itself"),
    "overload": DemoScenario("more work arrives than the fleet can do", "watch"),
    "slots-held": DemoScenario("one slow workflow holds every slot"),
    "hot-worker": DemoScenario("sub-workflows pin one worker"),
    "postgres-blocked": DemoScenario("a forgotten transaction locks the executions table"),
    "lost-jobs": DemoScenario("Redis lost its data under a backlog", "procedure:stuck-in-queued"),
}


def get_recording_path(name: str) -> Path:
    return Path(__file__).parent.parent / "demo" / f"{name}.n8nrec"
