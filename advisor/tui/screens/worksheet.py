"""Asks one question at a time until the verdict is decided, then shows the verdict."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar, override

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input, OptionList, Static

from advisor.analysis.engine.context import AnswerValue, Context
from advisor.analysis.worksheet.answer import SourcedAnswers
from advisor.analysis.worksheet.measure import list_pending_questions, measure_answers
from advisor.analysis.worksheet.question import AmountQuestion, CapQuestion, NameQuestion, Question
from advisor.analysis.worksheet.questions import QUESTIONS
from advisor.common.errors import InputError
from advisor.procedures.record import Record
from advisor.procedures.worksheet import Worksheet, build_worksheet
from advisor.reports import worksheet as worksheet_report
from advisor.reports.document import Block, Item
from advisor.reports.sanitize import sanitize_line
from advisor.tui.base_screen import BaseScreen
from advisor.tui.widgets.bars import ChoiceBar
from advisor.tui.widgets.dialogs import ConfirmDialog
from advisor.tui.widgets.field import ShortcutField, TextField
from advisor.tui.widgets.menu import Menu, MenuEntry
from advisor.tui.widgets.report import ReportView, build_loading_item

type _Edits = Mapping[str, AnswerValue | None]

_IDS = list(QUESTIONS)
_TOPIC_WIDTH = max(len(question.topic) for question in QUESTIONS.values())
_ANSWER_WIDTH = 20
_LOADING = build_loading_item("Reading what the stack can answer for itself…")


class WorksheetScreen(BaseScreen):
    HEADING = "Decide"
    HELP = """Should this n8n switch to queue mode? Most should not.

What the probes, the history, the deployment and the workflows can answer is filled in. You are \
asked only what could still change the verdict. A history of under two weeks can show trouble, \
but not its absence.

Move to any answer to overrule it. The record keeps both yours and the measured one. It is \
written when you answer or take a next step, not when you look.

