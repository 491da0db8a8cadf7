"""Assigns workflows to classes, and shows the replayed wait of each class."""

from functools import partial
from typing import ClassVar, override

from rich.cells import set_cell_size
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from advisor.analysis.isolation import comparison
from advisor.analysis.isolation.plan import SECTION, UNCLASSIFIED, IsolationPlan, get_isolation_plan
from advisor.analysis.isolation.usage import WorkflowUsage, compute_usage
from advisor.analysis.isolation.validation import describe_overflow, get_total_slots, validate_plan
from advisor.analysis.sizing.summary import summarize_history
from advisor.common.formatting import format_count, format_duration
from advisor.models.history import History
from advisor.models.unavailable import Unavailable, get_or_none, is_pending
from advisor.reports.document import Block, Item, Text
from advisor.reports.isolation import build_plan_blocks, build_waits_table, describe_enforcement
from advisor.tui.base_screen import BaseScreen
from advisor.tui.screen_registry import PROCEDURE_PREFIX
from advisor.tui.widgets import isolation_dialogs as dialogs
from advisor.tui.widgets.dialogs import InputDialog, TextDialog
from advisor.tui.widgets.report import ReportView, build_loading_item
from advisor.tui.widgets.virtual_list import VirtualList

_COLUMNS = ("Class", "Workflow", "Runs", "Mean", "Load", "Suggested")
_NAME_WIDTH = 60


