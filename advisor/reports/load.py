"""The load by workflow, and the savings from moving or rescheduling a workflow."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from advisor.common.formatting import format_bytes, format_duration
from advisor.reports.document import Block, Item, Table

if TYPE_CHECKING:
    from advisor.analysis.sizing.load import WorkflowLoad
    from advisor.analysis.sizing.savings import Saving
    from advisor.analysis.sizing.search import Fleet


class LoadColumn(NamedTuple):
    title: str
    value: Callable[[WorkflowLoad], Any]
    formatter: Callable[[Any], str] = str

    @property
    def is_numeric(self) -> bool:
        return self.formatter is not str


def _get_blocker_name(load: WorkflowLoad) -> str:
    return "itself" if load.blocker == load.workflow else load.blocker.name if load.blocker else ""


COLUMNS = {
    "name": LoadColumn("Workflow", attrgetter("workflow.name")),
    "share": LoadColumn("Share", attrgetter("share"), lambda n: f"{n:.0%}" if n >= 0.01 else "<1%"),
    "runs": LoadColumn("Runs", attrgetter("runs"), "{:,}".format),
    "time": LoadColumn("Run", attrgetter("run_p50_s"), format_duration),
    "wait": LoadColumn("Wait", attrgetter("wait_p95_s"), format_duration),
    "failures": LoadColumn("Failed", attrgetter("failures"), "{:,}".format),
    "data": LoadColumn("Data", attrgetter("mean_bytes"), lambda n: format_bytes(n) if n else "–"),
    "behind": LoadColumn("Behind", _get_blocker_name),
}
LEGEND = "Share of slot time; median run; p95 wait; mean data; whom it queued behind."


def sort_loads(loads: Sequence[WorkflowLoad], sort_key: str) -> list[WorkflowLoad]:
    """Numbers descend; names ascend, with empty ones last."""
    value = COLUMNS[sort_key].value
    if COLUMNS[sort_key].is_numeric:
        return sorted(loads, key=value, reverse=True)
    return sorted(loads, key=lambda load: (not value(load), value(load).casefold()))


def format_load_cells(load: WorkflowLoad) -> list[str]:
    return [column.formatter(column.value(load)) for column in COLUMNS.values()]


def build_load_table(loads: Sequence[WorkflowLoad]) -> Table:
    numeric = [index for index, column in enumerate(COLUMNS.values()) if column.is_numeric]
    rows = [format_load_cells(load) for load in loads]
    return Table([column.title for column in COLUMNS.values()], rows, numeric)


def build_saving_blocks(savings: Sequence[Saving], fleet: Fleet) -> Iterator[Block]:
    if not savings:
        yield Item("No workflow stands out from the others, and schedules do not pile up.", "note")
    down = " with a worker down" * (fleet.workers > 1)
    for saving in savings:
        before, after = saving.before, saving.after
        if not saving.is_worthwhile:
            yield Item(f"{saving.finding}.", "note", [f"{saving.change}, it would save little."])
            continue
        old, new = format_duration(before.worst_hour_s), format_duration(after.worst_hour_s)
        text = f"the worst hour's p95 wait on {fleet}{down} goes from {old} to {new}"
        if before.p95_s != after.p95_s:
            old, new = format_duration(before.p95_s), format_duration(after.p95_s)
            text += f", and that of all runs from {old} to {new}"
        if (smallest := after.smallest) and smallest != before.smallest:
            text += f". The smallest fleet goes from {before.smallest or 'none'} to {smallest}"
        yield Item(f"{saving.finding}.", "warn", [f"{saving.change}, {text}."])
