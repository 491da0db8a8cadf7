"""The review screen's dialogs that choose a record file or a screen with unfinished work."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from advisor.actions.review import find_records
from advisor.analysis.isolation.plan import get_isolation_plan
from advisor.analysis.isolation.validation import describe_overflow
from advisor.common.formatting import format_timestamp
from advisor.common.paths import parse_path
from advisor.models.unavailable import get_or_none
from advisor.procedures.progress import list_required_procedures, list_unfinished
from advisor.procedures.record import Record
from advisor.procedures.tracker import get_timestamp
from advisor.procedures.verdict_check import find_verdict_mismatch
from advisor.tui.base_screen import BaseScreen
from advisor.tui.screen_registry import PROCEDURE_PREFIX, SCREENS
from advisor.tui.widgets.dialogs import InputDialog, choose_entry
from advisor.tui.widgets.menu import MenuEntry

_OTHER_FILE_ID = "\0"


def choose_record[T](
    screen: BaseScreen, title: str, read: Callable[[Path], T], on_result: Callable[[T], object]
) -> None:
    """Lists the records under the working directory, or prompts for a path."""

    def read_path(path: Path) -> None:
        screen.submit_job(partial(read, path), on_result, status="reading")

    def select_entry(name: str) -> None:
        if name == _OTHER_FILE_ID:
            InputDialog(title, "File", "", lambda text: read_path(parse_path(text))).show()
        else:
            read_path(Path(name))

    def show_records(records: dict[Path, Record]) -> None:
        entries = [_build_entry(path, record) for path, record in records.items()]
        choose_entry(title, [*entries, MenuEntry(_OTHER_FILE_ID, "Another file…")], select_entry)

    job = partial(find_records, Path(), screen.file.path)
    screen.submit_job(job, show_records, status="looking for records")


def choose_unfinished_screen(screen: BaseScreen, on_select: Callable[[str], object]) -> None:
    titles = {name: spec.title for name, spec in SCREENS.items()}
    for name, procedure in screen.session.procedures.items():
        titles[PROCEDURE_PREFIX + name] = procedure.title
    names = list(dict.fromkeys(_iter_unfinished_screens(screen.file.record))) or ["worksheet"]
    choose_entry("Go to", [MenuEntry(name, titles.get(name, name)) for name in names], on_select)


def _iter_unfinished_screens(record: Record) -> Iterator[str]:
    verdict, required = record.verdict, list_required_procedures(record)
    if verdict and (verdict.open_questions or find_verdict_mismatch(record, get_timestamp())):
        yield "worksheet"
    if verdict and "cutover" in verdict.requires and "cutover" in required and record.plan is None:
        yield "sizing"
    isolation = get_or_none(get_isolation_plan(record.sections))
    if isolation and describe_overflow(isolation, record.plan):
        yield "isolation"
    for name in required:
        run = record.procedures.get(name)
        if run is None or list_unfinished(run):
            yield PROCEDURE_PREFIX + name


def _build_entry(path: Path, record: Record) -> MenuEntry:
    state = f"draft, begun {format_timestamp(record.created_at)}"
    if record.seal:
        state = f"sealed by {record.seal.name}, {format_timestamp(record.seal.at)}"
    return MenuEntry(str(path), str(path), state)
