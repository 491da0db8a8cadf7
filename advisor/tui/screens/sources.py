"""The status of each source, and dialogs to connect without a restart."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar, override

from textual.binding import Binding

from advisor.actions.stack import read_staging_flags
from advisor.actions.target_options import TargetOptions
from advisor.analysis.engine.context import Context
from advisor.common.paths import parse_path
from advisor.reports.document import Report
from advisor.reports.sources import build_sources_report
from advisor.tui.report_screen import ReportScreen
from advisor.tui.widgets.dialogs import ChoiceDialog, FormDialog
from advisor.tui.widgets.field import TextField
from advisor.tui.widgets.menu import MenuEntry

_EXAMPLES = {
    "from": ("Compose or .env", "docker-compose.yml"),
    "n8n": ("n8n", "http://localhost:5678"),
    "postgres": ("Postgres", "postgres://n8n@localhost/n8n"),
    "sqlite": ("or SQLite", "~/.n8n/database.sqlite"),
    "redis": ("Redis", "redis://localhost:6379"),
}


class SourcesScreen(ReportScreen):
    HEADING = "Sources"
    HELP = """
        Any one source is useful, and none is needed. The database gives history and workflows,
        Redis the queue and its workers, n8n its health, and the deployment's files the settings
        that no probe can see. A Compose or .env file usually names all the others.

        Everything is read and nothing is written: Postgres in read-only transactions on one
        connection, Redis with bounded reads.

        Passwords come from n8n's own variables (DB_POSTGRESDB_PASSWORD,
        QUEUE_BULL_REDIS_PASSWORD), from PGPASSWORD or ~/.pgpass, or from the deployment's files.
        To keep a connection, name it as a stack in advisor.toml.
    """
    BINDINGS: ClassVar = [
        Binding("c", "connect", "connect"),
        Binding("d", "use_docker", "find in Docker"),
        Binding("s", "choose_stack", "named stack"),
    ]

    @override
    def build_report(self, context: Context) -> Report:
        staging = self.session.get_staging_context() if self.session.staging_poller else None
        return build_sources_report(context, staging)

    def action_connect(self) -> None:
        args = self.session.options.target.to_args()
        current = dict(zip(args[::2], args[1::2], strict=False))
        fields = [
            TextField(label, current.get(f"--{name}", ""), id=name, placeholder=example)
            for name, (label, example) in _EXAMPLES.items()
        ]
        text = "Fill in what you have. Leave passwords to n8n's variables or to the files."
        FormDialog("Connect", fields, partial(self._apply_values, current), text).show()

    def action_use_docker(self) -> None:
        self._switch_target(TargetOptions(docker=True))

    def action_choose_stack(self) -> None:
        job = partial(read_staging_flags, self.session.options.target)
        self.submit_job(job, self._show_stacks, blocks_input=True)

    def _show_stacks(self, stacks: Mapping[str, bool]) -> None:
        def select_stack(name: str) -> None:
            self._switch_target(TargetOptions(stack=name))

        entries = [MenuEntry(name, name, "staging" * flag) for name, flag in stacks.items()]
        if entries:
            ChoiceDialog("Which stack?", entries, select_stack).show()
        else:
            self.notify("There is no advisor.toml here that names a stack")

    def _switch_target(self, target: TargetOptions) -> None:
        profile = self.session.options.target.profile
        job = partial(self.session.connect, replace(target, profile=profile))
        self.submit_job(job, lambda _: self.refresh_screen(), status="connecting")

    def _apply_values(self, current: Mapping[str, str], values: Mapping[str, str]) -> None:
        """An unchanged field keeps its value, including the password that is not displayed."""
        target = replace(self.session.options.target, replay=None, at=None)
        for name, text in values.items():
            if text == current.get(f"--{name}", ""):
                continue
            path = parse_path(text) if text and name in ("from", "sqlite") else None
            if name == "from":
                target = replace(target, from_paths=(path,) if path else ())
            else:
                target = replace(target, **{name: path if name == "sqlite" else text or None})  # type: ignore[arg-type]
        self.session.connect(target)
