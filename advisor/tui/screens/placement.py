"""The worksheet for one workflow: keep it in n8n, split it, or move it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar, override

from textual.binding import Binding
from textual.widgets import OptionList

from advisor.actions.placement import compute_placement, store_placement
from advisor.analysis.workflows.placement import record_section
from advisor.analysis.workflows.placement.questions import QUESTIONS
from advisor.analysis.workflows.placement.verdict import Placement
from advisor.common.formatting import format_count
from advisor.models.workflow import Workflow, WorkflowSet
from advisor.reports.document import Block, Item, Text
from advisor.reports.placement import build_placement_blocks, build_verdict_item
from advisor.tui.screens.workflow_list import WorkflowListScreen, fit_text
from advisor.tui.widgets.menu import Menu, MenuEntry

_JOB_CHECKLIST = "procedure:application-job"


class PlacementScreen(WorkflowListScreen):
    HEADING = "Keep, split or move"
    HELP = """
        The question is where the lasting state lives. A workflow that moves money, writes your
        application's database, needs a transaction or is part of the product belongs in the
        application's own job queue. One that passes data between other tools belongs in n8n.
        Many are both: the core moves, and tells n8n by a webhook once it has committed.

        What the graph and the executions show is filled in, and you can overrule it. Questions
        marked ? could still change the verdict. Each answer is saved in the record at once.

        Tab moves to the reasons, to scroll them.
    """
    BINDINGS: ClassVar = [
        Binding("1", "answer(True)", "yes"),
        Binding("2", "answer(False)", "no"),
        Binding("x", "answer(None)", "take an answer back", show=False),
        Binding("w", "deselect", "other workflow"),
        Binding("c", f"open('{_JOB_CHECKLIST}')", "job checklist"),
        Binding("s", "open('review')", "sign"),
    ]

    _placement: Placement | None = None

    @override
    def get_heading(self) -> str:
        name = f": {self._placement.workflow.name}" if self._placement else ""
        return self.HEADING + name

    @override
    def build_list(self, workflows: WorkflowSet) -> tuple[Block, list[MenuEntry]]:
        workflow = self._find_selected(workflows)
        if workflow is None:
            self._placement = None
            entries = self.list_matches(workflows, partial(self._format_workflow, workflows))
            return Text("Which workflow? Enter opens its worksheet.", "strong"), entries
        self._placement = placement = compute_placement(workflows, workflow, self.file.record)
        return build_verdict_item(placement), [_build_entry(placement, name) for name in QUESTIONS]

    @override
    def build_detail(self, workflows: WorkflowSet, entry_id: str | None) -> Sequence[Block]:
        if placement := self._placement:
            origin = entry_id in QUESTIONS and record_section.format_source(placement, entry_id)
            first = Text(f"This answer: {origin or 'only you can tell'}", "dim")
            return [first, *build_placement_blocks(placement)]
        if entry_id is None or not entry_id.isdigit():
            return [Item("No workflow to choose from.", "unknown")]
        placement = compute_placement(workflows, self.listed[int(entry_id)], self.file.record)
        return [build_verdict_item(placement), *build_placement_blocks(placement)]

    @override
    def redraw_list(self) -> None:
        previous = self._placement.workflow if self._placement else None
        super().redraw_list()
        if self._placement and self._placement.workflow is not previous:
            self._highlight_open_question()
        self.redraw_top_bar()

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("search", "open_files"):
            return self._placement is None
        if parameters == (_JOB_CHECKLIST,):
            return bool(self._placement and self._placement.job_needs)
        if action in ("answer", "deselect", "open"):
            return self._placement is not None
        return super().check_action(action, parameters)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        entry_id = event.option.id or ""
        if self._placement:
            self.action_answer(not self._placement.get_value(entry_id))
        else:
            self.app.workflow_selection.workflow = self.listed[int(entry_id)]
            self.redraw_list()

    def action_answer(self, value: bool | None) -> None:
        question = self.query_one(Menu).current_id
        if question and self._save_answers({question: value}) and value is not None:
            self._highlight_open_question()

    def action_deselect(self) -> None:
        self.app.workflow_selection.workflow = None
        self.redraw_list()

    def action_open(self, screen_id: str) -> None:
        """Saves the placement first, unless the record is sealed."""
        if self.file.record.seal or self._save_answers({}):
            self.open_screen(screen_id)

    def _save_answers(self, answers: Mapping[str, bool | None]) -> bool:
        assert self.workflows and self._placement
        workflow, user = self._placement.workflow, self.session.user
        placement = compute_placement(self.workflows, workflow, self.file.record, answers)
        saved = self.save_record(lambda record: store_placement(record, placement, user))
        self.redraw_list()
        return saved

    def _highlight_open_question(self) -> None:
        if self._placement and (names := self._placement.open_questions):
            self.query_one(Menu).highlighted = list(QUESTIONS).index(names[0])

    def _find_selected(self, workflows: WorkflowSet) -> Workflow | None:
        """Matches by id, file and name, since `workflows` may have been reloaded."""
        if selected := self.app.workflow_selection.workflow:
            key = (selected.id, selected.file, selected.name)
            for workflow in workflows.workflows:
                if (workflow.id, workflow.file, workflow.name) == key:
                    return workflow
        return None

    def _format_workflow(self, workflows: WorkflowSet, workflow: Workflow) -> tuple[str, str]:
        notes = [format_count(len(workflow.nodes), "node")]
        if activity := workflows.get_activity(workflow):
            notes.append(format_count(activity.runs, "run"))
        if saved := self.file.record.sections.get(record_section.get_section_name(workflow)):
            notes.append(f"saved: {saved.get('verdict')}")
        return fit_text(workflow.name, 40).rstrip(), ", ".join(notes)


def _build_entry(placement: Placement, name: str) -> MenuEntry:
    value = placement.get_value(name)
    answer = "–" if value is None else record_section.format_value(value)
    title = f"{'?' if name in placement.open_questions else answer:4}{QUESTIONS[name].text}"
    return MenuEntry(name, title, record_section.format_source(placement, name) or " ")
