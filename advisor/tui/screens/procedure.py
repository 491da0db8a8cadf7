"""Runs a checklist or a runbook, showing one step at a time."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar, override

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import OptionList

from advisor.analysis.engine.checks import CHECKS
from advisor.procedures import attempts
from advisor.procedures.record import Evidence
from advisor.procedures.schema import Procedure
from advisor.procedures.step_evaluation import StepEvaluation, evaluate_step
from advisor.procedures.store import RecordFile
from advisor.procedures.tracker import PROBES, Tracker
from advisor.reports.attempt import build_attempt_notice
from advisor.reports.step import STATE_GLYPHS, build_outline, build_step_blocks, describe_progress
from advisor.tui.base_screen import BaseScreen
from advisor.tui.screen_registry import PROCEDURE_PREFIX, SCREENS
from advisor.tui.widgets import step_dialogs
from advisor.tui.widgets.dialogs import ChoiceDialog, TextDialog
from advisor.tui.widgets.menu import Menu, MenuEntry
from advisor.tui.widgets.report import ReportView

_SIDEBAR_MIN_WIDTH = 120
_CUTOVER_IDS = (attempts.CUTOVER, attempts.SWITCH)
_STEP_ACTIONS = ("finish", "skip", "choose", "waive", "reopen")


class ProcedureScreen(BaseScreen):
    HELP = """
        Checks run again every two seconds and turn green by themselves. A failing one blocks
        the step until it passes or someone waives it, by name and reason. One that cannot be
        seen is recorded as unknown, never as passed. Commands are yours to copy and run.

        A finished rollback ends the attempt. t starts the next one clean, and the record keeps
        the earlier ones.
    """
    AUTO_FOCUS = "ReportView"
    BINDINGS: ClassVar = [
        Binding("t", "start_attempt", "try again", tooltip="Start clean after a finished rollback"),
        Binding("d", "finish", "done", tooltip="Mark the step done, with its evidence"),
        Binding("s", "skip", "skip", tooltip="Skip the step, with a reason"),
        Binding("w", "waive", "waive", tooltip="Waive a failing check, by name and reason"),
        Binding("u", "reopen", "reopen", tooltip="Reopen a closed step"),
        Binding("n", "edit_note", "note"),
        Binding("left_square_bracket", "move(-1)", "previous"),
        Binding("right_square_bracket", "move(1)", "next"),
        Binding("b", "roll_back", "ROLL BACK", tooltip="Open the rollback; it runs nothing"),
        Binding("m", "set_window", "window", tooltip="Set the end of the maintenance window"),
        Binding("enter", "follow_link", "open what the step offers", show=False),
        Binding("a", "show_outline", "all steps", tooltip="Read every step; nothing is recorded"),
        Binding("g", "choose_step", "go to a step", show=False),
        *(Binding(str(digit), f"choose({digit})", show=False) for digit in range(1, 10)),
    ]

    def __init__(self, procedure: Procedure) -> None:
        super().__init__()
        self.procedure = procedure
        file = self.session.get_selector(procedure).file
        self.tracker = Tracker(procedure, file, self.session.user)
        self._evaluation: StepEvaluation | None = None
        self._manual_step_ids: set[str] = set()
        """Steps that the probes may not answer again: reopened, or reached twice in a loop."""

    @property
    @override
    def file(self) -> RecordFile:
        return self.tracker.file

    @override
    def get_heading(self) -> str:
        path = self.tracker.path
        total = "" if self.procedure.has_branches else f" of {len(path)}"
        return f"{self.procedure.title}, step {path.index(self.tracker.step) + 1}{total}"

    @override
    def get_help_text(self) -> str:
        return "\n\n".join([self.tracker.step.help or self.procedure.summary, self.HELP.strip()])

    @override
    def compose_body(self) -> ComposeResult:
        with Horizontal():
            yield Menu(id="steps")
            yield ReportView()

    def on_mount(self) -> None:
        self.session.latest_file = self.file
        self.query_one(Menu).can_focus = False
        self.try_action(self.tracker.begin)

    def on_resize(self, event: events.Resize) -> None:
        self.query_one(Menu).display = event.size.width >= _SIDEBAR_MIN_WIDTH

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._go_to_step(event.option.id or "")

    @override
    def refresh_data(self) -> None:
        self._draw_step()
        self._evaluate_step(self._answer_by_probes, "refresh")

    @override
    def is_loading(self) -> bool:
        return self._evaluation is None

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        step, is_sealed = self.tracker.step, bool(self.file.record.seal)
        is_open = self.tracker.get_entry(step).state == "open"
        if self.tracker.is_step_frozen and action in _STEP_ACTIONS:
            return False
        can_close = is_open and not is_sealed
        allowed = {
            "finish": can_close and not step.branch,
            "skip": can_close,
            "choose": can_close,
            "waive": can_close and bool(self._get_failing()),
            "reopen": not (is_open or is_sealed),
            "edit_note": not is_sealed,
            "show_outline": self.procedure.has_branches,
            "roll_back": self.procedure.id in _CUTOVER_IDS,
            "set_window": self.procedure.id in _CUTOVER_IDS
            and not (is_sealed or attempts.has_attempt_ended(self.file.record)),
            "start_attempt": attempts.can_start_attempt(self.procedure.id, self.file.record),
        }
        return allowed[action] if action in allowed else super().check_action(action, parameters)

    @override
    def action_probe_again(self) -> None:
        super().action_probe_again()
        self.session.poller.reload_facts()

    def action_finish(self) -> None:
        def finish_step(evaluation: StepEvaluation) -> None:
            complete = partial(self._complete_step, evaluation, None)
            if evaluation.unknown and not self.tracker.list_blockers(evaluation.evidence):
                step_dialogs.confirm_unknown(evaluation.unknown, complete)
            else:
                complete()

        self._evaluate_step(finish_step, "close")

    def action_choose(self, digit: int) -> None:
        step = self.tracker.step
        if step.branch and digit <= 2:
            self._evaluate_step(partial(self._complete_step, answer=digit == 1), "close")
        elif digit <= len(step.confirm):
            self._apply_action(self.tracker.toggle_claim, step.confirm[digit - 1])

    def action_skip(self) -> None:
        step_dialogs.prompt_skip(self.tracker, self._evidence)

    def action_waive(self) -> None:
        step_dialogs.prompt_waiver(self.tracker, self._get_failing())

    def action_edit_note(self) -> None:
        step_dialogs.prompt_note(self.tracker)

    def action_set_window(self) -> None:
        step_dialogs.prompt_window(self.tracker)

    def action_reopen(self) -> None:
        self._manual_step_ids.add(self.tracker.step.id)
        self._apply_action(self.tracker.reopen_step)

    def action_move(self, offset: int) -> None:
        path = self.tracker.path
        index = path.index(self.tracker.step) + offset
        if 0 <= index < len(path):
            self._go_to_step(path[index].id)

    def action_choose_step(self) -> None:
        ChoiceDialog("Go to a step", self._list_entries(), self._go_to_step).show()

    def action_show_outline(self) -> None:
        TextDialog(self.procedure.title, build_outline(self.procedure)).show()

    def action_roll_back(self) -> None:
        self.open_screen(PROCEDURE_PREFIX + attempts.ROLLBACK)

    def action_follow_link(self) -> None:
        if screen_id := self._get_link()[0]:
            self.open_screen(screen_id)

    def action_start_attempt(self) -> None:
        record = self.file.record
        opens_switch = attempts.has_cutover(record) and attempts.has_attempt_ended(record)

        def start_attempt() -> None:
            if not self.try_action(self.tracker.start_next_attempt):
                return
            self._evaluation = None
            self._manual_step_ids.clear()
            if opens_switch and self.procedure.id != attempts.SWITCH:
                self.open_screen(PROCEDURE_PREFIX + attempts.SWITCH)
            else:
                self._apply_action(self.tracker.begin)

        step_dialogs.confirm_attempt(record, opens_switch, start_attempt)

    @property
    def _evidence(self) -> Mapping[str, Evidence]:
        return self._evaluation.evidence if self._evaluation else {}

    def _go_to_step(self, step_id: str) -> None:
        self._apply_action(self.tracker.show_step, self.procedure.get_step(step_id))

    def _apply_action[*Ts](self, action: Callable[[*Ts], object], *args: *Ts) -> None:
        self.try_action(lambda: action(*args))
        self.refresh_screen()

    def _complete_step(self, result: StepEvaluation, answer: bool | None, by: str = "") -> None:
        if result.step != self.tracker.step:
            return
        commands = [text for _, text in result.commands]
        if by != PROBES:
            self._manual_step_ids.clear()
        self._apply_action(self.tracker.complete_step, result.evidence, commands, answer, by)

    def _answer_by_probes(self, evaluation: StepEvaluation) -> None:
        answer = self.tracker.get_probe_answer(evaluation.evidence)
        can_answer = evaluation.step.id not in self._manual_step_ids and self.is_active
        if answer is not None and can_answer and self.check_action("choose", ()):
            self._manual_step_ids.add(evaluation.step.id)
            self._complete_step(evaluation, answer, PROBES)

    def _request_facts(self) -> None:
        """A runbook loads only the current step's facts, to limit database load in an incident."""
        is_checklist = self.procedure.kind == "checklist"
        for step in self.procedure.steps if is_checklist else [self.tracker.step]:
            for name in step.check_ids:
                is_staging = step.stack == "staging" and name not in step.production_checks
                if poller := self.session.staging_poller if is_staging else self.session.poller:
                    poller.request_facts(*CHECKS.list_required_facts([name]))

    def _evaluate_step(self, on_result: Callable[[StepEvaluation], object], group: str) -> None:
        """Runs the step's checks, then `on_result`, unless the current step changed meanwhile."""
        step, session = self.tracker.step, self.session
        is_staging = step.stack == "staging"
        get_context = session.get_staging_context if is_staging else session.get_context
        context = replace(get_context(self.file), since=self.tracker.get_start_time(step))

        def show_evaluation(evaluation: StepEvaluation) -> None:
            if step == self.tracker.step:
                self._evaluation = evaluation
                self._request_facts()
                self._draw_step()
                on_result(evaluation)

        job = partial(evaluate_step, step, context, self.file.record.measurements)
        self.submit_job(job, show_evaluation, group, blocks_input=group == "close")

    def _draw_step(self) -> None:
        step, view = self.tracker.step, self.query_one(ReportView)
        if self._evaluation and self._evaluation.step != step:
            self._evaluation = None
            view.scroll_home(animate=False, immediate=True)
        blocks = build_step_blocks(self.tracker, self._evaluation, self._get_link()[1])
        view.set_blocks([*build_attempt_notice(self.procedure.id, self.file.record), *blocks])
        menu = self.query_one(Menu)
        menu.set_entries(self._list_entries())
        menu.highlighted = self.tracker.path.index(step)
        self.refresh_bindings()

    def _list_entries(self) -> list[MenuEntry]:
        states = ((step, self.tracker.get_entry(step).state) for step in self.tracker.path)
        return [
            MenuEntry(step.id, f"{STATE_GLYPHS[state]} {number:>2} {step.title}")
            for number, (step, state) in enumerate(states, 1)
        ]

    def _get_failing(self) -> dict[str, Evidence]:
        evidence = self._evidence
        return {name: evidence[name] for name in self.tracker.list_failing_checks(evidence)}

    def _get_link(self) -> tuple[str | None, str]:
        """The id of the screen that Enter opens, and its label."""
        step, procedures = self.tracker.step, self.session.procedures
        if self.tracker.is_finished and self.tracker.get_entry(step).state != "open":
            for parent in procedures.values():
                if any(other.include == self.procedure.id for other in parent.steps):
                    return PROCEDURE_PREFIX + parent.id, f"Back to {parent.title}"
            return "review", "Review the record, sign it or export it"
        if name := step.include or step.see:
            progress = describe_progress(self.tracker, name)
            return PROCEDURE_PREFIX + name, f"{procedures[name].title} ({progress})"
        if spec := SCREENS.get(step.screen_id or ""):
            return step.screen_id, f"{spec.title}: {spec.summary}"
        return None, ""
