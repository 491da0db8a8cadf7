"""A list with a cursor. It renders only the visible rows, so its length does not slow it."""

from collections.abc import Callable
from typing import ClassVar, override

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from advisor.reports.sanitize import sanitize_line

_CURSOR_STYLE = Style(reverse=True)


class VirtualList(ScrollView, can_focus=True):
    BINDINGS: ClassVar = [
        Binding("down", "move(1)", show=False),
        Binding("up", "move(-1)", show=False),
        Binding("pagedown", "move_pages(1)", show=False),
        Binding("pageup", "move_pages(-1)", show=False),
        Binding("end", "jump(1)", show=False),
        Binding("home", "jump(-1)", show=False),
    ]

    def __init__(self, format_row: Callable[[int, int], str]) -> None:
        """`format_row` takes a row index and a width."""
        super().__init__()
        self._format_row = format_row
        self.cursor = self.length = 0

    def set_length(self, length: int) -> None:
        self.length, self.virtual_size = length, Size(1, length)
        self.cursor = max(0, min(self.cursor, length - 1))
        self.refresh()

    def action_move(self, rows: int) -> None:
        self.cursor = max(0, min(self.cursor + rows, self.length - 1))
        self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, immediate=True)
        self.refresh()

    def action_move_pages(self, pages: int) -> None:
        self.action_move(pages * self.size.height)

    def action_jump(self, direction: int) -> None:
        self.action_move(direction * self.length)

    def on_click(self, event: events.Click) -> None:
        self.action_move(event.y + self.scroll_offset.y - self.cursor)

    @override
    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self.scrollable_content_region.width
        text = sanitize_line(self._format_row(index, width)) if index < self.length else ""
        is_cursor = text and index == self.cursor
        style = self.rich_style + _CURSOR_STYLE if is_cursor else self.rich_style
        return Strip([Segment(text, style)]).crop_extend(0, width, style)
