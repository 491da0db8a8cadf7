"""Gets commands as the product prints them, executes them, and records that in the ledger."""

import contextlib
import io
import json
import os
import re
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.engine.context import Context
from advisor.cli.main import main
from advisor.cli.output import emit_report
from advisor.reports.diagnosis import build_diagnosis_report
from tests.docker import ledger
from tests.docker.fix_tracer import trace_fix_sites
from tests.docker.settings_text import is_settings, parse_settings
from tests.lab.process import wait_until


@dataclass(frozen=True)
class Offer:
    text: str | None
    missing: str | None = None
    step_key: tuple[str, str, str] | None = None
    fix_sites: frozenset = frozenset()

    def record_execution(self):
        if self.step_key:
            ledger.record_step_command(*self.step_key)
        ledger.executed_fix_sites.update(self.fix_sites)


def export_offers(procedure_id, *arguments):
    """The procedure's commands, by (step id, label)."""
    args = ["checklist", "export", procedure_id, *map(str, arguments or ["--docker"])]
    export = _capture_json(lambda: main([*args, "--format", "json"]))
    return {
        (step["id"], command["label"]): Offer(
            command["command"],
            command.get("missing"),
            (step["procedure"], step["id"], command["label"]),
        )
        for step in export["steps"]
        if step["procedure"] == procedure_id
        for command in step["commands"]
    }


def diagnose_stack(cause_id):
    """The fixes of one cause by label, from `diagnose --docker`."""
    return _trace_cause(cause_id, lambda: main(["diagnose", "--docker", "--format", "json"]))


def trace_diagnosis(cause_id, build_diagnosis):
    """Like `diagnose_stack`, for the diagnosis that `build_diagnosis()` returns."""
    return _trace_cause(
        cause_id, lambda: emit_report(build_diagnosis_report(build_diagnosis()), "json")
    )


def trace_check_result(build_result):
    """The fixes of the `CheckResult` that `build_result()` returns."""
    with trace_fix_sites() as sites:
        result = build_result()
    assert result.commands, result
    return [Offer(command, fix_sites=frozenset(sites["", command])) for command in result.commands]


def probe_context(seconds=0):
    """The context of a check with `--docker`, sampled for `seconds`."""
    with contextlib.closing(open_stack(TargetOptions(docker=True))) as stack:
        samples = stack.take_samples(seconds) if seconds else (stack.take_snapshot(),)
        return Context(samples, deployment=stack.deployment)


def run_offers(project, *offers, stdin=None):
    """Offers with the same text are executed once. Returns stdout."""
    text = _get_common_text(offers)
    assert not is_settings(text), f"settings are not a shell command: {text}"
    result = project.run_shell(text, stdin=stdin)
    for offer in offers:
        offer.record_execution()
    return result.stdout


def list_log_sources(log):
    """The container names that prefix the lines of `docker compose logs`."""
    return sorted(set(re.findall(r"^(?:\x1b\[2K)?([\w-]+) +\|", log, re.MULTILINE)))


def verify_settings(offer):
    settings = parse_settings(_get_common_text([offer]))
    offer.record_execution()
    return settings


def interrupt_offer(project, offer, expected_message):
    """Sends SIGINT, as Ctrl-C does, once stderr has `expected_message`. Returns stdout."""
    with (
        tempfile.NamedTemporaryFile() as stderr,
        subprocess.Popen(
            ["bash", "-c", _get_common_text([offer])],
            cwd=project.directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            start_new_session=True,
        ) as process,
    ):

        def has_message():
            messages = Path(stderr.name).read_text()
            assert process.poll() is None, f"exit status {process.returncode}: {messages}"
            return expected_message in messages

        try:
            wait_until(has_message, f"{expected_message!r} from {offer.text}")
            os.killpg(process.pid, signal.SIGINT)
            stdout, _ = process.communicate(timeout=60)
        finally:
            process.kill()
        assert process.returncode == 0, stdout + Path(stderr.name).read_text()
    offer.record_execution()
    return stdout


def _get_common_text(offers):
    assert all(isinstance(offer.text, str) for offer in offers), offers
    texts = {offer.text for offer in offers}
    assert len(texts) == 1, texts
    return texts.pop()


def _trace_cause(cause_id, print_diagnosis):
    with trace_fix_sites() as sites:
        diagnosis = _capture_json(print_diagnosis)
    causes = {cause["id"]: cause for cause in diagnosis["causes"]}
    assert cause_id in causes, json.dumps(diagnosis, indent=1)
    return {
        step["label"]: Offer(
            step["command"],
            step.get("missing"),
            fix_sites=frozenset(sites[step["label"], step["command"]]),
        )
        for step in causes[cause_id]["steps"]
    }


def _capture_json(print_json):
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        print_json()
    return json.loads(stdout.getvalue())
