from pathlib import Path

import pytest

from tests.cli.run import run_cli, run_cli_json
from tests.lab.process import find_free_port

HINT = "to read a stack in advisor.toml, give --stack production or --stack 'eu $(west)'\n"


@pytest.fixture(autouse=True)
def _profile(_isolate_environment):
    url = f"redis://127.0.0.1:{find_free_port()}"
    Path("advisor.toml").write_text(
        f'[stacks.production]\nredis = "{url}"\n[stacks."eu $(west)"]\nredis = "{url}"\n'
    )


@pytest.mark.parametrize(
    ("command", "code"), [("diagnose", 3), ("retention", 3), ("history", 2), ("watch", 2)]
)
def test_a_command_with_nothing_to_read_lists_the_stacks(command, code):
    result = run_cli(command)
    assert (result.returncode, result.stderr.count("\n")) == (code, 1)
    assert result.stderr.endswith(HINT)


def test_json_stays_json():
    code, result = run_cli_json("diagnose")
    assert (code, result["verdict"]) == (3, "unknown")


@pytest.mark.parametrize(
    ("args", "code"), [(["diagnose", "--stack", "production"], 3), (["size"], 0)]
)
def test_none_is_listed_once_one_is_chosen_or_none_is_needed(args, code):
    result = run_cli(*args)
    assert (result.returncode, result.stderr) == (code, "")


def test_a_profile_that_cannot_be_read_is_named_and_leaves_the_exit_code():
    Path("advisor.toml").write_text("[stacks.production]\nredis =\n")
    result = run_cli("diagnose")
    assert (result.returncode, result.stderr.count("\n")) == (3, 1)
    assert "advisor.toml:2: not valid TOML" in result.stderr