"Do not switch" is a result too, and can be signed. Once the cutover has begun, the verdict stays \
as recorded until you decide again."""
    REQUIRED_FACTS = ("history", "workflows")
    AUTO_FOCUS = ""
    BINDINGS: ClassVar = [
        *(Binding(str(number), f"choose({number - 1})", show=False) for number in range(1, 10)),
        Binding("y", "answer('yes')", show=False),
        Binding("n", "answer('no')", show=False),
        Binding("enter", "advance", "next"),
        Binding("up", "move(-1)", "other questions", key_display="↑↓", priority=True),
        Binding("down", "move(1)", show=False, priority=True),
        Binding("x", "clear_answer", "take back"),
        Binding("a", "show_answers", "answers"),
        Binding("a", "show_verdict", "verdict"),
        Binding("d", "decide_again", "decide again"),
        Binding("y", "copy_command", "copy", tooltip="Copy a command, and show it unwrapped"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.question: Question | None = None
        """The question on screen; None while the verdict is shown."""
        self.worksheet: Worksheet | None = None
        self._measurement: tuple[Context, SourcedAnswers] | None = None
        self._is_browsing = False
        """True while the user views the answers of a decided verdict."""
        self._has_answered = False
        self._skipped: set[str] = set()
        self._view = ReportView([_LOADING])
        self._choices = ChoiceBar()
        self._name_field = TextField("", id="name", hint='a name, or "nobody"; then enter')
        self._number_field = ShortcutField("", id="number")
        self._error = Static(id="error", markup=False)
        self._menu = Menu()
        self._menu.can_focus = False

    @override
    def compose_body(self) -> ComposeResult:
        yield from (self._view, self._choices, self._name_field, self._number_field)
        yield from (self._error, self._menu)

    @property
    def _field(self) -> TextField:
        return self._name_field if isinstance(self.question, NameQuestion) else self._number_field

    @override
    def refresh_data(self) -> None:
        context = self.session.get_context()
        on_result = partial(self._apply_measurement, context)
        self.submit_job(partial(measure_answers, context), on_result)

    @override
    def is_loading(self) -> bool:
        is_waiting = self.worksheet and not (self.question or self.worksheet.is_decided)
        return self._measurement is None or bool(is_waiting)

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        worksheet, question = self.worksheet, self.question
        answer = worksheet.answers.get(question.id) if worksheet and question else None
        match action:
            case "move" | "choose" | "advance" if worksheet is None:
                return False
            case "move":
                return question is not None
            case "answer":
                return bool(question and question.metavar == "yes|no")
            case "clear_answer":
                return answer is not None and answer.user_value is not None
            case "show_answers":
                return worksheet is not None and question is None
            case "show_verdict":
                return bool(worksheet and worksheet.is_decided and question)
            case "decide_again":
                return bool(worksheet and worksheet.lock_reason and not self.file.record.seal)
        return super().check_action(action, parameters)

    def on_input_changed(self) -> None:
        message = ""
        if isinstance(self.question, AmountQuestion) and self._field.text:
            try:
                self.question.parse(self._field.text)
            except InputError as error:
                message = f"✗ {sanitize_line(str(error))}"
        self._error.update(message)
        self._error.display = bool(message)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._show_question(QUESTIONS[event.option.id or ""])

    def action_choose(self, index: int) -> None:
        assert self.worksheet
        steps = self.worksheet.next_steps if self.question is None else ()
        if self.question and index < len(self.question.options):
            self.action_answer(self.question.options[index].name)
        elif index < len(steps) and (self.worksheet.lock_reason or self._save_answers({})):
            self.open_screen(steps[index].screen_id)

    def action_answer(self, text: str) -> None:
        if question := self.question:
            self.try_action(lambda: self._submit_answer(question, question.parse(text)))

    @on(Input.Submitted)
    def action_advance(self) -> None:
        question = self.question
        if question is None:
            self.action_choose(0)
        elif self._field.text:
            self.action_answer(self._field.text)
        else:
            self._is_browsing = False
            self._skipped.add(question.id)
            self._ask_next(after=question)

    def action_move(self, step: int) -> None:
        assert self.question
        self._show_question(QUESTIONS[_IDS[(_IDS.index(self.question.id) + step) % len(_IDS)]])

    def action_clear_answer(self) -> None:
        assert self.question
        self._save_answers({self.question.id: None})
        self._draw_worksheet()

    def action_show_answers(self) -> None:
        self._is_browsing = True
        self._show_question(QUESTIONS[self._menu.current_id or _IDS[0]])

    def action_show_verdict(self) -> None:
        self._is_browsing = False
        self._show_question(None)

    def action_decide_again(self) -> None:
        def replace_verdict() -> None:
            self._save_answers({}, reset=True)
            self._ask_next()

        text = (
            "Today's answers replace the recorded verdict, and the record's timeline says so. "
            "Steps that are done stay done."
        )
        ConfirmDialog("Decide again?", text, replace_verdict).show()

    def _apply_measurement(self, context: Context, answers: SourcedAnswers) -> None:
        self._measurement = context, answers
        try:
            self.worksheet = self._build_draft(self.file.record, {})
        except InputError as error:
            self.worksheet = None
            self._show_question(None)
            self._view.set_blocks([Item(str(error), "fail", label="error")])
            return
        # A fact that arrives after the last answer can still decide the verdict.
        if self._has_answered and self.worksheet.replaces and not list_pending_questions(context):
            self._has_answered = self._save_answers({})
        # The question on screen is not replaced while the user may be answering it.
        is_asking = self._is_browsing or not self.worksheet.is_decided
        if self.question and (is_asking or self.question.id in self.worksheet.follow_ups):
            self._draw_worksheet()
        else:
            self._ask_next()

    def _build_draft(self, record: Record, edits: _Edits, reset: bool = False) -> Worksheet:
        assert self._measurement
        return build_worksheet(record, *self._measurement, edits, self.session.user, reset)

    def _save_answers(self, edits: _Edits, reset: bool = False) -> bool:
        def write_answers(record: Record) -> None:
            self._build_draft(record, edits, reset).write_into(record, self.session.user)

        saved = self.save_record(write_answers)
        self.try_action(lambda: setattr(self, "worksheet", self._build_draft(self.file.record, {})))
        return saved

    def _submit_answer(self, question: Question, value: AnswerValue) -> None:
        self._has_answered = self._save_answers({question.id: value})
        if self._is_browsing and self.worksheet and self.worksheet.is_decided:
            self._show_question(question)
        else:
            self._is_browsing = False
            self._ask_next()

    def _ask_next(self, after: Question | None = None) -> None:
        assert self.worksheet and self._measurement
        open_ids: Sequence[str] = self.worksheet.evaluation.open_questions
        if self.worksheet.is_decided:
            # Each follow-up is asked once, and only directly after an answer.
            follow_ups = self.worksheet.follow_ups if self.question and self._has_answered else []
            open_ids = [name for name in follow_ups if name not in self._skipped]
        pending = list_pending_questions(self._measurement[0])
        available = [name for name in open_ids if name not in pending]
        later = [name for name in available if after and _IDS.index(name) > _IDS.index(after.id)]
        self._show_question(next((QUESTIONS[name] for name in later or available), None))

    def _show_question(self, question: Question | None) -> None:
        if question is not self.question:
            self._view.scroll_home(animate=False, immediate=True)
        self.question = question
        self._name_field.input.value = self._number_field.input.value = ""
        self.set_focus(None if question else self._view, scroll_visible=False)
        self._draw_worksheet()
        if question and not question.options:
            self._field.input.select_on_focus = False
            self.set_focus(self._field.input)

    def _draw_worksheet(self) -> None:
        worksheet, question = self.worksheet, self.question
        self.set_class(question is not None, "-asking")
        self._name_field.display = isinstance(question, NameQuestion)
        self._number_field.display = isinstance(question, AmountQuestion)
        self._choices.display = not self._field.display
        if worksheet:
            blocks: list[Block] = [_LOADING]
            if question:
                blocks = worksheet_report.build_question_blocks(worksheet, question.id)
            elif worksheet.is_decided:
                blocks = worksheet_report.build_verdict_blocks(worksheet)
            self._view.set_blocks(blocks)
            self._menu.set_entries([_build_entry(worksheet, name, question) for name in _IDS])
        if question:
            self._menu.highlighted = _IDS.index(question.id)
            self._choices.set_labels([band.label or band.name for band in question.options])
            expected = 'a number, or "none";' if isinstance(question, CapQuestion) else "a number,"
            self._number_field.hint = f"{expected} then enter"
        else:
            steps = worksheet.next_steps if worksheet else []
            self._choices.set_labels([step.label for step in steps])
        self.refresh_bindings()


def _build_entry(worksheet: Worksheet, name: str, current: Question | None) -> MenuEntry:
    answer = worksheet_report.format_answer(worksheet, name)[:_ANSWER_WIDTH]
    cursor = "›" if QUESTIONS[name] is current else " "
    title = f"{cursor}{QUESTIONS[name].topic:<{_TOPIC_WIDTH}} {answer:<{_ANSWER_WIDTH}}"
    return MenuEntry(name, title, worksheet_report.describe_origin(worksheet, name))
