import json
import tomllib
from pathlib import Path

import pytest

from tests.analysis.workflows.builders import (
    INSERT,
    SCHEDULE,
    SET,
    SLACK,
    make_charge,
    make_hook,
    make_workflow,
)
from tests.cli.run import run_cli, run_cli_json


@pytest.fixture(autouse=True)
def exported_workflows():
    workflows = [
        make_workflow(make_hook(), make_charge(), INSERT, SLACK, id="orders"),
        make_workflow(SCHEDULE, SET, SLACK, id="digest"),
    ]
    Path("all.json").write_text(json.dumps(workflows))


def test_answers_are_kept_in_a_record_that_can_be_signed():
    args = ("place", ".", "--workflow", "DIG", "--record", "r.toml")
    code, report = run_cli_json(*args, "--no", "customers")
    assert (code, report["verdict"]) == (3, "undecided")
    code, report = run_cli_json(*args, "--no", "budget", "--no", "reviewed")
    assert (code, report["verdict"]) == (0, "keep")
    assert (
        tomllib.loads(Path("r.toml").read_text())["sheets"]["placement-digest"]["verdict"] == "keep"
    )
    assert run_cli("checklist", "sign", "r.toml", "--name", "lab").returncode == 0
    assert run_cli(*args).returncode == 0
    assert "signed off" in run_cli(*args, "--yes", "money").stderr
    assert run_cli("checklist", "verify", "r.toml").returncode == 0


def test_the_verdict_names_the_nodes_that_move():
    result = run_cli("place", "all.json", "--workflow", "orders")
    assert "Split it" in result.stdout and "Charge · Insert" in result.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["all.json"], "2 workflows fit"),
        (["all.json", "--workflow", "other"], "no workflow has the id or name 'other'"),
        (["gone.json"], "gone.json: no such file"),
        (["all.json", "--yes", "money", "--no", "money"], "both"),
    ],
)
def test_bad_input(args, message):
    result = run_cli("place", *args)
    assert result.returncode == 2 and message in result.stderr


@pytest.mark.parametrize("command", ["place", "workflows"])
def test_with_no_source_it_is_inconclusive(command):
    result = run_cli(command)
    assert result.returncode == 3 and "--postgres" in result.stdout
