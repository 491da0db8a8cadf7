"""The top bar's status of the stack and of the cutover."""

from datetime import datetime, timedelta

from textual.content import Content

from advisor.actions.session import Session
from advisor.analysis.mode import detect_mode
from advisor.common.formatting import format_duration
from advisor.procedures.attempts import get_attempt_number, has_attempt_ended
from advisor.procedures.progress import count_closed_steps
from advisor.procedures.record import MaintenanceWindow
from advisor.procedures.store import RecordFile
from advisor.reports.sanitize import sanitize_line

_ALARM_STYLE = "bold reverse $text-error"
_WARNING_STYLE = "bold $text-warning"
_STALE_AFTER_S = 10
_WARNING_PERIOD = timedelta(minutes=10)


def format_stack_status(session: Session, now: datetime) -> Content:
    poller = session.poller
    for fact, fraction in list(poller.progress.items())[:1]:
        bar = ("█" * round(fraction * 10)).ljust(10, "░")
        return Content(f"reading {fact} {bar} {fraction:.0%} (^x stops)")
    if recording := poller.stack.recording:
        label = f" RECORDING of {recording.position:%Y-%m-%d %H:%M} UTC "
        return Content.styled(label, "bold reverse $text-warning")
    if not poller.stack.is_configured:
        return Content("not connected")
    name = sanitize_line(poller.stack.name)
    if not poller.samples:
        return Content(f"{name} · connecting")
    age = (now - poller.samples[-1].taken_at).total_seconds()
    if age > _STALE_AFTER_S:
        return Content.styled(f" {name} · OLD: seen {format_duration(age)} ago ", _ALARM_STYLE)
    if session.is_recording_paused:
        return Content.styled(" ANOTHER STACK: not saving ", _ALARM_STYLE)
    status = Content(f"{name} · {'saving' if session.options.recording_path else 'live'}")
    if detect_mode(poller.get_context()).is_restart_pending:
        return Content.assemble(("restart pending", _WARNING_STYLE), " · ", status)
    return status


def format_cutover_status(file: RecordFile, now: datetime, is_visible: bool) -> list[Content]:
    """The top bar's second row, or no row if there is nothing to report."""
    record, parts = file.record, []
    if file.is_dirty:
        parts.append(Content.styled(" NOT SAVED ", _ALARM_STYLE))
    run = record.procedures.get("cutover")
    number = get_attempt_number(record)
    if run and not record.seal and has_attempt_ended(record):
        parts.append(Content.styled(f"Cutover: attempt {number} rolled back", _WARNING_STYLE))
    elif run and not record.seal and (is_visible or record.window or count_closed_steps(run)):
        parts.append(Content(f"Cutover {count_closed_steps(run)}/{len(run.steps)}"))
        if number > 1:
            parts.append(Content(f"attempt {number}"))
        parts += _format_window(record.window, now) if record.window else [Content("no window set")]
    return [Content(" · ").join(parts)] if parts else []


def _format_window(window: MaintenanceWindow, now: datetime) -> list[Content]:
    if now >= window.ends_at:
        text = f" the window ended at {_format_time(window.ends_at, now)} "
        return [Content.styled(text, _ALARM_STYLE)]
    hours, minutes = divmod((window.ends_at - now) // timedelta(minutes=1), 60)
    duration = f"{hours} h {minutes:02} min" if hours else f"{minutes} min"
    remaining = Content(f"{duration} left in the window")
    deadline = window.ends_at - timedelta(minutes=window.rollback_minutes)
    time = _format_time(deadline, now)
    if now >= deadline:
        return [remaining, Content.styled(f" too late to roll back since {time} ", _ALARM_STYLE)]
    style = _WARNING_STYLE if deadline - now < _WARNING_PERIOD else ""
    return [remaining, Content.styled(f"roll back by {time}", style)]


def _format_time(timestamp: datetime, now: datetime) -> str:
    local = timestamp.astimezone()
    is_today = local.date() == now.astimezone().date()
    return f"{local:%H:%M %Z}" if is_today else f"{local:%d %b %H:%M %Z}"
