"""Every path argument of every command."""

import argparse
import os
import subprocess
from pathlib import Path

import pytest

from advisor.actions.demo import get_recording_path
from advisor.cli.main import COMMANDS, build_parser
from advisor.common.paths import parse_path
from tests.bad_paths import INVALID_PATHS, UNEXPECTED_PATHS, create_bad_paths
from tests.cli.run import COMMAND
from tests.lab.tables import create_tables
from tests.procedures.samples import CommandLine, make_clean_record, use_git_settings, write_record

REPLAY = ("--replay", get_recording_path("healthy"))
# Commands that take the path as their last argument and then use it. None names a server.
COMMAND_LINES = [
    *(("diagnose", flag) for flag in ("--sqlite", "--from", "--replay")),
    ("diagnose", "--stack", "production", "--profile"),
    ("check", "--from", "compose.yaml", "--env-file"),
    ("check",),
    ("place",),
    ("advise", "--record"),
    ("watch", "--sqlite", "n8n.sqlite", "--for", "1s", "--every", "0.1s", "--save"),
    ("watch", *REPLAY, "--baseline"),
    ("watch", *REPLAY, "--record"),
    ("write", "--workers", "2", "--concurrency", "5", "--n8n-version", "2.41.1", "--to"),
    ("drill", "restore", "--into", "scratch"),
    ("checklist", "show"),
    ("checklist", "export"),
    ("checklist", "verify"),
    ("checklist", "verify", "record.toml", "--allowed-signers"),
    ("checklist", "sign", "--name", "lab", "--no-key"),
    ("checklist", "sign", "record.toml", "--name", "lab", "--key"),
    ("checklist", "diff", "record.toml"),
]


def list_path_arguments(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from list_path_arguments(command)
        elif action.type is Path:
            yield [*parser.prog.split()[1:], *action.option_strings[:1]], action.nargs


@pytest.fixture
def run(capsys, monkeypatch):
    create_bad_paths()
    create_tables(Path("n8n.sqlite"))
    Path("compose.yaml").write_text("services:\n  n8n:\n    image: n8nio/n8n:2.41.1\n")
    write_record(make_clean_record())
    use_git_settings(monkeypatch)
    return CommandLine(capsys)


@pytest.mark.parametrize(("path", "cause"), INVALID_PATHS.items(), ids=INVALID_PATHS.values())
def test_every_path_argument_names_the_cause(run, path, cause):
    arguments = list(list_path_arguments(build_parser(list(COMMANDS))))
    assert len(arguments) > 50
    for args, nargs in arguments:
        code, output = run(*args, *[path] * (nargs if isinstance(nargs, int) else 1))
        assert (code, output.count("\n")) == (2, 1), args
        assert cause in output, args


@pytest.mark.parametrize("args", COMMAND_LINES, ids=lambda args: f"{args[0]} {args[-1]}")
def test_no_path_crashes_a_command(run, args):
    for path in [*INVALID_PATHS, *UNEXPECTED_PATHS]:
        code, output = run(*args, path)
        assert "Traceback" not in output
        assert "unrecognized arguments" not in output
        assert code == 2 or path not in INVALID_PATHS, output


@pytest.mark.parametrize(
    "args",
    [
        ("checklist", "show", "private/record.toml"),
        ("checklist", "show", "unreadable"),
        ("check", "private"),
        ("check", "unreadable"),
        ("place", "unreadable"),
        ("diagnose", "--from", "private"),
        ("diagnose", "--replay", "unreadable"),
        ("diagnose", "--sqlite", "private/n8n.sqlite"),
    ],
    ids=" ".join,
)
def test_a_path_without_permission_is_refused(args):
    Path("private").mkdir(0o000)
    Path("unreadable").touch(0o000)
    # Root ignores permissions unless it drops these capabilities.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    result = subprocess.run([*prefix, COMMAND, *args], capture_output=True, text=True)
    Path("private").chmod(0o700)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert "Permission denied" in result.stderr


def test_a_tilde_is_expanded_unless_it_starts_an_existing_name(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("~draft.toml").touch()
    assert build_parser([]).parse_args(["--record=~/cut.toml"]).record == tmp_path / "cut.toml"
    assert parse_path("~draft.toml") == Path("~draft.toml")
