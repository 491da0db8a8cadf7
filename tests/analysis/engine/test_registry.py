import subprocess
import sys

import pytest

from advisor.actions.check import get_lint_rules
from advisor.analysis.deployment.rule_context import DEPLOYMENT_RULES
from advisor.analysis.diagnosis.causes import CAUSES
from advisor.analysis.engine.checks import CHECKS
from advisor.analysis.workflows.rule_context import WORKFLOW_RULES

FAMILIES = [DEPLOYMENT_RULES, WORKFLOW_RULES, CAUSES, CHECKS]


def run_python(source):
    result = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_duplicate_id_is_refused(family):
    rule_id = next(iter(family.rules))
    with pytest.raises(ValueError, match=f"two rules have the id '{rule_id}'"):
        family.register(rule_id, "Again")(print)


def test_a_workflow_rule_cannot_take_the_id_of_a_deployment_rule():
    with pytest.raises(ValueError, match="two rules have the id"):
        WORKFLOW_RULES.register(next(iter(DEPLOYMENT_RULES.rules)), "Again")(print)


def test_a_new_module_needs_no_registry_line(tmp_path):
    (tmp_path / "added.py").write_text(
        "from advisor.analysis.deployment.rule_context import rule\n"
        "rule('added-rule', 'note', 'Added.')(lambda context: None)\n"
    )
    source = f"""
import advisor.analysis.rules.deployment as package
from advisor.analysis.deployment.rule_context import DEPLOYMENT_RULES
package.__path__.append({str(tmp_path)!r})
print(*DEPLOYMENT_RULES.rules)
"""
    assert run_python(source) == [*DEPLOYMENT_RULES.rules, "added-rule"]


def test_a_family_imports_its_modules_on_request_and_no_others():
    source = """
import sys
from advisor.analysis.deployment.rule_context import DEPLOYMENT_RULES
def print_families():
    print({name.split(".")[3] for name in sys.modules if "analysis.rules." in name} or None)
print_families()
DEPLOYMENT_RULES.rules
print_families()
"""
    assert run_python(source) == ["None", "{'deployment'}"]


def test_the_order_does_not_depend_on_which_module_is_imported_first():
    source = """
import advisor.analysis.rules.deployment.health, advisor.analysis.rules.workflows.memory
from advisor.actions.check import get_lint_rules
print(*get_lint_rules())
"""
    assert run_python(source) == list(get_lint_rules())


def test_a_cause_is_masked_only_by_those_that_precede_it():
    cause_ids = list(CAUSES.rules)
    assert len({rule.rank for rule in CAUSES.rules.values()}) == len(cause_ids)
    for index, rule in enumerate(CAUSES.rules.values()):
        assert set(rule.masked_by) <= set(cause_ids[:index]), rule.id
