"""The deployment's findings, and the files generated from the accepted plan."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, override

from textual.binding import Binding

from advisor.analysis.engine.context import Context
from advisor.analysis.lint_result import LintResult
from advisor.common.errors import FloatingVersionError, InputError
from advisor.common.paths import parse_path
from advisor.models.deployment import Deployment
from advisor.models.history import History
from advisor.models.unavailable import Unavailable, get_or_none, is_pending
from advisor.reports.document import Item, Report, Text
from advisor.reports.findings import build_check_report
from advisor.tui.report_screen import ReportScreen
from advisor.tui.widgets.dialogs import InputDialog


class DeploymentScreen(ReportScreen):
    HEADING = "Check the deployment"
    HELP = """
        Probes cannot see a key or a flag; the files can. They are read as Compose or Kubernetes
        reads them, and each setting as that version of n8n parses it. They are read again every
        few seconds, so a fix shows here once it is saved. Secrets are compared, never shown.

        An error breaks the stack, a warning will hurt one day, and a note is worth knowing. A
        value that the files do not hold, as with a missing .env, leaves its rules open.

        To live with a finding, put a comment in that service:
        # n8n-advisor: ignore RULE REASON
    """
    BINDINGS: ClassVar = [
        Binding("w", "write_plan", "write the plan", tooltip="The files for the accepted plan"),
        Binding("o", "open_files", "open files"),
    ]

    _cached: tuple[Deployment, Report] | None = None

    @override
    def build_report(self, context: Context) -> Report:
        deployment = context.deployment
        if isinstance(deployment, Unavailable):
            item = Item(f"No deployment to check ({deployment.detail}).", "unknown", strong=True)
            hint = Text("Press o to open a Compose, Kubernetes or .env file, or its folder.")
            return Report(self.HEADING, [item, hint])
        if not self._cached or self._cached[0] != deployment:
            result = LintResult()
            result.add_deployments([deployment])
            self._cached = deployment, build_check_report(result)
        return self._cached[1]

    def action_open_files(self) -> None:
        target = replace(self.session.options.target, docker=False, replay=None, at=None)
        default = next(iter(target.from_paths), ".")

        def open_path(text: str) -> None:
            self.session.connect(replace(target, from_paths=(parse_path(text or "."),)))

        InputDialog("Open a deployment", "File or folder", default, open_path).show()

    def action_write_plan(self) -> None:
        if self.file.record.plan:
            self.app.push_screen(GeneratedFilesScreen())
        else:
            self.notify("There is no plan yet. Accept one here with enter, then come back.")
            self.open_screen("sizing")


class GeneratedFilesScreen(ReportScreen):
    HEADING = "Write the plan out"
    HELP = """
        These files are an addition to your own: none of yours is changed. A file from an earlier
        write is updated, and kept as a backup if it was edited. Workers extend main's service, so
        they get its image, settings and key without a copy of any secret. To undo the switch,
        start Compose without compose.queue.yaml.
    """
    REQUIRED_FACTS = ("history",)
    BINDINGS: ClassVar = [
        Binding("w", "write_files", "write the files"),
        Binding("p", "cycle_proxy", "proxy", tooltip="Routes for nginx, Caddy or Traefik"),
        Binding("v", "pin_image", "version", tooltip="The version to pin, where main's tag floats"),
    ]

    _proxy: str | None = None
    _version: str | None = None
    _report: Report | None = None
    _history: History | None = None

    @override
    def build_report(self, context: Context) -> Report:
        if is_pending(context.history):
            notice = Text("Reading the run times; ctrl+x goes on without them")
            return Report(self.HEADING, [notice])
        if self._report is None or get_or_none(context.history) is not self._history:
            self._history = get_or_none(context.history)
            try:
                self._report = self._generate_files(context)
            except InputError as error:
                if isinstance(error, FloatingVersionError):
                    error = FloatingVersionError("press v to give it")
                return Report(self.HEADING, [Item(str(error), "fail", strong=True)])
        return self._report

    @override
    def is_loading(self) -> bool:
        is_busy = self.job_runner.is_busy or bool(self.session.poller.progress)
        return self._report is None and is_busy

    def _generate_files(self, context: Context, directory: Path | None = None) -> Report:
        from advisor.actions.write import generate_files
        from advisor.actions.write_files import save_files
        from advisor.actions.write_history import find_longest_run, get_recorded_longest_run
        from advisor.reports.generated_files import build_write_report

        assert context.plan is not None
        options = self.session.options.target, context.plan, self._version, self._proxy, directory
        recorded = get_recorded_longest_run(self.file.record.sections)
        files = generate_files(
            *options, recorded_run=recorded, measure=lambda _: find_longest_run(context.history)
        )
        files = save_files(files, directory) if directory else files
        return build_write_report(files, "Press w to write them.")

    def _set_report(self, report: Report | None) -> None:
        self._report = report
        self.refresh_data()

    def action_write_files(self) -> None:
        if self._report is None:
            self.notify("There is nothing to write yet")
            return
        context = self.session.get_context()
        deployment = get_or_none(context.deployment)
        default = Path(deployment.files[0]).parent if deployment and deployment.files else Path()

        def write_files(text: str) -> None:
            job = partial(self._generate_files, context, parse_path(text or "."))
            self.submit_job(job, self._set_report, "write", "writing")

        text = "None of your own files is overwritten, and nothing is started."
        InputDialog("Write the files", "Folder", default, write_files, text).show()

    def action_cycle_proxy(self) -> None:
        from advisor.generators.routes import PROXIES

        names = [None, *PROXIES]
        self._proxy = names[(names.index(self._proxy) + 1) % len(names)]
        self.notify(f"Routes for {self._proxy}" if self._proxy else "Routes only where needed")
        self._set_report(None)

    def action_pin_image(self) -> None:
        from advisor.actions.write import parse_exact_version

        def set_version(version: str) -> None:
            self._version = parse_exact_version(version) if version else None
            self._set_report(None)

        title = "Pin the version"
        InputDialog(title, "n8n version", self._version, set_version, placeholder="2.41.1").show()
