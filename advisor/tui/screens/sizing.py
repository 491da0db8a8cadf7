"""A form that resizes the fleet on each keystroke."""

from dataclasses import replace
from functools import partial
from typing import ClassVar, override

from textual import on
from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.events import DescendantFocus, Resize
from textual.widgets import Input, Static

from advisor.analysis.engine.context import Context
from advisor.analysis.sizing import inputs as sizing_inputs
from advisor.analysis.sizing.inputs import FIELDS_BY_NAME, Values, get_user_inputs
from advisor.analysis.sizing.proposal import Proposal, propose_fleet
from advisor.common.errors import InputError
from advisor.models.unavailable import is_pending
from advisor.procedures.record import Record
from advisor.reports.document import Block, Item
from advisor.reports.sizing import build_sizing_details, build_sizing_headline
from advisor.tui.base_screen import BaseScreen
from advisor.tui.widgets.dialogs import ConfirmDialog
from advisor.tui.widgets.field import NumberField
from advisor.tui.widgets.report import ReportView, build_loading_item

_SOURCES_MIN_WIDTH = 130
_LOADING_DELAY_S = 0.07
_NO_INPUTS: tuple[Values, object] = ({}, None)
_BASIC_FIELDS = {"workers", "concurrency", "target_wait", "growth"}
_RESOURCE_FIELDS = {"vcpus", "ram_gib", "pool_size", "max_connections"}


