"""Selects the connected stack's record among those in the working directory."""

import threading
from collections.abc import Callable
from pathlib import Path

from advisor.actions.binding import RecordBinding, get_unidentified_notice
from advisor.actions.records import RecordSeries, open_record
from advisor.analysis.identity import StackComparison
from advisor.common.errors import InputError
from advisor.models.identity import StackIdentity
from advisor.procedures.store import RecordFile

_FIRST_SNAPSHOT_TIMEOUT_S = 20


class RecordSelector:
    """Holds the cutover or the incident record. The poller's thread calls `observe`."""

    def __init__(self, get_series: Callable[[], RecordSeries]) -> None:
        self._get_series = get_series
        self._lock = threading.RLock()
        self._bindings: dict[Path, RecordBinding] = {}
        self.current: StackIdentity | None = None
        """The connected stack, as last observed."""
        self._observed = threading.Event()
        self.mismatch: StackComparison | None = None
        """While it is set, `file` is unusable until the user confirms it or starts a new record."""
        self.notice: str | None = None
        """To be shown when the record is first used."""
        series = get_series()
        candidates = self._load_candidates(series)
        self._binding = candidates[0] if candidates else _create_binding(series)
        if not candidates:
            self._observed.set()

    @property
    def file(self) -> RecordFile:
        return self._binding.file

    @property
    def is_usable(self) -> bool:
        return self._observed.is_set() and self.mismatch is None

    def wait_until_observed(self) -> None:
        if not self._observed.wait(_FIRST_SNAPSHOT_TIMEOUT_S):
            raise InputError(f"{self.file.path} cannot be matched yet: no snapshot has been taken")

    def observe(self, current: StackIdentity) -> None:
        with self._lock:
            is_first = self.current is None
            self.current = current
            if self.mismatch or not self._binding.observe(current).is_same:
                self._select_record(current)
            elif is_first and self._get_series().is_named:
                self.notice = get_unidentified_notice(self.file) or self.notice
            self._observed.set()
            if self.mismatch is None:
                self._binding.save_new_servers()

    def use_without_stack(self) -> None:
        with self._lock:
            self.mismatch = None
            self._observed.set()

    def reset_connection(self) -> None:
        with self._lock:
            self._binding.reset_connection()
            if self.file.exists:
                self._observed.clear()

    def confirm(self) -> None:
        """Accepts the user's confirmation that `file` belongs to the connected stack."""
        with self._lock:
            if self.mismatch and self.current:
                self.mismatch = None
                self._binding.confirm(self.current)

    def start_new_record(self) -> None:
        with self._lock:
            if self.file.path and not self.file.exists:
                self._binding = RecordBinding(self.file)
            else:
                self._binding = _create_binding(self._get_series())
            self.mismatch = None
            if self.current:
                self._binding.observe(self.current)

    def _select_record(self, current: StackIdentity) -> None:
        series = self._get_series()
        if self.file.path:
            self._bindings[self.file.path] = self._binding
        candidates = self._load_candidates(series)
        if self.file.exists and self._binding not in candidates:
            candidates.insert(0, self._binding)
        for binding in candidates:
            if binding.observe(current).is_same:
                self._binding, self.mismatch = binding, None
                return
        # A matching name is no evidence, but it orders the records for the prompt.
        for binding in sorted(candidates, key=lambda binding: _has_other_name(binding, current)):
            if series.is_named or binding.comparison.verdict == "unknown":
                self._binding, self.mismatch = binding, binding.comparison
                return
        self.start_new_record()
        if candidates:
            reason = candidates[0].comparison.describe(candidates[0].file.path)
            self.notice = f"{reason}. This stack's record is {self.file.path}"

    def _load_candidates(self, series: RecordSeries) -> list[RecordBinding]:
        candidates = []
        for path in series.paths:
            if path not in self._bindings:
                try:
                    file = open_record(path)
                except InputError:
                    if series.is_incident:
                        continue  # An invalid file is left unchanged, and must not block a runbook.
                    raise
                needs_confirmation = series.is_incident or get_unidentified_notice(file)
                adopts_stack = series.is_named or not needs_confirmation
                self._bindings[path] = RecordBinding(file, adopts_stack=adopts_stack)
            binding = self._bindings[path]
            if not (series.is_incident and binding.file.record.seal):
                candidates.append(binding)
        return candidates


def _has_other_name(binding: RecordBinding, current: StackIdentity) -> bool:
    identity = binding.file.record.identity
    return identity is not None and identity.name != current.name


def _create_binding(series: RecordSeries) -> RecordBinding:
    return RecordBinding(open_record(series.new_path, series.title))
