"""How much history is retained, recomputed on each keystroke."""

from dataclasses import asdict
from typing import ClassVar, override

from textual import on
from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input

from advisor.analysis.retention import assessment
from advisor.analysis.retention.fields import FIELDS
from advisor.common.errors import InputError
from advisor.common.formatting import format_bytes
from advisor.reports.document import Item
from advisor.reports.retention import build_retention_report
from advisor.tui.base_screen import BaseScreen
from advisor.tui.widgets.field import NumberField
from advisor.tui.widgets.report import ReportView

_ACCEPT_TOOLTIP = "Put the days and settings into the record"


class RetentionScreen(BaseScreen):
    HEADING = "Retention"
    HELP = """
        n8n prunes finished executions by age and by count, whichever comes first: by default 14
        days or 10,000. The count covers every workflow and mode, sub-workflows too, so at one run
        a minute it leaves a week. Raising it keeps history, and makes tables and backups grow.

        A max count of 0 means no limit. A max age of 0 does not: it deletes everything finished.
        Unfinished and annotated executions are never pruned.

        A number may have a unit: 2w, 500MB, 2x, 10k, 5/min. While you type one, letters go into
        the field, and are not shortcuts.

        An empty field takes what was measured or read, and shows it beside the field. Accepting
        puts the days and the disk that you want into the record, and the check on retention then
        holds the real limits to them.
    """
    REQUIRED_FACTS = ("storage",)
    AUTO_FOCUS = "#days"
    BINDINGS: ClassVar = [
        Binding("enter", "accept", "accept", priority=True, tooltip=_ACCEPT_TOOLTIP),
        Binding("pagedown", "scroll_pages(1)", "more", key_display="pgdn", priority=True),
        Binding("pageup", "scroll_pages(-1)", show=False, priority=True),
    ]

    @override
    def compose_body(self) -> ComposeResult:
        saved = asdict(assessment.get_retention_inputs(self.file.record.sections))
        yield ReportView(id="answer", can_focus=False)
        for name, field in FIELDS.items():
            yield NumberField(field.label, field.quantity, saved[name] or None, id=name)
        yield ReportView(id="evidence")

    @on(Input.Changed)
    @override
    def refresh_data(self) -> None:
        answer, evidence = self.query(ReportView)
        try:
            inputs = self._parse_inputs()
        except InputError as error:
            answer.set_blocks([Item(str(error), "fail", label="input")])
            evidence.set_blocks([])
            return
        context = self.session.get_context()
        first, *rest = build_retention_report(context, inputs).blocks
        answer.set_blocks([first])
        evidence.set_blocks(rest)
        hints = _build_hints(assessment.assess_retention(context, assessment.RetentionInputs()))
        for name, field in zip(FIELDS, self.query(NumberField), strict=True):
            field.hint = hints.get(name) or FIELDS[name].description

    def action_scroll_pages(self, pages: int) -> None:
        evidence = self.query_one("#evidence")
        evidence.scroll_relative(y=pages * (evidence.size.height - 1), animate=False)

    def action_accept(self) -> None:
        if isinstance(self.focused, Input):
            raise SkipAction  # The field submits after the characters that are still queued.
        self.on_input_submitted()

    def on_input_submitted(self) -> None:
        self.try_action(self._save_inputs)

    def _save_inputs(self) -> None:
        inputs = self._parse_inputs()
        if not inputs.days:
            raise InputError("Type the days wanted first")
        retention = assessment.assess_retention(self.session.get_context(), inputs)
        section: dict[str, object] = {"days": inputs.days}
        if inputs.disk_gib:
            section["disk_gib"] = inputs.disk_gib
        if (scenario := retention.project_days(inputs.days)) and retention.volume:
            section["volume"] = f"{retention.volume.per_day:,.0f} a day ({retention.volume.source})"
            if scenario.size:
                section["size"] = format_bytes(scenario.size)
            section |= scenario.limits.variables
        if self.save_record(lambda record: record.sections.update({assessment.SECTION: section})):
            self.notify(f"The record now asks for {inputs.days:g} days of history", timeout=3)

    def _parse_inputs(self) -> assessment.RetentionInputs:
        fields = zip(FIELDS, self.query(NumberField), strict=True)
        return assessment.RetentionInputs(**{name: field.parse_value() for name, field in fields})


def _build_hints(baseline: assessment.Retention) -> dict[str, str]:
    """The value that applies to each field while it is empty."""
    hints = {}
    if (limits := baseline.effective.limits) and limits.prune:
        hints["max_age"] = f"{limits.max_age_h:.15g} ({baseline.effective.source})"
        hints["max_count"] = f"{limits.max_count} ({baseline.effective.source})"
    if baseline.volume:
        hints["per_day"] = f"{baseline.volume.per_day:.0f} (measured)"
    if baseline.row_bytes:
        hints["row_kib"] = f"{baseline.row_bytes / 1024:.1f} (measured)"
    return hints
