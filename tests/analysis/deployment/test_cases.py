"""Small deployments modelled on public bug reports. Their expectations are model-labelled."""

import tomllib

import pytest

from tests.deployments.build import CASES, check_paths

RULE_BY_CASE = {
    "pgbouncer-statement-timeout": "pgbouncer-startup-parameter",
    "pool-exceeds-max-connections": "pools-exceed-connections",
    "runner-points-at-main": "runner-wrong-broker",
    "two-stacks-one-queue": "two-installs-one-queue",
    "webhook-url-only-on-main": "webhook-url-differs",
    "wrong-worker-command": "wrong-command",
}


@pytest.mark.parametrize("case", sorted(CASES.iterdir()), ids=lambda case: case.name)
def test_case(case):
    expected = tomllib.loads((case / "expected.toml").read_text())
    result = check_paths(case)
    findings = [finding for finding in result.findings if finding.severity != "note"]
    if expected["fault"] == "none":
        assert (findings, result.status) == ([], "pass")
        return
    first = findings[0]
    assert first.rule == RULE_BY_CASE.get(case.name, expected["fault"])
    assert first.subject == expected["subject"]
    assert any(term in first.message + first.fix for term in expected["mentions_any"])
    assert first.file.startswith(str(case))
    assert first.line


def test_cases_do_not_disturb_each_other():
    separate = {finding for case in CASES.iterdir() for finding in check_paths(case).findings}
    combined = set(check_paths(CASES).findings)
    # Two Kubernetes cases share a Redis, but also a database, so they do not conflict.
    assert combined == separate
