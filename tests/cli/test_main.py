import subprocess
import sys

import pytest

from advisor.cli.main import COMMANDS
from tests.cli.run import run_cli


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    result = run_cli(command, "--help")
    assert (result.returncode, result.stderr) == (0, "")
    assert f"n8n-advisor {command}" in result.stdout


def list_imports(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    return set(result.stdout.decode().split())


def test_help_and_the_first_frame_import_nothing_heavy():
    heavy = {"psycopg", "redis", "httpx", "pydantic", "numpy", "yaml"}
    assert not list_imports("import advisor.tui.app") & heavy
    parser = "from advisor.cli.main import build_parser; build_parser([])"
    assert not list_imports(parser) & {*heavy, "textual", "rich"}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["diagnos"], "maybe you meant 'diagnose'"),
        (["--docker", "diagnose"], "put the command first"),
        (["--redis", "redis://localhost"], "the TUI needs a terminal"),
        (["diagnose", "redis://:hunter2@localhost"], "arguments: redis://localhost"),
    ],
)
def test_a_usage_error_gets_one_line(args, message):
    result = run_cli(*args)
    assert result.returncode == 2
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("dia", "diagnose"),
        ("size --target-w", "--target-wait"),
        ("checklist verify rec", "record.toml"),
    ],
)
def test_bash_completes_commands_options_and_files(tmp_path, args, expected):
    (tmp_path / "record.toml").touch()
    script = f"""{run_cli("completion", "bash").stdout}
        COMP_WORDS=(n8n-advisor {args}); COMP_CWORD={len(args.split())}
        $(complete -p n8n-advisor | grep -o '_shtab[a-z0-9_]*'); echo "${{COMPREPLY[@]}}"
    """
    result = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert result.stdout.split() == [expected]


def test_a_terminal_without_utf_8_still_gets_the_answer():
    result = run_cli("size", env={"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, result.stderr) == (0, "")
    assert "2 workers" in result.stdout
