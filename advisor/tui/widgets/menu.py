"""An option list whose text is never parsed as markup."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from advisor.reports.sanitize import sanitize_line


class MenuEntry(NamedTuple):
    id: str | None
    """None for a heading, which cannot be selected."""
    title: str
    summary: str = ""


class Menu(OptionList):
    """Posts `OptionList.OptionSelected`, whose `option.id` is the entry's."""

    def __init__(self, entries: Sequence[MenuEntry] = (), id: str | None = None) -> None:
        super().__init__(*_build_options(entries), id=id, compact=True)
        self._entries = list(entries)

    @property
    def current_id(self) -> str | None:
        return self.highlighted_option.id if self.highlighted_option else None

    def set_entries(self, entries: Sequence[MenuEntry]) -> None:
        """The highlight stays on its entry."""
        if list(entries) == self._entries:
            return
        current, self._entries = self.current_id, list(entries)
        self.set_options(_build_options(entries))
        ids = [entry.id for entry in entries]
        if current and current in ids:
            self.highlighted = ids.index(current)
        else:
            self.action_first()


def _build_options(entries: Sequence[MenuEntry]) -> list[Option]:
    width = max((len(entry.title) for entry in entries if entry.id and entry.summary), default=0)
    indent = "  " if any(entry.id is None for entry in entries) else ""
    options = []
    for name, title, summary in entries:
        if name is None:
            prompt = Content.styled(sanitize_line(title), "bold $text-primary")
        else:
            label = indent + sanitize_line(title).ljust(width + 2 if summary else 0)
            prompt = Content.assemble(label, (sanitize_line(summary), "dim"))
        options.append(Option(prompt, id=name, disabled=name is None))
    return options
