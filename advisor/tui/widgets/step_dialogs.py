"""The dialogs of a procedure step: confirmations, skip reason, waiver, note and window."""

from collections.abc import Callable, Mapping, Sequence

from advisor.procedures.attempts import get_attempt_number
from advisor.procedures.record import Evidence, Record
from advisor.procedures.tracker import Tracker, get_timestamp
from advisor.procedures.window import ROLLBACK_DURATION, parse_window
from advisor.tui.widgets.dialogs import ConfirmDialog, FormDialog, InputDialog, choose_entry
from advisor.tui.widgets.field import NumberField, TextField
from advisor.tui.widgets.menu import MenuEntry

_DEFAULT_ROLLBACK_MINUTES = 15


def confirm_unknown(unknown: Sequence[Evidence], on_confirm: Callable[[], object]) -> None:
    listed = "\n".join(f"? {evidence.title}" for evidence in unknown)
    text = f"{listed}\n\nThese go into the record as unknown, and reviewers see them first."
    ConfirmDialog("Done without this evidence?", text, on_confirm).show()


def confirm_attempt(record: Record, opens_switch: bool, on_confirm: Callable[[], object]) -> None:
    if opens_switch:
        number = get_attempt_number(record)
        title = f"Start attempt {number + 1}?"
        text = "The switch starts again at step 1, with no window, ticks or waivers. "
        text += f"The preparation stays done, and attempt {number} stays in the record."
    else:
        title = "Start another rollback?"
        text = "The rollback starts again at step 1. The finished one stays in the record."
    ConfirmDialog(title, text, on_confirm).show()


def prompt_skip(tracker: Tracker, evidence: Mapping[str, Evidence]) -> None:
    default = "not rehearsed" if tracker.step.stack == "staging" else ""
    title = f"Skip: {tracker.step.title}"
    InputDialog(title, "Reason", default, lambda reason: tracker.skip_step(reason, evidence)).show()


def prompt_waiver(tracker: Tracker, failing: Mapping[str, Evidence]) -> None:
    def prompt_reason(name: str) -> None:
        FormDialog(
            f"Waive: {failing[name].title}",
            [TextField("Reason", id="reason"), TextField("Your name", tracker.user, id="name")],
            lambda values: tracker.waive_check(name, values["name"], values["reason"]),
            failing[name].summary,
        ).show()

    entries = [MenuEntry(name, evidence.title) for name, evidence in failing.items()]
    choose_entry("Waive which check?", entries, prompt_reason)


def prompt_note(tracker: Tracker) -> None:
    field = TextField("Note", tracker.get_entry(tracker.step).note or "", id="note")
    field.input.select_on_focus = False
    FormDialog(tracker.step.title, [field], lambda _: tracker.write_note(field.text)).show()


def prompt_window(tracker: Tracker) -> None:
    def set_window(values: Mapping[str, str]) -> None:
        tracker.set_window(parse_window(values["ends"], values["rollback"], get_timestamp()))

    window = tracker.file.record.window
    ends = f"{window.ends_at.astimezone():%Y-%m-%d %H:%M}" if window else ""
    minutes = window.rollback_minutes if window else _DEFAULT_ROLLBACK_MINUTES
    fields = [
        TextField("Ends at", ends, id="ends", placeholder="03:30, or 2027-01-09 03:30"),
        NumberField("A rollback takes", ROLLBACK_DURATION, minutes, id="rollback", hint="minutes"),
    ]
    text = f"It is now {get_timestamp().astimezone():%H:%M %Z} on this machine."
    FormDialog("The maintenance window", fields, set_window, text).show()