class SizingScreen(BaseScreen):
    HEADING = "Size"
    HELP = """
        An empty field takes the value shown dimmed: recommended, measured or assumed. Type
        workers and concurrency to judge a fleet of your own. A number may have a unit: 512MB,
        500ms, 2x, 30%. While you type one, letters go into the field, and are not shortcuts.

        Your executions are replayed on the fleet, first in, first out. The recommendation is the
        fewest workers, then the lowest concurrency, that keep the p95 wait within the target with
        one worker down, and that fit the vCPUs, RAM and connections. With under a day or under
        100 executions of history it is the rule of thumb instead.

        In the table, Worst hour is the p95 of the hour that fares worst, One down the p95 with a
        worker missing, and Queue the most executions that wait at once.

        A worker computes on one core, so more slots do not speed up work that computes. History
        holds no CPU time: give the workload or the CPU share unless /metrics shows it.

        n8n opens one Postgres pool a process, not one connection an execution. Postgres nodes
        keep pools of their own: if they use n8n's server, give the number of their credentials.
    """
    REQUIRED_FACTS = ("history",)
    AUTO_FOCUS = "#workers"
    BINDINGS: ClassVar = [
        Binding("enter", "accept", "accept", priority=True),
        Binding("pagedown", "scroll_pages(1)", "scroll", key_display="pgdn", priority=True),
        Binding("pageup", "scroll_pages(-1)", "scroll back", show=False, priority=True),
        Binding("w", "cycle_workload", "workload"),
        Binding("m", "add_fields", "more inputs"),
        # The key bar shows these while a field is being edited and consumes letter keys.
        Binding("ctrl+l", "cycle_workload", "workload"),
        Binding("ctrl+o", "add_fields", "more inputs"),
        Binding("l", "app.open('load')", "who causes the load", show=False),
        Binding("h", "app.open('history')", "history", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._fields: dict[str, NumberField] = {}
        self._workload: str | None = None
        self._proposal: Proposal | None = None
        self._requested = self._completed = _NO_INPUTS
        # Set before mounting, since a later change restyles every field.
        self.set_class(self.app.size.width >= _SOURCES_MIN_WIDTH, "-sources")

    @override
    def compose_body(self) -> ComposeResult:
        inputs = get_user_inputs(self.file.record.sections)
        self._workload = inputs.get("workload")
        fields = self._make_fields({*_BASIC_FIELDS, *_RESOURCE_FIELDS, *inputs})
        yield ReportView([build_loading_item("Replaying")], id="answer", can_focus=False)
        with Horizontal():
            yield VerticalScroll(Static(id="workload"), *fields, id="form", can_focus=False)
            yield ReportView(id="evidence")
        yield Static(id="about", markup=False)

    def _make_fields(self, names: set[str]) -> list[NumberField]:
        inputs = get_user_inputs(self.file.record.sections)
        fields = {
            name: NumberField(spec.label, spec.quantity, inputs.get(name), id=name)
            for name, spec in FIELDS_BY_NAME.items()
            if name in names
        }
        self._fields |= fields
        return list(fields.values())

    def on_resize(self, event: Resize) -> None:
        self.set_class(event.size.width >= _SOURCES_MIN_WIDTH, "-sources")

    @on(Input.Changed)
    @override
    def refresh_data(self) -> None:
        context = self.session.get_context()
        label = f"{'Workload':<16}{self._workload or 'not set'}"
        self.query_one("#workload", Static).update(label, layout=False)
        try:
            inputs = self._parse_inputs()
        except InputError as error:
            self._show_input_error(error)
            return
        if is_pending(context.history):
            self._show_result(build_loading_item("Reading the history"), None)
            return
        if (inputs, context.history) != self._requested:
            self._requested = (inputs, context.history)
            self.set_timer(_LOADING_DELAY_S, self._show_loading)
        job = partial(_compute_proposal, context, inputs)
        self.submit_job(job, partial(self._show_proposal, inputs), "size")

    def action_scroll_pages(self, pages: int) -> None:
        view = self.query_one("#evidence")
        view.scroll_relative(y=pages * (view.size.height - 2), animate=False)

    def action_cycle_workload(self) -> None:
        choices = [None, *sizing_inputs.WORKLOADS, None]
        self._workload = choices[choices.index(self._workload) + 1]
        self.refresh_data()

    def action_add_fields(self) -> None:
        """Creates the remaining fields on demand, so that the screen opens faster."""
        more = self._make_fields(FIELDS_BY_NAME.keys() - self._fields.keys())
        self.query_one("#form").mount_all(more)
        self.call_after_refresh(more[0].input.focus)
        if self._proposal:
            self._show_sources(self._proposal)
        self.refresh_bindings()

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "add_fields":
            return len(self._fields) < len(FIELDS_BY_NAME)
        return super().check_action(action, parameters)

    def action_accept(self) -> None:
        if isinstance(self.focused, Input):
            raise SkipAction  # The field submits after the characters that are still queued.
        self.on_input_submitted()

    def on_input_submitted(self) -> None:
        """Sizes the current inputs, which can be newer than the result on screen."""
        context = self.session.get_context()
        if is_pending(context.history):
            self.notify("The history is still being read; ctrl+x goes on without it")
        elif self.try_action(self._parse_inputs):
            job = partial(_compute_proposal, context, self._parse_inputs())
            self.submit_job(job, self._save_plan, "accept", "judging")

    def _save_plan(self, proposal: Proposal) -> None:
        def store_plan(record: Record) -> None:
            section = proposal.inputs.to_section()
            section["result"] = build_sizing_headline(proposal).text
            if proposal.summary:
                # `write` derives the shutdown timeout from it.
                section["longest_run_s"] = float(proposal.summary.run_times.max)
            record.plan, record.sections["sizing"] = proposal.requirements.plan, section

        if not proposal.fits:
            exceeded = [name for name, limit in proposal.limits.items() if limit.status == "fail"]
            self.notify(f"This plan does not fit: see {' and '.join(exceeded)}", severity="error")
        elif self.save_record(store_plan):
            title = f"The plan is in the record: {proposal.fleet}"
            missed = "It misses the target wait. " if proposal.status == "fail" else ""
            text = f"{missed}Go on to the cutover?"
            ConfirmDialog(title, text, lambda: self.open_screen("procedure:cutover")).show()

    def _parse_inputs(self) -> Values:
        values = {name: field.parse_value() for name, field in self._fields.items()}
        return {**dict.fromkeys(FIELDS_BY_NAME), **values, "workload": self._workload}

    def _is_current(self, inputs: Values) -> bool:
        try:
            return inputs == self._parse_inputs()
        except InputError:
            return False

    def _show_loading(self) -> None:
        """Marks the result on screen as stale while newer inputs are being replayed."""
        if self._requested != self._completed and self._is_current(self._requested[0]):
            self._show_result(build_loading_item("Replaying"), None)

    def _show_proposal(self, inputs: Values, proposal: Proposal) -> None:
        """Shows the headline first. The neighbouring fleets need more replays, and follow."""
        if not self._is_current(inputs):
            return

        def build_details() -> list[Block]:
            return list(build_sizing_details(proposal, proposal.list_neighbors()))

        def show_details(blocks: list[Block]) -> None:
            if self._proposal is proposal and self._is_current(inputs):
                self._show_result(answer, blocks)

        answer, old = build_sizing_headline(proposal), self._proposal
        self._proposal, self._completed = proposal, (inputs, proposal.history)
        previous = old and (old.inputs.values, old.forecast)
        if previous != (proposal.inputs.values, proposal.forecast):
            self._show_result(answer, list(build_sizing_details(proposal, ())))
        self._show_sources(proposal)
        self.submit_job(build_details, show_details, "neighbours")

    def _show_result(self, answer: Item, blocks: list[Block] | None) -> None:
        """If `blocks` is None, the previous blocks stay on screen, dimmed."""
        if plan := self.file.record.plan:
            note = f"The record has {plan.workers} × {plan.concurrency}."
            answer = replace(answer, text=f"{answer.text}. {note}")
        self.query_one("#answer", ReportView).set_blocks([answer])
        view = self.query_one("#evidence", ReportView).set_class(blocks is None, "-stale")
        view.set_blocks(view.blocks if blocks is None else blocks)

    def _show_input_error(self, error: InputError) -> None:
        """Clears the last result, which belongs to earlier text, such as `512` for `512XB`."""
        self._proposal = None
        self._requested = self._completed = _NO_INPUTS
        self.query_one("#answer", ReportView).set_blocks([Item(str(error), "fail", label="input")])
        self.query_one("#evidence", ReportView).set_blocks([])
        for field in self._fields.values():
            field.input.placeholder = field.hint = ""
        self._describe_field()

    def _show_sources(self, proposal: Proposal) -> None:
        provided = proposal.inputs.values | {"cpu_share": proposal.inputs.cpu_share}
        basis = "recommended" if proposal.basis == "replay" else proposal.basis
        computed = {name: (value, basis) for name, value in proposal.fleet._asdict().items()}
        for name, field in self._fields.items():
            value, source = provided.get(name) or computed.get(name) or (None, "not known")
            is_shown = source != sizing_inputs.USER_SOURCE
            text = field.quantity.format_value(value) if is_shown and value is not None else ""
            field.input.placeholder = text
            field.hint = source
        self._describe_field()

    @on(DescendantFocus)
    def _describe_field(self) -> None:
        name = (self.focused and self.focused.id) or ""
        text = ""
        if field := self._fields.get(name):
            # Shows how a unit or a comma was parsed; the field is too narrow for that.
            value = self._proposal.inputs[name] if self._proposal and field.text else None
            label = field.label if value is None else f"{field.label} = {value:g}"
            text = f"{label}: {FIELDS_BY_NAME[name].help}"
            text += f" ({field.hint})" if field.hint else ""
        self.query_one("#about", Static).update(text, layout=False)


def _compute_proposal(context: Context, inputs: Values) -> Proposal:
    proposal = propose_fleet(context, inputs)
    _ = proposal.status  # Runs the replays in this thread instead of the event loop.
    return proposal
