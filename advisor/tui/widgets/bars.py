"""The top bar, and the bars of clickable keys."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, override

from textual import events, on
from textual.binding import ActiveBinding
from textual.content import Content
from textual.screen import Screen
from textual.style import Style
from textual.widgets import Static

from advisor.reports.sanitize import sanitize_line

_TRAILING_KEYS = ("r", "ctrl+x", "y", "question_mark", "escape", "q")


class TopBar(Static):
    def __init__(self, render_rows: Callable[[int], list[Content]]) -> None:
        """`render_rows` takes the bar's width."""
        super().__init__()
        self._render_rows = render_rows

    def on_mount(self) -> None:
        self.redraw()
        self.set_interval(0.5, self._redraw_if_current)

    @on(events.Resize)
    def redraw(self) -> None:
        rows = self._render_rows(self.content_size.width)
        content = Content("\n").join(rows)
        if not (isinstance(self.content, Content) and content.is_same(self.content)):
            self.update(content, layout=len(rows) != self.size.height)

    def _redraw_if_current(self) -> None:
        if self.screen.is_current:
            self.redraw()


class _ShortcutBar(Static):
    """Wraps between shortcuts, so that, unlike in Textual's footer, none is hidden."""

    SEPARATOR = "  "

    def list_shortcuts(self) -> Iterator[tuple[str, str, str]]:
        """Yields each key, its display name and its description."""
        raise NotImplementedError

    @on(events.Resize)
    def redraw(self) -> None:
        width = self.content_size.width or self.app.size.width - 2
        rows: list[Content] = []
        for key, name, description in self.list_shortcuts():
            click = Style.from_meta({"@click": ("app.simulate_key", (key,))})
            shortcut = Content.assemble((name, "bold"), f" {description}").stylize(click)
            if rows and len(rows[-1]) + len(self.SEPARATOR) + len(shortcut) <= width:
                rows[-1] = Content.assemble(rows[-1], self.SEPARATOR, shortcut)
            else:
                rows.append(shortcut)
        if (content := Content("\n").join(rows)) != self.content:
            self.update(content, layout=len(rows) != self.content_size.height)


class KeyBar(_ShortcutBar):
    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())
        self.redraw()

    @override
    def list_shortcuts(self) -> Iterator[tuple[str, str, str]]:
        for _, binding, *_ in list_active_bindings(self.screen):
            if binding.show and binding.description:
                name = "enter" if binding.key == "enter" else self.app.get_key_display(binding)
                yield binding.key, name, binding.description


class ChoiceBar(_ShortcutBar):
    SEPARATOR = "   "
    _labels: Sequence[str] = ()

    def set_labels(self, labels: Sequence[str]) -> None:
        if labels != self._labels:
            self._labels = labels
            self.redraw()

    @override
    def list_shortcuts(self) -> Iterator[tuple[str, str, str]]:
        for number, label in enumerate(self._labels, 1):
            yield str(number), f"[{number}]", sanitize_line(label)


def list_active_bindings(screen: Screen[Any]) -> list[ActiveBinding]:
    """One binding per action, with the common `_TRAILING_KEYS` last."""
    by_action: dict[str, ActiveBinding] = {}
    for active in screen.active_bindings.values():
        if active.enabled and active.node is not screen.app:
            by_action.setdefault(active.binding.action, active)
    order = {key: index for index, key in enumerate(_TRAILING_KEYS)}
    return sorted(by_action.values(), key=lambda active: order.get(active.binding.key, -1))
