"""Displays a report. Rows are laid out on demand, so its length does not delay the first frame."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import ClassVar, override

from rich.segment import Segment
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from advisor.reports.document import GLYPHS, Block, Command, Item
from advisor.tui.widgets.rows import StyledRow, iter_rows

_LOOKAHEAD_ROWS = 200
_ROWS_PER_FRAME = 800


def build_loading_item(text: str) -> Item:
    """The placeholder for a result that is still being computed."""
    return Item(text, "note", label="wait")


class ReportView(ScrollView, can_focus=True):
    COMPONENT_CLASSES: ClassVar = {
        f"tone--{tone}" for tone in (*GLYPHS, "plain", "strong", "dim", "heading", "command")
    }

    def __init__(
        self, blocks: Sequence[Block] = (), id: str | None = None, can_focus: bool = True
    ) -> None:
        super().__init__(id=id)
        self.can_focus = can_focus
        self.blocks = list(blocks)
        self._rows: list[StyledRow] = []
        self._pending_rows: Iterator[StyledRow] = iter(())
        self._width = 0

    @property
    def commands(self) -> list[Command]:
        return [block for block in self.blocks if isinstance(block, Command)]

    def set_blocks(self, blocks: Sequence[Block]) -> None:
        """Keeps the scroll position."""
        if list(blocks) != self.blocks:
            had_commands, self.blocks = bool(self.commands), list(blocks)
            self._lay_out(self._width)
            self.refresh(layout=self.styles.is_auto_height)
            if had_commands != bool(self.commands):
                self.refresh_bindings()

    def on_resize(self) -> None:
        self._set_width(self.scrollable_content_region.width)

    @override
    def render_lines(self, crop: Region) -> list[Strip]:
        # The first frame comes before the first resize, and would be blank.
        self._set_width(self.scrollable_content_region.width)
        return super().render_lines(crop)

    @override
    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._set_width(width - self.styles.scrollbar_size_vertical)
        return len(self._rows)

    @override
    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._extend_rows()

    @override
    def action_scroll_end(self) -> None:
        """Lays out `_ROWS_PER_FRAME` rows per frame, so that input is handled meanwhile."""

        def continue_scroll() -> None:
            if self.scroll_offset.y == offset:
                self.action_scroll_end()

        self._extend_rows(_ROWS_PER_FRAME)
        row_count = len(self._rows)
        self.scroll_end(animate=False, immediate=True, force=True, x_axis=False)
        offset = self.scroll_offset.y
        self._extend_rows()
        if len(self._rows) > row_count:
            self.call_after_refresh(continue_scroll)

    @override
    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        row = self._rows[index] if index < len(self._rows) else ()
        get_style = self.get_component_rich_style
        segments = [Segment(text, get_style(f"tone--{tone}")) for text, tone in row]
        return Strip(segments).crop_extend(0, self.size.width, self.rich_style)

    def _set_width(self, width: int) -> None:
        if width != self._width:
            self._lay_out(width)

    def _lay_out(self, width: int) -> None:
        if width > 0:
            self._width, self._rows, self._pending_rows = width, [], iter_rows(self.blocks, width)
            self._extend_rows()

    def _extend_rows(self, lookahead: int = _LOOKAHEAD_ROWS) -> None:
        missing = self.scroll_offset.y + lookahead - len(self._rows)
        self._rows.extend(islice(self._pending_rows, max(0, missing)))
        self.virtual_size = Size(self._width, len(self._rows))
