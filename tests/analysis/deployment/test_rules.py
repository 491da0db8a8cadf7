from pathlib import Path

import pytest

from advisor.analysis.deployment.runner import get_deployment_rules
from tests.analysis.deployment.examples import FAULTY, KEY, VALID, make_host_redis
from tests.deployments.build import (
    check_paths,
    get_findings,
    get_problems,
    write_compose,
    write_file,
)


@pytest.mark.parametrize(
    ("expected", "changes"),
    [
        pytest.param(tuple(key.split()), changes, id=f"{key} {index}")
        for key, examples in FAULTY.items()
        for index, changes in enumerate(examples)
    ],
)
def test_fault_is_found(expected, changes):
    assert expected in get_findings(write_compose(**changes))


@pytest.mark.parametrize("changes", VALID)
def test_valid_variation_has_no_findings(changes):
    assert get_problems(write_compose(**changes)) == set()


def test_every_rule_has_an_example_at_its_stated_severity():
    covered = {(key.split()[0], key.split()[2]) for key in FAULTY} | {("bad-waiver", "note")}
    assert {(rule.id, rule.severity) for rule in get_deployment_rules().values()} <= covered


def test_typo_finding_has_suggestion_and_line():
    file = write_compose(worker={"QUEUE_BULL_REDIS_PORTT": "6379"})
    (finding,) = check_paths(file).findings
    assert "Did you mean QUEUE_BULL_REDIS_PORT?" in finding.message
    assert "PORTT" in Path(file).read_text().splitlines()[finding.line - 1]


@pytest.mark.parametrize(
    "changes",
    [
        {"shared": {KEY: "${KEY}"}},
        {"worker": {KEY: "${OTHER_KEY}"}},
        {"main": None},
        {"redis": {"ports": ["${ADDRESS}:6379:6379"]}},
        make_host_redis("redis-server /etc/redis/outside.conf"),
        {"shared": {"DB_TYPE": "${TYPE}", "EXECUTIONS_MODE": "${MODE:-}"}},
        {"worker": {"environment": None, "env_file": "absent.env"}},
        {"worker": {KEY: None, f"{KEY}_FILE": "/run/secrets/outside", "secrets": ["outside"]}},
    ],
)
def test_unresolved_value_is_inconclusive(changes):
    result = check_paths(write_compose(**changes))
    assert (get_problems(), result.status) == (set(), "unknown")


REMOTE_SERVERS = {
    "QUEUE_BULL_REDIS_HOST": "cache.example.com",
    "QUEUE_BULL_REDIS_TLS": "true",
    "DB_POSTGRESDB_HOST": "db.example.com",
}


def test_workers_in_files_of_their_own_are_compared_with_main():
    write_compose(REMOTE_SERVERS, "front/compose.yaml", worker=None)
    assert get_problems() == {("no-worker", "main", "warning")}
    write_compose(REMOTE_SERVERS, "back/compose.yaml", main=None)
    assert get_problems() == set()
    write_compose(REMOTE_SERVERS | {KEY: "other"}, "back/compose.yaml", main=None)
    assert get_problems() == {("key-differs", "worker", "error")}


def test_two_projects_on_one_external_queue():
    write_compose(REMOTE_SERVERS, "live/compose.yaml")
    write_compose(REMOTE_SERVERS | {"DB_POSTGRESDB_DATABASE": "test"}, "test/compose.yaml")
    assert get_problems() == {("two-installs-one-queue", "main", "warning")}


def lint_with_waivers(above_worker="", header=""):
    path = Path(
        write_compose(shared={"stop_grace_period": "5s", "N8N_GRACEFUL_SHUTDOWN_TIMEOUT": "60"})
    )
    write_file(path, header + path.read_text().replace("  worker:\n", f"{above_worker}  worker:\n"))
    return get_findings()


def test_waivers():
    both = {("short-stop-grace", name, "warning") for name in ("main", "worker")}
    comment = "# n8n-advisor: ignore short-stop-grace jobs take a second\n"
    assert lint_with_waivers() == both
    assert lint_with_waivers(above_worker=comment) == {("short-stop-grace", "main", "warning")}
    assert lint_with_waivers(header=comment) == set()
    assert {finding.waived for finding in check_paths().findings} == {"jobs take a second"}
    for faulty in ("short-stop-grace", "short-grace a reason"):
        findings = lint_with_waivers(header=f"# n8n-advisor: ignore {faulty}\n")
        assert findings == both | {("bad-waiver", "", "note")}
