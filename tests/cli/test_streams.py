"""A failed write to stdout gives an error exit code, never a result's."""

import json
import os
import resource
import subprocess
from pathlib import Path

import pytest

from advisor.actions.demo import get_recording_path
from advisor.cli import size
from advisor.cli.main import COMMANDS, main
from tests.cli.run import COMMAND, run_cli
from tests.lab.tables import create_tables
from tests.procedures.samples import make_clean_record, seal_record, write_record

REPLAY = ("--replay", str(get_recording_path("switch")))
VERIFY = ("checklist", "verify", "record.toml")
COMMAND_LINES = [
    ("--help",),
    ("--version",),
    ("advise",),
    ("check", *REPLAY, "--format", "sarif"),
    ("checklist", "show", "record.toml", "--format", "markdown"),
    ("completion", "bash"),
    ("demo", "--path"),
    ("diagnose", *REPLAY, "--format", "json"),
    ("drill", "workflows"),
    ("history", *REPLAY),
    ("place", "--help"),
    ("retention", *REPLAY),
    ("size",),
    ("watch", *REPLAY),
    ("workflows", *REPLAY),
    ("write", "--workers", "2", "--concurrency", "5", "--n8n-version", "2.41.1"),
    VERIFY,
]
MESSAGE = "n8n-advisor: cannot write to standard output: {}\n"


@pytest.fixture(autouse=True)
def _write_record():
    write_record(seal_record(make_clean_record()))


def run_redirected(args, redirection="", unbuffered="", **options):
    result = subprocess.run(
        ["sh", "-c", f'exec "$@" {redirection}', "sh", COMMAND, *args],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        **options,
    )
    return result.returncode, result.stderr


def test_every_command_is_covered():
    assert {args[0] for args in COMMAND_LINES} >= set(COMMANDS)


@pytest.mark.parametrize("args", COMMAND_LINES, ids=lambda args: args[0])
def test_a_full_disk_exits_2(args):
    assert run_redirected(args, ">/dev/full") == (2, MESSAGE.format("No space left on device"))


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("args", [("--help",), ("drill", "workflows")], ids=" ".join)
def test_a_disk_that_fills_during_the_write_exits_2(args, unbuffered):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    result = run_redirected(args, ">output", unbuffered, preexec_fn=limit_file_size)
    assert result == (2, MESSAGE.format("File too large"))


def test_a_closed_stdout_exits_2():
    assert run_redirected(VERIFY, ">&-") == (2, MESSAGE.format("Bad file descriptor"))


def test_a_closed_stdin_reads_as_empty():
    assert run_redirected(["check"], "<&-") == run_redirected(["check"], "</dev/null")


@pytest.mark.parametrize("args", [("--help",), VERIFY], ids=" ".join)
def test_a_broken_pipe_exits_141(args):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        assert run_redirected(args, stdout=pipe) == (141, MESSAGE.format("Broken pipe"))


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-", ">/dev/full 2>&1"])
def test_bad_input_exits_2_without_a_stderr(redirection):
    assert run_redirected(["checklist", "verify", "missing.toml"], redirection) == (2, "")


def test_watch_saves_and_prints_its_summary_without_a_stderr():
    target = map(str, create_tables(Path("n8n.sqlite")).target)
    args = ["watch", *target, "--for", "1s", "--record", "watch.toml", "--format", "json"]
    code, _ = run_redirected(args, ">summary.json 2>/dev/full")
    assert code not in (0, 1)
    assert json.loads(Path("summary.json").read_text())["measures"]
    assert "watch-after-cutover" in Path("watch.toml").read_text()


@pytest.mark.parametrize("output_format", ["json", "markdown"])
def test_json_and_markdown_are_utf_8_in_any_locale(output_format):
    record = make_clean_record()
    record.procedures["cutover"].steps["backup"].note = "订单"
    args = ("checklist", "show", write_record(record), "--format", output_format)
    assert "订单" in run_cli(*args, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_an_unexpected_exception_exits_3_and_is_redacted(monkeypatch, capsys):
    def raise_error(args):
        raise RuntimeError("lost redis://:" + "hunter2@cache")

    monkeypatch.setattr(size, "run", raise_error)
    assert main(["size"]) == 3
    stderr = capsys.readouterr().err
    assert "in raise_error" in stderr
    assert "hunter2" not in stderr
    assert stderr.endswith("(RuntimeError); --log-file FILE saves its traceback\n")
