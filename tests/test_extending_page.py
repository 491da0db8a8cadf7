"""The modules that docs/extending.md shows work when they are added to a copy of the package."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from advisor.actions.demo import get_recording_path

ROOT = Path(__file__).parents[1]
RUN_CHECK = """
import sys
from pathlib import Path
from advisor.actions.context import build_context
from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.engine.checks import CHECKS, run_check

stack = open_stack(TargetOptions(replay=Path(sys.argv[1])))
context = build_context(stack, CHECKS.list_required_facts(["history-unpruned"]))
print(run_check("history-unpruned", context).summary)
"""


@pytest.fixture(autouse=True)
def _extended_package():
    shutil.copytree(ROOT / "advisor", "advisor")
    page = (ROOT / "docs/extending.md").read_text()
    for path, code in re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL):
        Path(path).write_text(code)


def run_python(*args):
    environment = os.environ | {"PYTHONPATH": str(Path.cwd())}
    command = [sys.executable, *map(str, args)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.stdout, result.stderr
    return result.stdout


def test_the_deployment_rule_is_reported():
    deployment = ROOT / "tests/deployments/cases/key-missing"
    report = json.loads(run_python("-m", "advisor", "check", deployment, "--format", "json"))
    assert "metrics-off" in {finding["rule"] for finding in report["findings"]}


def test_the_named_check_gets_the_fact_that_it_requires():
    assert run_python("-c", RUN_CHECK, get_recording_path("switch")) == "no execution was pruned\n"


def test_the_cause_is_evaluated():
    args = ("diagnose", "--replay", get_recording_path("healthy"), "--format", "json")
    assert "redis-save-failed" in json.loads(run_python("-m", "advisor", *args))["ruled_out"]
