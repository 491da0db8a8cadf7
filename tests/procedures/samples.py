"""Records and SSH keys for the tests of review and sign-off."""

import json
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import tomli_w

from advisor.analysis.isolation.plan import IsolationPlan, Resource
from advisor.cli.main import main
from advisor.models.plan import Plan
from advisor.procedures.document import to_document
from advisor.procedures.record import (
    Decision,
    Evidence,
    MaintenanceWindow,
    ProcedureRun,
    Record,
    RecordAnswer,
    StepRecord,
    TimelineEvent,
    Waiver,
)
from advisor.procedures.signing import sign_record

START_TIME = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)


def make_evidence(
    title, status="pass", summary="as it should be", at=START_TIME, stack="production"
):
    return Evidence(title=title, status=status, summary=summary, stack=stack, at=at)


def make_step(number, title, state="done", **fields):
    closed = {} if state == "open" else {"by": "lab", "at": START_TIME + timedelta(minutes=number)}
    return StepRecord(
        number=number,
        title=title,
        rationale="It matters.",
        state=state,
        began_at=START_TIME,
        **closed,
        **fields,
    )


def make_record(name="cutover", kind="checklist", **steps):
    run = ProcedureRun(title=name.capitalize(), kind=kind, current="end", steps=steps)
    return Record(
        title="Queue mode", created_at=START_TIME, created_by="lab", procedures={name: run}
    )


def make_clean_record():
    record = make_record(
        backup=make_step(
            1, "Back up", evidence={"restore-drill": make_evidence("A backup restores")}
        ),
        redis=make_step(
            2, "Set up Redis", evidence={"redis-password": make_evidence("Redis has a password")}
        ),
    )
    record.verdict = Decision(
        id="queue-mode", text="Switch to queue mode", reasons=["Runs wait"], requires=["cutover"]
    )
    record.plan = Plan(workers=2, concurrency=4)
    record.measurements["restore-drill"] = make_evidence("A backup restores")
    record.answers["peak"] = RecordAnswer(
        question="Peak?", measured=40, source="history", measured_at=START_TIME
    )
    record.timeline.append(TimelineEvent(at=START_TIME, by="lab", description="Backed up"))
    return record


def make_record_with_warnings():
    """Ready to sign, with one warning of each kind and a value of each type."""
    record = make_clean_record()
    record.window = MaintenanceWindow(ends_at=START_TIME + timedelta(hours=2), rollback_minutes=15)
    record.answers["peak"].user_value, record.answers["peak"].by = 12, "lab"
    record.procedures["cutover"].steps |= {
        "key": make_step(
            3,
            "Share the key",
            evidence={"same-key": make_evidence("One key", "fail", "two keys")},
            waivers={"same-key": Waiver(by="operator", at=START_TIME, reason="being rotated")},
            note="Café, line one\r\nline two",
            commands=["echo done"],
            confirmed={"The key is in the vault": True},
        ),
        "load": make_step(4, "Load staging", "skipped", reason="no staging"),
        "health": make_step(
            5, "Health", evidence={"main-ready": make_evidence("Ready", "unknown", "no URL")}
        ),
        "disk": make_step(
            6, "Disk", evidence={"disk": make_evidence("Room", at=START_TIME - timedelta(days=9))}
        ),
    }
    record.sections["sizing"] = {"growth": 1.5, "workload": "io"}
    record.sections["isolation"] = IsolationPlan(
        slots={"interactive": 2, "recovery": 1, "bulk": 5},
        workflows={"bulk": {"wf1": "Nightly import"}},
        resources={"tokens": Resource(limit="90,000 a minute", owner="platform")},
    ).to_section()
    return record


def seal_record(record, name="lab"):
    return sign_record(record, name, "", START_TIME + timedelta(minutes=30))


def write_record(record, name="record.toml"):
    """Writes a record, or a document that may be invalid."""
    document = to_document(record) if isinstance(record, Record) else record
    Path(name).write_text(tomli_w.dumps(document))
    return Path(name)


def generate_key(name, passphrase=""):
    subprocess.run(
        ["ssh-keygen", "-qt", "ed25519", "-a1", "-N", passphrase, "-f", name], check=True
    )
    return Path(name).resolve()


def allow_signers(*names, options=""):
    lines = (f"{name} {options} {Path(f'{name}.pub').read_text()}" for name in names)
    Path("allowed_signers").write_text("".join(lines))
    return "--allowed-signers", "allowed_signers"


def use_git_settings(monkeypatch, text=""):
    """Replaces the developer's git settings, whose signing key no test may use."""
    Path("gitconfig").write_text(text)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(Path("gitconfig").resolve()))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


class CommandLine:
    """Runs the command line in this process, which is much faster than a subprocess."""

    def __init__(self, capsys, *prefix):
        self._capsys, self._prefix = capsys, prefix

    def __call__(self, *args):
        code, captured = self._run(*args)
        return code, captured.out + captured.err

    def run_json(self, *args):
        code, captured = self._run(*args, "--format", "json")
        return code, json.loads(captured.out)

    def _run(self, *args):
        return main([*self._prefix, *map(str, args)]), self._capsys.readouterr()
