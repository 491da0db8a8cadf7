"""How long a stopping process has to finish its runs."""

import math
from collections.abc import Sequence

from advisor.models.deployment import Process

SHUTDOWN_TIMEOUT = "N8N_GRACEFUL_SHUTDOWN_TIMEOUT"
DEPRECATED_TIMEOUT = "QUEUE_WORKER_TIMEOUT"
_DEFAULT_TIMEOUT_S = 30
_MAX_TIMEOUT_S = 3600
_GRACE_MARGIN_S = 15
# A worker gives sub-workflows and Code tasks only 80% of the timeout.
_DRAIN_SHARE = 0.8


def get_timeout_setting(process: Process) -> str:
    """The deprecated variable overrides the current one on a worker."""
    deprecated = process.settings.get(DEPRECATED_TIMEOUT)
    is_overridden = process.role == "worker" and deprecated and deprecated.text != ""
    return DEPRECATED_TIMEOUT if is_overridden else SHUTDOWN_TIMEOUT


def compute_timeout(longest_run_s: float, processes: Sequence[Process]) -> int:
    """Never below the timeout that one of `processes` has."""
    values = [process.get_value(get_timeout_setting(process)) for process in processes]
    configured = [math.ceil(value) for value in values if isinstance(value, int | float)]
    required = math.ceil(longest_run_s / _DRAIN_SHARE / 10) * 10
    return max(max(configured, default=_DEFAULT_TIMEOUT_S), min(required, _MAX_TIMEOUT_S))


def compute_grace_period(timeout_s: float) -> int:
    return math.ceil(timeout_s) + _GRACE_MARGIN_S
