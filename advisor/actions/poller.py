"""Polls one stack in background threads."""

import threading
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from itertools import count
from typing import Any

from advisor.actions.context import build_context, list_lazy_facts
from advisor.actions.stack import Samples, open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.engine.cache import ResultCache
from advisor.analysis.engine.context import Context
from advisor.common.errors import InputError, format_safe_error
from advisor.common.log import get_logger
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable, get_or_none

POLL_S = 2
_RETENTION_S = 300
_POLLS_PER_RELOAD = 3
_WAITING = Unavailable("not yet", "waiting for the first answer")

_logger = get_logger(__name__)


class _Cancelled(BaseException):
    """Not an `Exception`, so that no handler treats it as a failed read."""


class Poller:
    """`on_change` is called from a background thread, after each snapshot and each lazy fact."""

    def __init__(self, target: TargetOptions, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self.stack = open_stack(target)
        # Pin the project: once its main stops, discovery could select another one.
        deployment = get_or_none(self.stack.deployment)
        project = deployment.name if deployment and deployment.is_live_docker else None
        self._pinned_target = replace(target, project=target.project or project or None)
        self.samples: Samples = ()
        self.progress: dict[str, float] = {}
        """The completed fraction of each lazy fact that is being loaded."""
        self.on_snapshot: Callable[[Snapshot], None] = lambda _: None
        self._facts: dict[str, Any] = {}
        self.cache = ResultCache()
        """Shared by all contexts, so that unchanged facts are not evaluated at each poll."""
        self._cancelled: set[str] = set()
        self._load_lock = threading.Lock()
        self._wake_event = threading.Event()
        self._is_started = self._is_closed = False

    def start(self) -> None:
        if not self._is_started:
            self._is_started = True
            threading.Thread(target=self._run_poll_loop, daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        self.cancel_loads()
        self.poll_now()

    def poll_now(self) -> None:
        self._wake_event.set()

    def request_facts(self, *names: str, reload: bool = False) -> None:
        """Loads each lazy fact in `names` in the background. Any other name is ignored."""
        for name in names:
            is_needed = name in list_lazy_facts() and (reload or name not in self._facts)
            if is_needed and name not in self.progress:
                self.progress[name] = 0
                self._cancelled.discard(name)
                threading.Thread(target=self._load_fact, args=(name,), daemon=True).start()

    def reload_facts(self) -> None:
        self.request_facts(*self._facts, reload=True)

    def cancel_loads(self) -> None:
        self._cancelled.update(self.progress)

    def get_context(self) -> Context:
        """The facts that are available now. Never blocks."""
        samples = self.samples or (self.stack.build_blank_snapshot(_WAITING),)
        facts: dict[str, Any] = {}
        for name in list_lazy_facts():
            facts[name] = self._facts.get(name, Unavailable("not yet", f"reading the {name}"))
        return build_context(self.stack, samples=samples, cache=self.cache, **facts)

    def _run_poll_loop(self) -> None:
        for number in count(1):
            is_requested = self._wake_event.is_set()
            self._wake_event.clear()
            if is_requested or number % _POLLS_PER_RELOAD == 0:
                self._reload_deployment()
            previous, self.samples = self.samples, self._extend_samples()
            if previous:
                self._reload_stale_facts(previous[-1], self.samples[-1])
            self.on_snapshot(self.samples[-1])
            self._on_change()
            self._wake_event.wait(POLL_S)
            if self._is_closed:
                break
        self.stack.close()

    def _extend_samples(self) -> Samples:
        try:
            if recorded := self.stack.get_recorded_samples(_RETENTION_S):
                return recorded
            latest = self.stack.take_snapshot()
        except Exception as error:
            # If this thread died, the last passing checks would stay on the screen.
            latest = self.stack.build_blank_snapshot(_log_failure("the snapshot", error))
        end = latest.taken_at
        start = end - timedelta(seconds=_RETENTION_S)
        return (*(old for old in self.samples if start <= old.taken_at <= end), latest)

    def _reload_stale_facts(self, previous: Snapshot, current: Snapshot) -> None:
        """Reloads once the database is reachable again, or an import has filled it."""
        earlier, later = get_or_none(previous.executions), get_or_none(current.executions)
        if later and earlier is None:
            for name, fact in self._facts.copy().items():
                if isinstance(fact, Unavailable) and name not in self._cancelled:
                    self.request_facts(name, reload=True)
        elif later and earlier and later.last_id and not earlier.last_id:
            self.reload_facts()

    def _reload_deployment(self) -> None:
        """A cutover edits the deployment, and the checks must evaluate the current one."""
        try:
            reopened = self.stack.reopen(self._pinned_target)
        except InputError as error:
            self.stack.deployment = _log_failure("the deployment", error)
            return
        if reopened is self.stack:
            return
        old, self.stack, self.samples = self.stack, reopened, ()
        old.close()
        if reopened.connections.database != old.connections.database:
            self.reload_facts()

    def _load_fact(self, name: str) -> None:
        def report_progress(fraction: float) -> None:
            if name in self._cancelled:
                raise _Cancelled
            self.progress[name] = fraction

        try:
            with self._load_lock:
                report_progress(0)
                fact = self.stack.load_fact(name, report_progress)
                if name == "workflows" and get_or_none(fact):
                    from advisor.analysis.workflows.runner import run_workflow_rules

                    # Fills the cache in this thread, so that no screen blocks on the rules.
                    self.cache.get(run_workflow_rules, fact)
        except _Cancelled:
            fact = Unavailable("missing", f"reading the {name} was cancelled; r reads it again")
        except Exception as error:
            fact = _log_failure(name, error)
        self._facts[name] = fact
        del self.progress[name]
        self._on_change()


def _log_failure(subject: str, error: Exception) -> Unavailable:
    if isinstance(error, InputError):
        _logger.info("reading %s failed: invalid input", subject)  # Its message may quote a file.
    else:
        _logger.error("reading %s failed", subject, exc_info=error)
    return Unavailable("failed", format_safe_error(error))
