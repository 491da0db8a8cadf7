import sys
from dataclasses import replace

import pytest

from advisor.analysis.deployment.rule_context import DEPLOYMENT_RULES
from advisor.analysis.diagnosis.causes import CAUSES
from advisor.analysis.engine.checks import CHECKS
from advisor.analysis.engine.inconclusive import require_value
from advisor.analysis.workflows.rule_context import WORKFLOW_RULES
from advisor.common.log import open_log
from advisor.procedures.schema import ProcedureStep
from advisor.procedures.step_evaluation import evaluate_step
from tests.analysis.workflows.builders import SET, make_hook, make_workflow, read_workflows
from tests.deployments.build import read_deployment, write_compose
from tests.snapshots import REFUSED, make_context

pytestmark = pytest.mark.parametrize(
    ("family", "rule_id", "check_id"),
    [
        (CHECKS, "queue-empty", "queue-empty"),
        (CAUSES, "queue-paused", "queue-paused"),
        (DEPLOYMENT_RULES, "key-missing", "same-key"),
        (WORKFLOW_RULES, "no-error-workflow", "error-workflow-set"),
    ],
)


def evaluate_with_function(monkeypatch, family, rule_id, check_id, function):
    facts = make_context(
        deployment=read_deployment(write_compose()),
        workflows=read_workflows(make_workflow(make_hook(), SET)),
    )
    monkeypatch.setitem(family.rules, rule_id, replace(family.rules[rule_id], function=function))
    step = ProcedureStep(id="step", title="Step", rationale="A test", checks=(check_id,))
    return evaluate_step(step, facts, {}).results[check_id]


def raise_key_error(*_):
    raise KeyError("hunter" + str(2))


def test_a_crash_is_unknown_and_is_logged_with_the_rule_id(
    monkeypatch, tmp_path, family, rule_id, check_id
):
    with open_log(tmp_path / "log", sys.exit):
        result = evaluate_with_function(monkeypatch, family, rule_id, check_id, raise_key_error)
    assert result.status == "unknown"
    log = (tmp_path / "log").read_text()
    assert f"rule {rule_id} ({family.name}) crashed" in log
    assert "in raise_key_error" in log
    assert "hunter2" not in log + result.summary


def test_an_unavailable_fact_is_unknown_and_is_not_logged(
    monkeypatch, tmp_path, family, rule_id, check_id
):
    with open_log(tmp_path / "log", sys.exit):
        result = evaluate_with_function(
            monkeypatch, family, rule_id, check_id, lambda *_: require_value(REFUSED)
        )
    assert result.status == "unknown"
    assert REFUSED.detail in result.summary
    assert (tmp_path / "log").read_text() == ""
