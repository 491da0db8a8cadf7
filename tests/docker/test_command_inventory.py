"""The coverage test can fail, and runs when it should. None of this needs Docker."""

import subprocess
import sys

import pytest

from tests.docker import ledger
from tests.docker import test_command_coverage as coverage
from tests.docker.command_inventory import list_fix_sites, list_step_commands
from tests.docker.settings_text import is_settings, parse_settings

SOURCE = """\
from advisor.analysis.engine.finding import RemediationCommand
def build_fixes(builder) -> tuple[RemediationCommand, ...]:
    return (RemediationCommand("Ping", builder.run_redis("PING")),)
def check(builder, platform, other):
    if isinstance(platform, KubernetesPlatform) and other:
        RemediationCommand("Only kubectl", "kubectl")
    else:
        build_fixes(builder)
    CheckResult("fail", "keyword", commands=("true",))
    CheckResult("fail", "positional", (), "", ("true",))
    replace(other, commands=("true",))
    CheckResult("fail", "forwarded", (), "", other.commands)
    CheckResult("pass", "no command")
"""


@pytest.fixture
def full_ledger(monkeypatch):
    monkeypatch.setattr(ledger, "executed_step_commands", set(list_step_commands()))
    monkeypatch.setattr(ledger, "executed_fix_sites", set(list_fix_sites()))


def test_coverage_fails_for_one_unexecuted_procedure_command(full_ledger):
    coverage.test_every_compose_command_was_executed()
    ledger.executed_step_commands.remove(("upgrade-fleet", "backup", "Back up"))
    with pytest.raises(pytest.fail.Exception, match="these 1:\nupgrade-fleet / backup / Back up"):
        coverage.test_every_compose_command_was_executed()


def test_coverage_fails_for_one_unexecuted_fix(full_ledger):
    (site,) = [site for site, source in list_fix_sites().items() if "BGSAVE" in source]
    ledger.executed_fix_sites.remove(site)
    with pytest.raises(pytest.fail.Exception, match=r"these 1:\n.*causes/redis\.py.*BGSAVE"):
        coverage.test_every_compose_command_was_executed()


def test_no_two_commands_share_a_ledger_key():
    keys = list_step_commands()
    assert len(keys) == len(set(keys))


def test_a_new_call_site_is_listed(tmp_path):
    (tmp_path / "new.py").write_text(SOURCE)
    assert sorted(site.line for site in list_fix_sites(tmp_path)) == [3, 8, 9, 10, 11]


@pytest.mark.parametrize("text", ["", "A=1 docker ps", "A=$(id)", "A=1\nls", "A=1;ls"])
def test_a_shell_command_is_not_classified_as_settings(text):
    assert not is_settings(text)


@pytest.mark.parametrize("text", ["EXECUTION_MODE=queue", "EXECUTIONS_MODE=q", "N8N_METRICS=yes"])
def test_invalid_settings_are_rejected(text):
    with pytest.raises(AssertionError, match=r"n8n (does not read|ignores)"):
        parse_settings(text)


@pytest.mark.parametrize(
    ("arguments", "is_selected"),
    [
        (["tests/docker"], True),
        (["tests/docker", "-k", "compose"], False),
        (["tests/docker/test_command_coverage.py", "tests/docker/test_lab.py"], False),
    ],
)
def test_coverage_runs_last_and_only_in_a_full_run(pytestconfig, arguments, is_selected):
    # In parentheses, the expression does not make pytest enter a network namespace.
    command = [sys.executable, "-m", "pytest", "--collect-only", "-qm", "(docker)", *arguments]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    node_ids = [line for line in result.stdout.splitlines() if "::" in line]
    assert result.returncode == 0, result.stdout
    expected = node_ids[-1:] if is_selected else []
    assert [node_id for node_id in node_ids if "test_command_coverage" in node_id] == expected
