"""`--log-file`, with secrets planted in URLs, env files and exception messages."""

import logging
import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import advisor as package
from advisor.actions.demo import get_recording_path
from advisor.cli import size
from advisor.cli.main import COMMANDS, build_parser, main
from advisor.common.errors import format_safe_error
from advisor.common.log import open_log
from tests.cli.run import run_cli
from tests.pty_process import PtyProcess

SECRET = "hunter2-planted"
LOG = Path("advisor.log")


def raise_chain(*args):
    try:
        try:
            int(SECRET)
        except ValueError as error:
            raise ExceptionGroup(SECRET, [OSError(2, SECRET, SECRET)]) from error
    except ExceptionGroup:
        error = KeyError(SECRET)
        error.add_note(SECRET)
        raise error from None


@pytest.mark.parametrize(
    ("args", "command"),
    [
        ("--log-file advisor.log size", "size"),
        ("--log-file=advisor.log size", "size"),
        ("size --log-file advisor.log", "size"),
        ("--log-file advisor.log drill workflows", "drill workflows"),
        ("drill --log-file advisor.log workflows", "drill workflows"),
        ("drill workflows --log-file advisor.log", "drill workflows"),
    ],
)
def test_the_flag_works_before_and_after_the_command(args, command):
    assert main(args.split()) == 0
    first, last = LOG.read_text().splitlines()
    assert f"n8n-advisor {package.__version__}" in first
    assert f"command: {command};" in first
    assert last.endswith("exit code 0")


@pytest.mark.parametrize("args", ["", *COMMANDS, "checklist sign", "drill load"])
def test_the_flag_is_in_every_help(args, capsys):
    with pytest.raises(SystemExit):
        build_parser(list(COMMANDS)).parse_args([*args.split(), "--help"])
    assert "--log-file FILE" in capsys.readouterr().out


def test_the_file_is_private_and_appended_to():
    main(["size", "--log-file", str(LOG)])
    main(["size", "--log-file", str(LOG), "--replay", "missing"])
    assert stat.S_IMODE(LOG.stat().st_mode) == 0o600
    assert re.findall(r"exit code (\d)", LOG.read_text()) == ["0", "2"]


@pytest.mark.parametrize("path", ["missing/advisor.log", ".", "pipe"])
def test_a_path_that_cannot_be_opened_exits_2(path, capsys):
    os.mkfifo("pipe")
    assert main(["size", "--log-file", path]) == 2
    output = capsys.readouterr()
    assert output.err.startswith(f"n8n-advisor: --log-file: cannot open {path}: ")
    assert output.out == ""


def test_a_failed_write_does_not_change_the_result():
    result = run_cli("size", "--log-file", "/dev/full")
    assert (result.returncode, result.stdout) == (0, run_cli("size").stdout)
    assert result.stderr.count("\n") == 1
    assert "/dev/full is incomplete" in result.stderr


def test_a_crash_logs_frames_and_types_and_no_secret(monkeypatch, capsys):
    monkeypatch.setattr(size, "run", raise_chain)
    args = ["--redis", f"redis://:{SECRET}@cache", "--postgres", f"host=db password {SECRET}"]
    args += ["--sqlite", f"postgres://n8n:{SECRET}@db", "--log-file", str(LOG)]
    assert main(["size", *args]) == 3
    log, stderr = LOG.read_text(), capsys.readouterr().err
    assert SECRET not in log + stderr
    for expected in ("KeyError", "ExceptionGroup", "ValueError", "ENOENT", "in raise_chain"):
        assert expected in log
    assert "--redis redis://cache" in log
    assert stderr.endswith("its traceback is in the log file\n")


def test_an_env_file_leaves_no_secret():
    Path("main.env").write_text(f"DB_POSTGRESDB_PASSWORD={SECRET}\nN8N_PORT={SECRET}\n")
    run_cli("check", "--from", "main.env", "--log-file", LOG)
    assert "--from main.env" in LOG.read_text()
    assert SECRET not in LOG.read_text()


def test_a_message_is_redacted_and_stays_on_one_line():
    with open_log(LOG, pytest.fail):
        logger = logging.getLogger("advisor.example")
        logger.info("%s %s", f"redis://:{SECRET}@cache \nERROR\x1b[2J\u2028", ValueError(SECRET))
        logging.getLogger("psycopg").info("a library's message")
    [line] = LOG.read_text().splitlines()
    assert line.endswith(r"redis://:***@cache \nERROR\x1b[2J\u2028 ValueError")


def test_a_repeated_crash_logs_its_frames_once():
    with open_log(LOG, pytest.fail):
        for _ in range(3):
            with pytest.raises(KeyError) as caught:
                raise_chain()
            assert format_safe_error(caught.value).endswith("its traceback is in the log file")
    log = LOG.read_text()
    assert (log.count("unexpected KeyError"), log.count("Caused by ValueError")) == (3, 1)


def run_script(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_without_the_flag_a_logged_crash_prints_nothing():
    script = "from advisor.common import errors; print(errors.format_safe_error(KeyError()))"
    result = run_script(script)
    assert "--log-file FILE" in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize("module", ["advisor.actions.poller", "advisor.sources.probe_task"])
def test_without_the_flag_a_logged_error_prints_nothing(module):
    result = run_script(f"import logging, {module}; logging.getLogger('{module}').error('crash')")
    assert (result.returncode, result.stderr) == (0, "")


def test_a_module_that_logs_imports_the_log_module():
    """A warning or an error that is logged before that import would go to stderr."""
    root = Path(package.__file__).parent
    sources = {str(path.relative_to(root)): path.read_text() for path in root.rglob("*.py")}
    unguarded = [
        name
        for name, text in sources.items()
        if re.search(r"(?i)logger.*\.(warning|error|exception|critical)\(", text)
        and "advisor.common.log" not in text
    ]
    assert unguarded == ["common/errors.py"]  # It logs only while the file is open.


@pytest.mark.parametrize("args", [["--help"], ["check", "compose.yaml"]])
def test_help_and_check_do_not_import_logging(args):
    Path("compose.yaml").write_text("services:\n  n8n:\n    image: n8nio/n8n:2.41.1\n")
    script = f"import sys; from advisor.cli.main import main; main({args}); print(*sys.modules)"
    modules = run_script(script).stdout.splitlines()[-1].split()
    assert "advisor.cli.main" in modules
    assert "logging" not in modules


def test_a_crash_of_a_screen_job_is_logged_without_its_message(start):
    script = f"""
import os, sys
from advisor.cli.main import main
from advisor.tui.screens.home import HomeScreen
HomeScreen.refresh_data = lambda self: self.submit_job(lambda: int(os.environ["PLANTED"]), print)
sys.exit(main(["--log-file", "{LOG}"]))
"""
    terminal = start(PtyProcess(sys.executable, "-c", script, env={"PLANTED": SECRET}))
    assert terminal.wait_for_exit() == 3
    log = LOG.read_text()
    assert "command: tui;" in log
    assert re.search(r"ValueError\n.*in <lambda>\n.*exit code 3", log, re.DOTALL)
    assert b"its traceback is in the log file" in terminal.output
    assert SECRET not in log + terminal.output.decode()


def test_a_failed_write_does_not_disturb_the_screen(start):
    args = ["--replay", get_recording_path("healthy"), "--log-file", "/dev/full"]
    terminal = start(PtyProcess(sys.executable, "-m", "advisor", *args))
    terminal.wait_for_text("RECORDING")
    assert b"/dev/full" not in terminal.output
    terminal.write("q")
    assert terminal.wait_for_exit() == 0
    terminal.assert_restored()
