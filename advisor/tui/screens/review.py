"""Shows a record to its reviewers, and signs it."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar, override

from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding

from advisor.actions import review
from advisor.actions.drift import compare_with_stack
from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.context import Context
from advisor.common.errors import InputError
from advisor.common.paths import parse_path
from advisor.procedures import ssh
from advisor.procedures.diff import diff_records
from advisor.procedures.drift import list_drift_facts
from advisor.procedures.record import Record
from advisor.procedures.signing import list_signing_blockers
from advisor.procedures.store import RecordFile, read_record
from advisor.procedures.tracker import get_timestamp
from advisor.procedures.verification import Verification
from advisor.reports.diff import build_diff_report
from advisor.reports.document import Block, Item, Report, Text
from advisor.reports.markdown import render_markdown
from advisor.reports.record import build_record_report
from advisor.reports.verification import build_drift_blocks
from advisor.tui.base_screen import BaseScreen
from advisor.tui.screens.record_dialogs import choose_record, choose_unfinished_screen
from advisor.tui.widgets.dialogs import FormDialog, InputDialog, TextDialog
from advisor.tui.widgets.field import TextField
from advisor.tui.widgets.report import ReportView, build_loading_item

_EMPTY_MESSAGE = "Nothing is recorded here yet. Press o to open a saved record."
_LOADING = build_loading_item("Reading the record")

type _View = tuple[Record, Report, list[Block]]
"""The record, its report, and the notices above the report."""


class ReviewScreen(BaseScreen):
    HEADING = "Review"
    HELP = """
        First comes whatever rests on less than a fresh, passing check: waivers, skipped steps,
        unknowns, typed answers that overrule measured ones, and evidence that was over a day old
        at sign-off. Looking needs no server, and never changes the file.

        Signing seals the record with a digest, which shows any later change but not who agreed.
        An SSH key shows that too, to anyone who has a list of allowed signers. Several people
        can sign, each with a role. Reopening voids their signatures and keeps their names.
    """
    AUTO_FOCUS = "ReportView"
    BINDINGS: ClassVar = [
        Binding("s", "sign", "sign"),
        Binding("g", "resume_work", "go to open work"),
        Binding("u", "reopen", "reopen", tooltip="Void the signatures, to change the record"),
        Binding("w", "check_keys", "who agreed", tooltip="Check the keys against allowed signers"),
        Binding("v", "toggle_drift", "drift", tooltip="Repeat its checks on the connected stack"),
        Binding("e", "export", "export", tooltip="Write it as Markdown"),
        Binding("o", "open", "open", tooltip="Open another record"),
        Binding("d", "compare", "diff", tooltip="Compare it with an earlier record"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._opened_file: RecordFile | None = None
        """A record opened on this screen only. The other screens use the session's record."""
        self._allowed_signers: Path | None = None
        self._shows_drift = False
        self._shown: tuple[Record, Report] | None = None
        self._cached: tuple[object, _View] | None = None

    @property
    @override
    def file(self) -> RecordFile:
        return self._opened_file or self.session.latest_file

    @override
    def get_heading(self) -> str:
        path = self.file.path
        return f"{self.HEADING} {path.name}" if path and path.exists() else self.HEADING

    @override
    def compose_body(self) -> ComposeResult:
        yield ReportView([_LOADING])

    @override
    def refresh_data(self) -> None:
        context = self.session.get_context(self.file) if self._shows_drift else None
        self.submit_job(partial(self._build_view, self.file, context), self._show_view, "refresh")

    @override
    def is_loading(self) -> bool:
        is_current = self._shown is not None and self._shown[0] is self.file.record
        return not is_current and self.job_runner.is_busy

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        record = self.file.record
        if action in ("reopen", "check_keys"):
            return bool(record.seal or record.signatures)
        if action == "resume_work":
            return not record.seal and bool(list_signing_blockers(record, get_timestamp()))
        if action == "toggle_drift":
            return self.session.stack.is_configured
        return super().check_action(action, parameters)

    def action_sign(self) -> None:
        if self._shown is None:
            return
        reviewed = self._shown[0]
        if blockers := list_signing_blockers(reviewed, get_timestamp()):
            TextDialog("Not ready to sign", [Item(blocker) for blocker in blockers]).show()
        else:
            find = partial(ssh.get_git_signing_key, self._directory)
            self.submit_job(find, partial(self._prompt_signer, reviewed), status="asking git")

    def action_resume_work(self) -> None:
        def open_screen(screen_id: str) -> None:
            if self._opened_file and self._opened_file.path:
                if not self.try_action(partial(self.session.switch_record, self._opened_file.path)):
                    return
                self._opened_file = None
            self.open_screen(screen_id)

        choose_unfinished_screen(self, open_screen)

    def action_reopen(self) -> None:
        def reopen_record(values: Mapping[str, str]) -> None:
            review.reopen_record(self.file, values["name"], values["reason"])
            self.refresh_data()

        fields = [TextField("Reason", id="reason"), TextField("Name", self.session.user, id="name")]
        text = "Every signature becomes void. The record keeps who had signed, and your reason."
        FormDialog("Reopen", fields, reopen_record, text).show()

    def action_check_keys(self) -> None:
        def set_signers(text: str) -> None:
            ssh.read_allowed_signers(path := parse_path(text))
            self._allowed_signers = path
            self.refresh_data()

        def prompt_path(default: Path | None) -> None:
            path = self._allowed_signers or default
            text = "A file with a line for each person: NAME ssh-ed25519 AAAA…"
            InputDialog("Who agreed?", "Allowed signers", path, set_signers, text).show()

        find = partial(ssh.get_git_allowed_signers, self._directory)
        self.submit_job(find, prompt_path, status="asking git")

    def action_toggle_drift(self) -> None:
        self._shows_drift = not self._shows_drift
        self.query_one(ReportView).scroll_home(animate=False)
        self.refresh_data()

    def action_export(self) -> None:
        def export_record(text: str) -> None:
            if self._shown:
                review.write_export(render_markdown(self._shown[1]), path := parse_path(text))
                self.notify(f"Written to {path}")

        default = review.find_export_path(self.file.path)
        text = "Markdown, for a pull request, a change ticket or an incident's write-up."
        InputDialog("Export", "File", default, export_record, text).show()

    def action_open(self) -> None:
        def show_record(file: RecordFile) -> None:
            self._opened_file, self._shown = file, None
            self.query_one(ReportView).set_blocks([_LOADING])
            self.refresh_screen()

        choose_record(self, "Open", RecordFile, show_record)

    def action_compare(self) -> None:
        def compare_record(path: Path) -> Report:
            changes = diff_records(read_record(path)[0], self.file.record)
            return build_diff_report(str(path), "this record", changes)

        def show_diff(report: Report) -> None:
            TextDialog(report.title, report.blocks).show()

        choose_record(self, "Compare with", compare_record, show_diff)

    @property
    def _directory(self) -> Path:
        return self.file.path.parent if self.file.path else Path()

    def _build_view(self, file: RecordFile, context: Context | None) -> _View:
        # The cache avoids running ssh-keygen on every probe. It expires because evidence ages.
        minute = get_timestamp().replace(second=0, microsecond=0)
        state = (file, file.record, review.get_file_version(file), self._allowed_signers, minute)
        if self._cached is None or self._cached[0] != state:
            self._cached = state, _read_view(file, self._allowed_signers)
        record, report, notices = self._cached[1]
        if context:
            try:
                drift = compare_with_stack(record, context, self.session.stack)
                notices = [*notices, *build_drift_blocks(drift)]
            except InputError as error:
                notices = [*notices, Item(f"Drift: {error}", "unknown")]
        return record, report, notices

    def _show_view(self, view: _View) -> None:
        record, report, notices = view
        if self._shows_drift:
            self.session.poller.request_facts(*list_drift_facts(record))
        if self._shown is None or self._shown[0] is not record:
            self.refresh_bindings()
        self._shown = record, report
        self.query_one(ReportView).set_blocks([*notices, *report.blocks])

    def _prompt_signer(self, reviewed: Record, default: ssh.SigningKey | None) -> None:
        def start_signing(values: Mapping[str, str]) -> None:
            if not values["name"]:
                raise InputError("sign-off takes a name")
            key = ssh.parse_key(values["key"])
            if isinstance(key, Path) and not key.is_file():
                raise InputError(f"{key}: no such key file")
            name, role = values["name"], values["role"]
            sign = partial(review.sign_record, self.file, name, role, key, reviewed=reviewed)
            job = partial(_sign_without_prompt, sign)
            self.submit_job(job, partial(self._finish_signing, sign), "sign", "signing")

        fields = [
            TextField("Name", self.session.user, id="name"),
            TextField("Role", id="role", placeholder="such as operator or reviewer"),
            TextField("SSH key", str(default or ""), id="key", placeholder="none: by name alone"),
        ]
        text = "This seals the record: any later change shows, and needs a new sign-off."
        FormDialog("Sign", fields, start_signing, text).show()

    def _finish_signing(self, sign: partial[None], is_signed: bool) -> None:
        if not is_signed:
            try:
                with self.app.suspend():
                    print("To sign the record, unlock your SSH key.", file=sys.__stderr__)
                    # An exception that left this block would leave the terminal suspended.
                    is_signed = self.try_action(sign)
            except SuspendNotSupported:
                self.app.show_error("the key has a passphrase; add it to ssh-agent")
        if is_signed:
            self.query_one(ReportView).scroll_home(animate=False)
            self.notify(f"Signed by {self.file.record.signatures[-1]}", timeout=3)
        self.refresh_data()


def _read_view(file: RecordFile, allowed_signers: Path | None) -> _View:
    notices: list[Block] = []
    try:
        verification = None if _is_draft(file) else review.verify_open_record(file, allowed_signers)
    except InputError as error:
        notices.append(Item(str(error), "fail", ["Below is the record as it was last read."]))
        verification = Verification(CheckResult("unknown", "the file cannot be read"))
    record = file.record
    if not (record.timeline or record.answers or (file.path and file.path.exists())):
        notices.append(Text(_EMPTY_MESSAGE, "strong"))
    return record, build_record_report(record, get_timestamp(), verification), notices


def _is_draft(file: RecordFile) -> bool:
    """A draft has no seal to verify, so its file need not be parsed a second time."""
    with suppress(InputError, OSError):
        file.reload()
        return not (file.record.seal or file.record.signatures)
    return False


def _sign_without_prompt(sign: partial[None]) -> bool:
    """Returns False if ssh-keygen needs the terminal for a passphrase."""
    try:
        sign(may_prompt=False)
    except ssh.PassphraseRequiredError:
        return False
    return True
