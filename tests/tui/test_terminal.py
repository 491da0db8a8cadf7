"""The program on a real pseudo-terminal: signals, a hangup, and bytes that arrive together."""

import os
import signal
import socket
import sys
from pathlib import Path

import pytest

from advisor.actions.demo import get_recording_path
from advisor.procedures.store import read_record
from advisor.sources.recording import Recording
from tests.cli.run import COMMAND
from tests.execution.source import fill_source
from tests.lab.tables import create_tables
from tests.procedures.samples import (
    generate_key,
    make_clean_record,
    seal_record,
    use_git_settings,
    write_record,
)
from tests.pty_process import PtyProcess, is_process_running

RECORD = Path("record.toml")
SIGNALS = [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM]
ESCAPE = "\x1b"


@pytest.fixture
def start_app(start, tmp_path):
    (tmp_path / "tmp").mkdir()

    def start_process(*args, prefix=(COMMAND,), env=None):
        return start(
            PtyProcess(*prefix, *args, env={"TMPDIR": str(tmp_path / "tmp"), **(env or {})})
        )

    yield start_process
    assert list((tmp_path / "tmp").iterdir()) == []


@pytest.fixture
def cutover(start_app):
    record = make_clean_record()
    record.procedures, record.screen_id = {}, "procedure:cutover"
    terminal = start_app(
        "--record", write_record(record), "--replay", get_recording_path("healthy")
    )
    # The heading is drawn before the step is evaluated. Keys sent in between are discarded if
    # that wait crosses `BLOCK_TIMEOUT_S` after the start. This text needs the evaluation.
    terminal.wait_for_text("(production)")
    return terminal


def get_note():
    return read_record(RECORD)[0].procedures["cutover"].steps["postgres"].note


def assert_signal_ends(terminal, number=signal.SIGTERM):
    terminal.process.send_signal(number)
    assert terminal.wait_for_exit() == 128 + number
    terminal.assert_restored()


def install_hanging_program(name, monkeypatch):
    """Returns a function that returns the program's pid once it runs."""
    program = Path("bin", name).resolve()
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho $$ > pid.tmp; mv pid.tmp pid; exec tail -f /dev/null\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    return lambda: Path("pid").exists() and int(Path("pid").read_text())


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_a_signal_in_a_dialog_restores_the_terminal_and_keeps_the_record(cutover, number):
    cutover.write("nchecked\rs")
    cutover.wait_for_text("Skip:")
    assert_signal_ends(cutover, number)
    assert get_note() == "checked"


def test_a_signal_during_startup_restores_the_terminal(start_app):
    terminal = start_app("demo")
    terminal.wait_for_text(f"{ESCAPE}[?1049h")
    assert_signal_ends(terminal)


def test_a_hangup_ends_the_app_and_keeps_the_recording(start_app):
    target = create_tables(Path("n8n.sqlite")).target
    terminal = start_app("watch", *target, "--save", "watch.n8nrec")
    terminal.wait_for_text("Queue depth")
    terminal.hang_up()
    assert terminal.wait_for_exit() == 128 + signal.SIGHUP
    assert len(Recording(Path("watch.n8nrec"))) >= 1


def test_a_signal_at_a_printed_command_restores_the_terminal(start_app):
    terminal = start_app("demo", "no-worker")
    terminal.wait_for_text("copy")
    terminal.write("y\rp")
    terminal.wait_for_text("Press Enter to go back")
    assert_signal_ends(terminal)


def test_a_signal_at_a_passphrase_prompt_restores_the_echo(start_app, monkeypatch):
    use_git_settings(monkeypatch)
    key = generate_key("key", "a passphrase")
    terminal = start_app(
        "checklist", "sign", write_record(make_clean_record()), "--name", "lab", "--key", key
    )
    terminal.wait_for_text("Enter passphrase")
    assert_signal_ends(terminal)


def test_a_signal_stops_the_child_of_a_background_job(start_app, monkeypatch):
    record = seal_record(make_clean_record())
    get_pid = install_hanging_program("git", monkeypatch)
    terminal = start_app("--record", write_record(record))
    terminal.wait_for_text("unchanged since")  # The key bar is drawn before the record is loaded.
    terminal.write("w")
    pid = terminal.wait_until(get_pid, "git")
    assert_signal_ends(terminal)
    assert not is_process_running(pid)


def test_a_signal_stops_the_child_of_a_restore_drill(start_app, new_database, monkeypatch):
    source = fill_source(new_database())
    source.location.run_tool("pg_dump", "--file", "backup.sql")
    get_pid = install_hanging_program("psql", monkeypatch)
    args = ("drill", "restore", "backup.sql", "--into", new_database().name, *source.target)
    terminal = start_app(*args)
    pid = terminal.wait_until(get_pid, "psql")
    assert_signal_ends(terminal)
    assert not is_process_running(pid)


def test_a_signal_removes_the_key_file_of_a_pending_connection(start_app):
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        env = {
            "DB_TYPE": "postgresdb",
            "DB_POSTGRESDB_HOST": "127.0.0.1",
            "DB_POSTGRESDB_PORT": str(silent_server.getsockname()[1]),
            "DB_POSTGRESDB_SSL_KEY": "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----",
        }
        terminal = start_app(env=env)
        terminal.wait_until(lambda: list(Path("tmp").rglob("sslkey")), "the key file")
        assert_signal_ends(terminal)
    assert list(Path("tmp").iterdir()) == []


def test_a_crash_restores_the_terminal_and_exits_3(start_app):
    script = """
import sys
from advisor.cli.main import main
from advisor.tui.screens.home import HomeScreen
HomeScreen.refresh_data = lambda screen: 1 / 0
sys.exit(main([]))
"""
    terminal = start_app(prefix=(sys.executable, "-c", script))
    assert terminal.wait_for_exit() == 3
    assert b"ZeroDivisionError" in terminal.output.rpartition(b"[?1049l")[2]


def test_the_app_draws_on_stdout_when_stderr_is_redirected(start_app):
    terminal = start_app(prefix=("sh", "-c", 'exec "$0" 2>/dev/full', COMMAND))
    terminal.wait_for_text("Plan and cut over")
    terminal.write("q")
    assert terminal.wait_for_exit() == 0
    terminal.assert_restored()


def test_escape_is_not_lost_in_a_burst(cutover):
    cutover.write(f"?{ESCAPE}ndraft{ESCAPE}nfinal\r\x10{ESCAPE}q")
    assert cutover.wait_for_exit() == 0
    assert get_note() == "final"


def test_alt_b_moves_by_a_word_in_a_field(cutover):
    cutover.write("n")
    cutover.wait_for_text("Note")
    cutover.write(f"one three{ESCAPE}btwo \rq")
    assert cutover.wait_for_exit() == 0
    assert get_note() == "one two three"