class IsolationScreen(BaseScreen):
    HEADING = "Isolation"
    HELP = f"""
        Interactive work has someone waiting for it. Recovery work repairs failures. Bulk work can
        wait. Each class gets slots of its own and borrows none, and a workflow with no class is
        held. A plan with more slots than the fleet is refused.

        The table replays your history twice, first in, first out: with all slots shared, and with
        each class on its own. Needs is the fewest slots that keep a class's p95 wait within
        {comparison.TARGET_WAIT_S} s. Run times are taken as they were, so contention for CPU or
        a provider does not show; the drill in the checklist measures that.

        n8n enforces none of this. A second instance, licensed worker pools or a gate in the
        caller would. Watch flags a class that is over its allowance.
    """
    REQUIRED_FACTS = ("history",)
    AUTO_FOCUS = "VirtualList"
    BINDINGS: ClassVar = [
        Binding("1", "classify('interactive')", "interactive"),
        Binding("2", "classify('recovery')", "recovery"),
        Binding("3", "classify('bulk')", "bulk"),
        Binding("0", f"classify('{UNCLASSIFIED}')", "hold"),
        Binding("g", "suggest", "suggested", tooltip="Give each held workflow its suggested class"),
        Binding("slash", "search", "find"),
        Binding("s", "edit_slots", "slots"),
        Binding("l", "edit_limits", "limits", tooltip="Each shared resource's limit and owner"),
        Binding("e", "choose_enforcer", "enforcer", tooltip="What is to enforce the plan"),
        Binding("v", "view_plan", "view", tooltip="The whole plan, and what it lacks"),
        Binding("c", f"app.open('{PROCEDURE_PREFIX}{SECTION}')", "checklist"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._plan = IsolationPlan()
        self._section: object = None
        self._plan_error: Unavailable | None = None
        self._history: History | Unavailable = Unavailable("not yet", "reading the history")
        self._workloads: tuple[WorkflowUsage, ...] = ()
        self._rows: list[WorkflowUsage] = []
        self._history_warning: str | None = None
        self._search_text = ""
        self._replay_key: object = None
        self._waits: list[comparison.ClassWaits] = []
        self._is_replaying = False
        self._required_slots: dict[str, int] = {}

    @override
    def compose_body(self) -> ComposeResult:
        yield ReportView(can_focus=False)
        yield Static(id="columns", markup=False)
        yield VirtualList(self._format_row)

    def on_resize(self) -> None:
        self.query_one("#columns", Static).update(_format_columns(_COLUMNS, self.size.width - 2))

    @override
    def refresh_data(self) -> None:
        record = self.file.record
        if (section := record.sections.get(SECTION)) != self._section:
            stored = get_isolation_plan(record.sections) if section else IsolationPlan()
            self._replay_key = None
            self._section, self._plan = section, get_or_none(stored) or IsolationPlan()
            self._plan_error = stored if isinstance(stored, Unavailable) else None
            self._filter_rows()
        self._history = history = self.session.get_context().history
        plan, total = self._plan, get_total_slots(self._plan, record.plan)
        if isinstance(history, History) and (history, plan, total) != self._replay_key:
            self._replay_key = history, plan, total
            usable = total if total and not describe_overflow(plan, record.plan) else 0
            self._start_replay(plan, history, usable)
        self._draw_summary()

    @override
    def is_loading(self) -> bool:
        if isinstance(self._history, Unavailable):
            return is_pending(self._history)
        return not self._workloads and self.job_runner.is_busy

    def action_classify(self, work_class: str) -> None:
        rows = self.query_one(VirtualList)
        if self._rows:
            selected = self._rows[rows.cursor]
            if self._save_plan(self._plan.assign_class(work_class, {selected.id: selected.name})):
                rows.action_move(1)

    def action_suggest(self) -> None:
        plan, held = self._plan, [row for row in self._rows if self._is_held(row)]
        for work_class in {row.suggested for row in held if row.suggested}:
            names = {row.id: row.name for row in held if row.suggested == work_class}
            plan = plan.assign_class(work_class, names)
        if held and self._save_plan(plan):
            self.notify(f"{format_count(len(held), 'workflow')} classed as suggested", timeout=3)

    def action_search(self) -> None:
        def search(text: str) -> None:
            self._search_text = text
            self._filter_rows()
            self.query_one(VirtualList).action_jump(-1)
            self._draw_summary()

        hint = "empty shows all"
        InputDialog("Find", "Name or id", self._search_text, search, placeholder=hint).show()

    def action_edit_slots(self) -> None:
        context = self.session.get_context()
        dialogs.edit_slots(self._plan, context, self._required_slots, self._save_plan)

    def action_edit_limits(self) -> None:
        dialogs.edit_resources(self._plan, self._save_plan)

    def action_choose_enforcer(self) -> None:
        dialogs.choose_enforcement(self._plan, self._save_plan)

    def action_view_plan(self) -> None:
        blocks = list(build_plan_blocks(self._plan, self.file.record.plan))
        TextDialog("Isolation plan", blocks).show()

    def _save_plan(self, plan: IsolationPlan) -> bool:
        if self._plan_error:
            self.notify(f"Mend the file first: {self._plan_error.detail}", severity="error")
            return False
        if section := plan.to_section():
            saved = self.save_record(lambda record: record.sections.update({SECTION: section}))
        else:
            saved = self.save_record(lambda record: record.sections.pop(SECTION, None))
        self.refresh_data()
        return saved

    def _is_held(self, row: WorkflowUsage) -> bool:
        return self._plan.get_class(row.id) == UNCLASSIFIED

    def _start_replay(self, plan: IsolationPlan, history: History, slots: int) -> None:
        key = self._replay_key

        def load_workloads() -> tuple[tuple[WorkflowUsage, ...], str | None]:
            return compute_usage(history), summarize_history(history).insufficiency

        def show_waits(waits: list[comparison.ClassWaits]) -> None:
            if key is self._replay_key:
                self._waits, self._is_replaying = waits, False
                self._draw_summary()
                job = partial(comparison.compute_required_slots, plan, history)
                self.submit_job(job, show_required_slots, "required slots")

        def show_required_slots(required: dict[str, int]) -> None:
            if key is self._replay_key:
                self._required_slots = required
                self._draw_summary()

        self._is_replaying, self._required_slots = bool(slots), {}
        self._waits = self._waits if slots else []
        self.submit_job(load_workloads, self._show_workloads, "workloads")
        replay = partial(comparison.compare_waits, plan, history, slots) if slots else list
        self.submit_job(replay, show_waits, "replay")

    def _show_workloads(self, result: tuple[tuple[WorkflowUsage, ...], str | None]) -> None:
        loads, self._history_warning = result
        if loads is not self._workloads:
            self._workloads = loads
            self._filter_rows()
            self._draw_summary()

    def _filter_rows(self) -> None:
        """Includes the classified workflows that have no execution in the history."""
        idle_ids = sorted(self._plan.names.keys() - {load.id for load in self._workloads})
        rows = [*self._workloads, *(WorkflowUsage(key, self._plan.names[key]) for key in idle_ids)]
        search_text = self._search_text.casefold()
        self._rows = [row for row in rows if search_text in f"{row.name} {row.id}".casefold()]
        self.query_one(VirtualList).set_length(len(self._rows))

    def _format_row(self, index: int, width: int) -> str:
        row = self._rows[index]
        work_class = "held" if self._is_held(row) else self._plan.get_class(row.id)
        numbers = (f"{row.runs:,}", format_duration(row.mean_s), f"{row.share:.0%}")
        cells = numbers if row.runs else ("", "", "")
        return _format_columns((work_class, row.name, *cells, row.suggested or ""), width)

    def _draw_summary(self) -> None:
        held = [load.name for load in self._workloads if self._is_held(load)]
        result = validate_plan(self._plan, self.file.record.plan, held)
        hint = {"unknown": "; s sets them", "fail": "; s changes that"}.get(result.status, "")
        if result.evidence:
            hint = f"; {format_count(len(result.evidence), 'thing')} to settle, v shows what"
        details = [describe_enforcement(self._plan)]
        blocks: list[Block] = [Item(f"Slots: {result.summary}{hint}", result.status, details)]
        if self._plan_error:
            blocks = [Item(self._plan_error.detail, "fail")]
        elif is_pending(self._history):
            blocks.append(build_loading_item("Reading the history"))
        elif isinstance(self._history, Unavailable):
            blocks.append(Text(f"No workflows to class, and no replay: {self._history}", "dim"))
        elif not len(self._history.runs):
            blocks.append(Text("The history holds no execution to replay.", "dim"))
        elif self._waits:
            blocks.append(build_waits_table(self._waits, self._required_slots, self._is_replaying))
            if warning := self._history_warning:
                blocks.append(Item(f"Too little history to rely on: {warning}", "warn"))
        elif self._is_replaying:
            blocks.append(build_loading_item("Replaying"))
        if text := self._search_text:
            blocks.append(Text(f"{len(self._rows):,} found for “{text}”; / changes that"))
        self.query_one(ReportView).set_blocks(blocks)


def _format_columns(cells: tuple[str, ...], width: int) -> str:
    work_class, name, runs, mean, share, suggested = cells
    numbers = f" {runs:>10} {mean:>7} {share:>5}  {suggested:<11}"
    name_width = max(8, min(_NAME_WIDTH, width - len(numbers) - 13))
    return f"{work_class:<12} {set_cell_size(name, name_width)}{numbers}"
