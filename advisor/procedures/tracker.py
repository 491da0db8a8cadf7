"""Runs one procedure, and writes its progress into the record."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from advisor.common.errors import InputError
from advisor.common.formatting import format_count, format_timestamp
from advisor.common.redaction import redact
from advisor.procedures import attempts
from advisor.procedures.progress import list_blocking_checks, list_unfinished
from advisor.procedures.record import (
    Evidence,
    MaintenanceWindow,
    ProcedureRun,
    Record,
    StepRecord,
    Waiver,
)
from advisor.procedures.schema import END, Procedure, ProcedureStep
from advisor.procedures.store import RecordFile

PROBES = "probes"

type _Results = Mapping[str, Evidence]
type _Edit = Callable[[ProcedureRun, StepRecord], object]


def get_timestamp() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Tracker:
    """A linear procedure's run lists all its steps; a branching one lists the steps taken."""

    def __init__(self, procedure: Procedure, file: RecordFile, user: str) -> None:
        self.procedure, self.file, self.user = procedure, file, user
        self._shown: str | None = None
        self._shown_in_attempt = 0
        """The length of `record.attempts` when `_shown` was set."""

    @property
    def run(self) -> ProcedureRun:
        return self.file.record.procedures.get(self.procedure.id) or self._create_run()

    @property
    def path(self) -> list[ProcedureStep]:
        """The steps that the user can navigate to, in order."""
        if not self.procedure.has_branches:
            return list(self.procedure.steps)
        taken = self.run.steps
        steps = [step for step in self.procedure.steps if step.id in taken]
        return sorted(steps, key=lambda step: taken[step.id].number) or [self.procedure.steps[0]]

    @property
    def step(self) -> ProcedureStep:
        run, procedure = self.run, self.procedure
        step_id = run.current
        if self._shown and self._shown_in_attempt == len(self.file.record.attempts):
            step_id = self._shown
        if step_id in procedure.numbers and (step_id in run.steps or not procedure.has_branches):
            return procedure.get_step(step_id)
        return self.path[-1] if step_id == END else self.path[0]

    @property
    def is_finished(self) -> bool:
        return self.procedure.id in self.file.record.procedures and not list_unfinished(self.run)

    @property
    def is_step_frozen(self) -> bool:
        """Whether the step belongs to an attempt that a rollback has ended."""
        is_in_attempt = attempts.is_attempt_step(self.procedure.id, self.step.id)
        return is_in_attempt and attempts.has_attempt_ended(self.file.record)

    def get_entry(self, step: ProcedureStep) -> StepRecord:
        return self.run.steps.get(step.id) or self._create_entry(step, self.run)

    def get_start_time(self, step: ProcedureStep) -> datetime | None:
        """From when an execution is evidence for `step`. Viewing ahead does not set it."""
        index = self.path.index(step)
        if self.procedure.in_order and index:
            return self.get_entry(self.path[index - 1]).at
        return self.get_entry(step).began_at

    def show_step(self, step: ProcedureStep) -> None:
        """In a branching procedure or a sealed record, this changes only the view."""
        self._shown, self._shown_in_attempt = step.id, len(self.file.record.attempts)
        if not (self.file.record.seal or self.procedure.has_branches or self.is_step_frozen):
            self._edit_step(step, None, lambda run, entry: self._enter_step(run, step.id))

    def begin(self) -> None:
        if not (self.file.record.seal or self.is_step_frozen) and self.run.current != END:
            step = self.step
            self._edit_step(step, None, lambda run, entry: self._enter_step(run, step.id))

    def write_note(self, text: str) -> None:
        note = redact(text.strip()) or None
        description = f"noted: {note}" if note else "removed the note"
        self._edit_step(self.step, description, lambda run, entry: setattr(entry, "note", note))

    def toggle_claim(self, claim: str) -> None:
        def toggle_entry(run: ProcedureRun, entry: StepRecord) -> None:
            entry.confirmed[claim] = not entry.confirmed.get(claim)

        self._edit_step(self._require_open_step(), None, toggle_entry)

    def waive_check(self, check: str, by: str, reason: str) -> None:
        by, reason = _require_text(by, "a name"), _require_text(reason, "a reason")
        waivers = {check: Waiver(by=by, at=get_timestamp(), reason=reason)}
        step, description = self._require_open_step(), f"{by} waived {check}: {reason}"
        self._edit_step(step, description, lambda run, entry: entry.waivers.update(waivers))

    def list_failing_checks(self, evidence: _Results) -> list[str]:
        update = _split_evidence(self.step, evidence)
        return list_blocking_checks(self.get_entry(self.step).model_copy(update=update))

    def list_blockers(self, evidence: _Results) -> list[str]:
        """The reasons why the step cannot be completed."""
        step, entry, problems = self.step, self.get_entry(self.step), []
        if failing := self.list_failing_checks(evidence):
            problems.append(f"fix or waive {format_count(len(failing), 'failing check')}")
        if unconfirmed := sum(not entry.confirmed.get(claim) for claim in step.confirm):
            problems.append(f"tick {format_count(unconfirmed, 'item')}")
        if self.procedure.in_order:
            earlier = map(self.get_entry, self.path[: self.path.index(step)])
            if first := next((other for other in earlier if other.state == "open"), None):
                problems.append(f"close step {first.number} first")
        if step.include:
            included = self.file.record.procedures.get(step.include)
            if included is None or list_unfinished(included):
                problems.append("finish this step's sequence")
        return problems

    def complete_step(
        self, evidence: _Results, commands: list[str], answer: bool | None = None, by: str = ""
    ) -> None:
        """Close the step as done. A branch needs its `answer`."""
        step = self._require_open_step()
        if problems := self.list_blockers(evidence):
            raise InputError(f"Not done yet: {'; '.join(problems)}")
        update: dict[str, object] = {"state": "done", "commands": list(commands)}
        next_id, description, by = self._get_next_step_id(step), "done", by or self.user
        if branch := step.branch:
            if answer is None:
                raise InputError("Answer the question first")
            next_id = branch.yes if answer else branch.no
            description = f"{branch.question} {'Yes' if answer else 'No'}"
            update |= {"question": branch.question, "answer": answer, "answered_by": by}
        self._close_step(step, description, update | _split_evidence(step, evidence), next_id, by)

    def get_probe_answer(self, evidence: _Results) -> bool | None:
        """The answer to the step's question, if its check has passed or failed."""
        branch = self.step.branch
        result = evidence.get(branch.check) if branch and branch.check else None
        if branch is None or result is None or result.status not in ("pass", "fail"):
            return None
        return result.status == branch.yes_when

    def skip_step(self, reason: str, evidence: _Results) -> None:
        step, reason = self._require_open_step(), _require_text(reason, "a reason")
        next_id = step.branch.no if step.branch else self._get_next_step_id(step)
        update = _split_evidence(step, evidence) | {"state": "skipped", "reason": reason}
        self._close_step(step, f"skipped: {reason}", update, next_id, self.user)

    def reopen_step(self) -> None:
        """In a procedure that branches, the steps after it may no longer apply."""
        self._require_unfrozen()
        step = self.step

        def reset_step(run: ProcedureRun, entry: StepRecord) -> None:
            if self.procedure.has_branches:
                run.steps = {
                    name: later
                    for name, later in run.steps.items()
                    if later.number <= entry.number or later.state != "open" or later.note
                }
            self._enter_step(run, step.id, reset=True)

        self._edit_step(step, "reopened", reset_step)

    def set_window(self, window: MaintenanceWindow) -> None:
        def update_record(record: Record) -> None:
            record.window = window
            description = f"Set the window to end at {format_timestamp(window.ends_at)}"
            record.add_event(get_timestamp(), self.user, description)

        self.file.change(update_record)

    def start_next_attempt(self) -> None:
        at = get_timestamp()
        self.file.change(lambda record: attempts.start_next_attempt(record, self.user, at))

    def _require_unfrozen(self) -> None:
        if self.is_step_frozen:
            number = attempts.get_attempt_number(self.file.record)
            raise InputError(f"Attempt {number} was rolled back; start the next one first")

    def _close_step(
        self, step: ProcedureStep, description: str, update: dict[str, Any], next_id: str, by: str
    ) -> None:
        def close_entry(run: ProcedureRun, entry: StepRecord) -> None:
            update.update(title=step.title, rationale=step.rationale, by=by, at=get_timestamp())
            run.steps[step.id] = entry.model_copy(update=update)
            self._enter_step(run, next_id, reset=self.procedure.has_branches)

        self._edit_step(step, description, close_entry, by)
        self._shown = None

    def _edit_step(
        self, step: ProcedureStep, action: str | None, edit: _Edit, by: str = ""
    ) -> None:
        def update_record(record: Record) -> None:
            run = record.procedures.setdefault(self.procedure.id, self._create_run())
            self._sync_steps(run)
            edit(run, run.steps.setdefault(step.id, self._create_entry(step, run)))
            record.screen_id = f"procedure:{self.procedure.id}"
            if action:
                description = f"{self.procedure.title}, {step.title}: {action}"
                record.add_event(get_timestamp(), by or self.user, description)

        self.file.change(update_record)

    def _enter_step(self, run: ProcedureRun, step_id: str, reset: bool = False) -> None:
        run.current = step_id
        if step_id == END:
            return
        new_entry = self._create_entry(self.procedure.get_step(step_id), run)
        entry = run.steps.setdefault(step_id, new_entry)
        if reset and entry.state != "open":
            new_entry.note, new_entry.waivers = entry.note, entry.waivers
            entry = run.steps[step_id] = new_entry
        entry.began_at = entry.began_at or get_timestamp()

    def _sync_steps(self, run: ProcedureRun) -> None:
        """Updates `run` to a changed procedure definition, and leaves closed steps unchanged."""
        known = self.procedure.numbers.keys()
        run.steps = {
            name: entry
            for name, entry in run.steps.items()
            if name in known or entry.state != "open" or entry.note
        }
        for name in run.steps.keys() - known:
            run.steps[name].required = False
        if not self.procedure.has_branches:
            for step in self.procedure.steps:
                if step.id not in run.steps:
                    run.steps[step.id] = self._create_entry(step, run)

    def _create_run(self) -> ProcedureRun:
        procedure, first = self.procedure, self.procedure.steps[0]
        return ProcedureRun(title=procedure.title, kind=procedure.kind, current=first.id)

    def _create_entry(self, step: ProcedureStep, run: ProcedureRun) -> StepRecord:
        number = self.procedure.numbers[step.id]
        if self.procedure.has_branches:
            number = max((entry.number for entry in run.steps.values()), default=0) + 1
        return StepRecord(
            number=number, title=step.title, rationale=step.rationale, required=step.required
        )

    def _get_next_step_id(self, step: ProcedureStep) -> str:
        later = self.procedure.steps[self.procedure.numbers[step.id] :]
        if not (later or self.procedure.has_branches):
            open_steps = (other for other in self.path if self.get_entry(other).state == "open")
            later = tuple(other for other in open_steps if other != step)
        return step.next or (later[0].id if later else END)

    def _require_open_step(self) -> ProcedureStep:
        self._require_unfrozen()
        if self.get_entry(self.step).state != "open":
            raise InputError("This step is closed; reopen it first")
        return self.step


def _split_evidence(step: ProcedureStep, evidence: _Results) -> dict[str, object]:
    """Separates the results of `step.conditions` from those that were only observed."""
    required = {name: result for name, result in evidence.items() if name in step.conditions}
    observed = {name: result for name, result in evidence.items() if name not in required}
    return {"evidence": required, "observed": observed}


def _require_text(text: str, label: str) -> str:
    if not text.strip():
        raise InputError(f"Give {label}")
    return redact(text.strip())
