"""Labelled input fields for text and numbers."""

from typing import ClassVar, override

from textual import events, on
from textual.actions import SkipAction
from textual.app import ComposeResult, RenderResult
from textual.binding import Binding
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.reactive import reactive
from textual.widgets import Input

from advisor.common.errors import InputError
from advisor.common.numbers import Quantity
from advisor.reports.sanitize import sanitize_line

_MIN_HINT_WIDTH = 4


class LineInput(Input):
    """Binds Enter itself: a screen's binding would run before the keys that are still queued."""

    BINDINGS: ClassVar = [Binding("enter", "submit", "ok")]

    @override
    def check_consume_key(self, key: str, character: str | None) -> bool:
        """`?` opens a screen's help. A dialog has no help, so there it is typed."""
        return key != "question_mark" and super().check_consume_key(key, character)

    def on_paste(self, event: events.Paste) -> None:
        """Runs before `Input`'s handler, which discards all but the first line."""
        event.text = " ".join(event.text.strip("\r\n").splitlines())


class TextField(HorizontalGroup):
    """Its `Input` has the id `id` and posts the usual messages. Arrow keys move between fields.

    It renders its label and hint itself: two more widgets per field open a form a third slower.
    """

    INPUT: ClassVar[type[Input]] = LineInput
    BINDINGS: ClassVar = [
        Binding("up", "app.focus_previous", show=False),
        Binding("down", "app.focus_next", show=False),
    ]

    hint = reactive("", init=False)
    """Shown beside the value: its source or unit."""
    error = reactive("", init=False)
    """Marks the label while it is not empty. The screen shows the message."""

    def __init__(
        self, label: str, value: str = "", *, id: str, hint: str = "", placeholder: str = ""
    ) -> None:
        super().__init__(classes="-hinted" if hint else None)
        self.label, self.hint = label, hint
        value, placeholder = sanitize_line(value), sanitize_line(placeholder)
        self.input = self.INPUT(value, placeholder, id=id, compact=True)

    @property
    def text(self) -> str:
        return self.input.value.strip()

    @override
    def compose(self) -> ComposeResult:
        yield self.input

    @override
    def render(self) -> RenderResult:
        region = self.input.virtual_region
        style = "bold underline $text-error" if self.error else "bold" * self.input.has_focus
        label = Content.styled(sanitize_line(self.label)[: region.x], style)
        if (width := self.size.width - region.right - 1) < _MIN_HINT_WIDTH:
            return label
        hint = Content.styled(sanitize_line(self.hint), "$foreground 70%")
        return label.truncate(region.right + 1, pad=True) + hint.truncate(width, ellipsis=True)

    @on(events.DescendantFocus)
    @on(events.DescendantBlur)
    def refresh_label(self) -> None:
        self.refresh()


class _ShortcutInput(LineInput):
    """No number starts with a letter, so the screen's shortcuts work until editing begins."""

    @override
    def check_consume_key(self, key: str, character: str | None) -> bool:
        # True for an empty field, and for a value that was selected when the field got the focus.
        is_idle = self.selected_text == self.value
        if is_idle and character and character.isalpha():
            return False
        return super().check_consume_key(key, character)

    def on_key(self, event: events.Key) -> None:
        # A letter that no shortcut uses is typed, so that the parser can report it.
        if event.is_printable and event.key in self.screen.active_bindings:
            event.prevent_default()

    @override
    def action_cut(self) -> None:
        if not self.selected_text:
            raise SkipAction  # The screen binds ctrl+x too, to cancel a long read.
        super().action_cut()

    def watch_selection(self) -> None:
        self.refresh_bindings()


class ShortcutField(TextField):
    """For a number that the screen parses itself."""

    INPUT = _ShortcutInput


class NumberField(ShortcutField):
    def __init__(
        self, label: str, quantity: Quantity, value: float | None = None, *, id: str, hint: str = ""
    ) -> None:
        text = "" if value is None else quantity.format_value(value)
        super().__init__(label, text, id=id, hint=hint)
        self.quantity = quantity

    def parse_value(self) -> float | None:
        """None if the field is empty. An `InputError` starts with the field's label."""
        try:
            return self.quantity.parse(self.text) if self.text else None
        except InputError as error:
            raise InputError(f"{self.label}: {error}") from None

    def on_input_changed(self) -> None:
        try:
            self.parse_value()
            self.error = ""
        except InputError as error:
            self.error = str(error)
