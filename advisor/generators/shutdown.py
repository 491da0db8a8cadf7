"""Explains the shutdown timeout by the longest measured run."""

from dataclasses import dataclass

from advisor.analysis.limits.shutdown import SHUTDOWN_TIMEOUT, compute_grace_period
from advisor.common.formatting import format_duration
from advisor.generators.overlay import BehaviorChange


@dataclass(frozen=True, slots=True)
class LongestRun:
    seconds: float
    source: str


def describe_timeout(timeout: int, longest_run: LongestRun | None) -> BehaviorChange:
    text = (
        f"A stopping process has {timeout} s to finish its runs ({SHUTDOWN_TIMEOUT}), which needs "
        f"a stop grace period of {compute_grace_period(timeout)} s. "
    )
    if longest_run is None:
        text += (
            "No run time was measured, so this is not sized for your runs: give --postgres, "
            "--sqlite or --docker, or a --record with a plan sized from history."
        )
    else:
        duration = format_duration(longest_run.seconds)
        text += f"The longest run in {longest_run.source} took {duration}."
        if longest_run.seconds > timeout:
            text += " A stop still cuts such a run short: the timeout is capped at an hour."
    return BehaviorChange("shutdown-timeout", text)
