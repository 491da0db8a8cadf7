"""The slot time of each workflow, as a sortable table."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import ClassVar, NamedTuple, override

from rich.cells import cell_len, set_cell_size
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.events import Click, Resize
from textual.widgets import Static

from advisor.analysis.engine.context import Context
from advisor.analysis.sizing.inputs import get_user_inputs
from advisor.analysis.sizing.load import WorkflowLoad, compute_workflow_loads
from advisor.analysis.sizing.proposal import propose_fleet
from advisor.analysis.sizing.savings import find_savings
from advisor.models.history import History
from advisor.models.unavailable import Unavailable, get_or_none
from advisor.reports.document import Block, Item, Preformatted
from advisor.reports.history import build_no_history_item
from advisor.reports.load import COLUMNS, LEGEND, build_saving_blocks, format_load_cells, sort_loads
from advisor.reports.sanitize import sanitize_line
from advisor.tui.base_screen import BaseScreen
from advisor.tui.widgets.report import ReportView, build_loading_item

_SEPARATOR = "  "


class _Table(NamedTuple):
    """Lines of text: a DataTable takes seconds to fill with thousands of rows."""

    widths: Sequence[int]
    rows: Mapping[WorkflowLoad, str]


class LoadScreen(BaseScreen):
    HEADING = "Who causes the load"
    HELP = """
        Share is a workflow's part of all slot time: its runs times their length. Run is its
        median run time, Wait its p95 wait, and Data the mean size of an execution, where n8n
        stores it. Behind names the workflow that held the most slots while this one waited for
        over a second.

        Above the table is what moving the heaviest workflow or staggering schedules would save,
        replayed on the accepted plan, or else on the recommended one. Either is often cheaper
        than a worker.
    """
    REQUIRED_FACTS = ("history",)
    AUTO_FOCUS = "#rows"
    BINDINGS: ClassVar = [
        Binding("right,l", "sort(1)", "sort", key_display="←→", priority=True),
        Binding("left,h", "sort(-1)", "sort by the column before", show=False, priority=True),
        Binding("x", "reverse", "reverse"),
        Binding("s", "app.open('sizing')", "size"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._table = _Table([1] * len(COLUMNS), {})
        self._get_table = lru_cache(maxsize=1)(_build_table)
        self._sort_key, self._is_reversed = "share", False

    @override
    def compose_body(self) -> ComposeResult:
        yield ReportView([build_loading_item("Replaying")], id="findings")
        yield Static(id="header", markup=False)
        yield ReportView(id="rows")
        yield Static(id="legend")

    @on(Click, "#header")
    def sort_by_click(self, event: Click) -> None:
        edges = accumulate(width + len(_SEPARATOR) for width in self._table.widths)
        columns = [name for name, edge in zip(COLUMNS, edges, strict=True) if event.x <= edge]
        if columns:
            self._sort_table(columns[0], columns[0] == self._sort_key and not self._is_reversed)

    @on(Resize)
    @override
    def refresh_data(self) -> None:
        context, width = self.session.get_context(), self.size.width
        history = get_or_none(context.history)
        # The table comes first: it takes a fraction of the time of the savings' replays.
        job = partial(self._get_table, history, width)
        self.submit_job(job, partial(self._set_table, context), "rows")

    def action_sort(self, step: int) -> None:
        names = list(COLUMNS)
        self._sort_table(names[(names.index(self._sort_key) + step) % len(names)], False)

    def action_reverse(self) -> None:
        self._sort_table(self._sort_key, not self._is_reversed)

    def _set_table(self, context: Context, table: _Table) -> None:
        if table is not self._table:
            self._table = table
            self._sort_table(self._sort_key, self._is_reversed)
        view = self.query_one("#findings", ReportView)
        self.submit_job(partial(_build_savings, context), view.set_blocks)

    def _sort_table(self, key: str, is_reversed: bool) -> None:
        self._sort_key, self._is_reversed = key, is_reversed
        loads = sort_loads(list(self._table.rows), key)[:: -1 if is_reversed else 1]
        arrow = "▼" if COLUMNS[key].is_numeric != is_reversed else "▲"
        titles = [column.title + (arrow if name == key else "") for name, column in COLUMNS.items()]
        header = _format_row(titles, self._table.widths)
        self.query_one("#header", Static).update(header if loads else "", layout=False)
        self.query_one("#legend", Static).update(LEGEND if loads else "", layout=False)
        view = self.query_one("#rows", ReportView)
        view.set_blocks([Preformatted("\n".join(map(self._table.rows.__getitem__, loads)))])
        view.scroll_home(animate=False)


def _build_table(history: History | None, screen_width: int) -> _Table:
    loads = compute_workflow_loads(history) if history else ()
    rows = [list(map(sanitize_line, format_load_cells(load))) for load in loads]
    titles = [column.title + "▼" for column in COLUMNS.values()]
    widths = [max(map(cell_len, column)) for column in zip(titles, *rows, strict=True)]
    # The first and last columns are names, and share the width that the numbers leave.
    name_width = max(screen_width - sum(widths[1:-1]) - len(_SEPARATOR) * (len(widths) - 1) - 2, 16)
    widths[-1] = min(widths[-1], max(name_width * 2 // 5, name_width - widths[0]))
    widths[0] = min(widths[0], name_width - widths[-1])
    lines = {load: _format_row(row, widths) for load, row in zip(loads, rows, strict=True)}
    return _Table(widths, lines)


def _format_row(texts: Sequence[str], widths: Sequence[int]) -> str:
    parts = []
    for text, width, column in zip(texts, widths, COLUMNS.values(), strict=True):
        if cell_len(text) > width:
            text = set_cell_size(text, width - 1) + "…"
        parts.append(text.rjust(width) if column.is_numeric else set_cell_size(text, width))
    return _SEPARATOR.join(parts)


def _build_savings(context: Context) -> list[Block]:
    if isinstance(context.history, Unavailable):
        return [build_no_history_item(context.history)]
    if not len(context.history.runs):
        return [Item("No production execution is saved.", "note")]
    plan = context.plan
    fleet = {"workers": plan.workers or None, "concurrency": plan.concurrency} if plan else {}
    proposal = propose_fleet(context, get_user_inputs(context.sections) | fleet)
    return list(build_saving_blocks(find_savings(proposal), proposal.fleet))
