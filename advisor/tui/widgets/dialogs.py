"""The generic dialogs, and the help and clipboard dialogs of every screen."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from inspect import cleandoc
from typing import ClassVar, override

from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding
from textual.containers import ScrollableContainer, VerticalGroup
from textual.screen import ModalScreen, Screen
from textual.widget import Widget
from textual.widgets import OptionList, Static

from advisor.common.errors import InputError
from advisor.common.redaction import redact
from advisor.reports.document import Block, Command, Heading, Table, Text
from advisor.reports.sanitize import sanitize_line, sanitize_text
from advisor.tui.widgets.bars import KeyBar, list_active_bindings
from advisor.tui.widgets.field import TextField
from advisor.tui.widgets.menu import Menu, MenuEntry
from advisor.tui.widgets.report import ReportView

type _OnText = Callable[[str], object]
type _OnValues = Callable[[Mapping[str, str]], object]

_GLOBAL_KEYS = [("j k ↓ ↑", "move"), ("tab", "next field or pane"), ("^p", "go to any screen")]


class Dialog(ModalScreen[None]):
    BINDINGS: ClassVar = [Binding("escape", "dismiss", "close")]

    def __init__(self, title: str, text: str, *body: Widget) -> None:
        super().__init__()
        self._title, self._text, self._body = title, text, body

    def show(self) -> None:
        self.app.push_screen(self)

    @override
    def compose(self) -> ComposeResult:
        with VerticalGroup(classes="box"):
            yield Static(sanitize_line(self._title), markup=False, classes="title")
            if self._text:
                yield Static(sanitize_text(self._text), markup=False, classes="text")
            yield from self._body
            yield KeyBar()


class TextDialog(Dialog):
    def __init__(self, title: str, blocks: Sequence[Block]) -> None:
        super().__init__(title, "", ReportView(blocks))


class ConfirmDialog(Dialog):
    BINDINGS: ClassVar = [Binding("enter", "confirm", "yes")]

    def __init__(self, title: str, text: str, on_confirm: Callable[[], object]) -> None:
        super().__init__(title, text)
        self._on_confirm = on_confirm

    def action_confirm(self) -> None:
        self.dismiss()
        self._on_confirm()


class _DialogMenu(Menu):
    BINDINGS: ClassVar = [Binding("enter", "select", "choose")]


class ChoiceDialog(Dialog):
    def __init__(
        self, title: str, entries: Sequence[MenuEntry], on_select: _OnText, text: str = ""
    ) -> None:
        super().__init__(title, text, _DialogMenu(entries))
        self._on_select = on_select

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss()
        self._on_select(event.option.id or "")


class FormDialog(Dialog):
    """Enter calls `on_submit` with the fields' text by id. An `InputError` keeps it open."""

    def __init__(
        self, title: str, fields: Sequence[TextField], on_submit: _OnValues, text: str = ""
    ) -> None:
        super().__init__(title, text, *fields, Static(markup=False, classes="error"))
        self._fields, self._on_submit = fields, on_submit

    def on_input_changed(self) -> None:
        self._show_error(next((field.error for field in self._fields if field.error), ""))

    def _show_error(self, message: str) -> None:
        self.query_one(".error", Static).update(message and f"✗ {sanitize_line(redact(message))}")

    def on_input_submitted(self) -> None:
        try:
            self._on_submit({field.input.id or "": field.text for field in self._fields})
        except InputError as error:
            self._show_error(str(error))
        else:
            self.dismiss()


class InputDialog(FormDialog):
    """A `FormDialog` with one field, whose text is passed to `on_submit`."""

    def __init__(
        self,
        title: str,
        label: str,
        value: object,
        on_submit: _OnText,
        text: str = "",
        placeholder: str = "",
    ) -> None:
        field = TextField(label, str(value or ""), id="text", placeholder=placeholder)
        super().__init__(title, [field], lambda values: on_submit(values["text"]), text)


class CopiedDialog(Dialog):
    """Copies a command to the clipboard, and shows it unwrapped."""

    BINDINGS: ClassVar = [
        Binding("p", "print", "print it, to select by mouse"),
        Binding("enter", "dismiss", show=False),
    ]

    def __init__(self, command: Command) -> None:
        text = sanitize_text(command.text)
        body = ScrollableContainer(Static(text, markup=False, classes="unwrapped"))
        notice = "Sent to the clipboard, if there is one."
        super().__init__(command.label or "Command", notice, body)
        self._command = text

    def on_mount(self) -> None:
        self.app.copy_to_clipboard(self._command)

    def action_print(self) -> None:
        """A line that the terminal wraps can be selected without a line break."""
        with suppress(SuspendNotSupported), self.app.suspend():
            print(f"\n{self._command}\n\nPress Enter to go back.", flush=True)
            sys.stdin.readline()
        self.dismiss()


def choose_entry(title: str, entries: Sequence[MenuEntry], on_select: _OnText) -> None:
    """Skips the dialog if there is only one entry."""
    if len(entries) == 1:
        on_select(entries[0].id or "")
    else:
        ChoiceDialog(title, entries, on_select).show()


def choose_command(commands: Sequence[Command]) -> None:
    def copy_command(index: str) -> None:
        CopiedDialog(commands[int(index)]).show()

    labels = (command.label or command.text for command in commands)
    entries = [MenuEntry(str(index), label) for index, label in enumerate(labels)]
    choose_entry("Copy which command?", entries, copy_command)


def show_help(screen: Screen[None], title: str, help_text: str) -> None:
    paragraphs = cleandoc(help_text).split("\n\n")
    keys = [
        (screen.app.get_key_display(binding), binding.tooltip or binding.description)
        for node, binding, *_ in list_active_bindings(screen)
        if binding.description
        and (binding.show or node is screen)
        and binding.key not in ("tab", "shift+tab", "ctrl+c", "super+c")
    ]
    blocks: list[Block] = [Text(" ".join(text.split())) for text in paragraphs if text]
    blocks += [Heading("Keys"), Table(("", ""), [*keys, *_GLOBAL_KEYS])]
    TextDialog(title or "n8n-advisor", blocks).show()
