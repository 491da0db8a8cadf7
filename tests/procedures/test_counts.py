"""`counts-match` compares the counts that `sqlite-counted` has stored."""

import tomllib
from pathlib import Path

import pytest

from advisor.analysis.engine.checks import run_check
from advisor.models.database import Inventory
from advisor.procedures.document import TomlWriter, to_document
from advisor.procedures.record import Record
from advisor.procedures.record_context import apply_record
from advisor.procedures.schema import ProcedureStep
from advisor.procedures.signing import compute_digest, is_intact
from advisor.procedures.step_evaluation import evaluate_step
from tests.snapshots import START, make_context, make_database, make_executions, make_snapshot

SIGNED_RECORD = Path(__file__).parents[1] / "compatibility/0.2.0/signed-cutover.toml"
LEGACY_EVIDENCE = {
    "title": "What SQLite holds is counted",
    "status": "pass",
    "summary": "database.sqlite",
    "details": ["1,200 workflows", "1 published workflow", "0 credentials", "last execution: 4321"],
    "stack": "production",
    "at": START,
}


def build_stack_context(workflow_count=1200, sqlite=False):
    inventory = Inventory(workflows=workflow_count, active_workflows=1, credentials=0)
    facts = make_database(make_executions(last_id=4321), sqlite=sqlite, inventory=inventory)
    return make_context(make_snapshot(database=facts))


def build_sealed_document(evidence):
    document = tomllib.loads(SIGNED_RECORD.read_text())
    step = {"number": 1, "title": "Stop", "why": "To count", "required": True, "state": "done"}
    steps = {"stop": step | {"evidence": {"sqlite-counted": evidence}}}
    run = {"title": "Move", "kind": "checklist", "current": "stop", "steps": steps}
    document["procedures"]["sqlite-to-postgres"] = run
    document["seal"]["digest"] = compute_digest(document)
    return document


def compare_counts(evidence, workflow_count):
    record = Record.model_validate(build_sealed_document(evidence)).model_copy(deep=True)
    return run_check("counts-match", apply_record(build_stack_context(workflow_count), record))


@pytest.fixture(params=["legacy", "reworded"])
def evidence(request):
    if request.param == "legacy":
        return LEGACY_EVIDENCE
    step = ProcedureStep(id="stop", title="Stop", rationale="To count", checks=("sqlite-counted",))
    current = evaluate_step(step, build_stack_context(sqlite=True), {}).evidence["sqlite-counted"]
    assert current.details == LEGACY_EVIDENCE["details"]
    return current.model_dump() | {"details": ["Any other text"]}


def test_equal_counts_pass(evidence):
    assert compare_counts(evidence, 1200).status == "pass"


def test_a_different_count_fails(evidence):
    result = compare_counts(evidence, 7)
    assert result.status == "fail"
    assert result.evidence == ("SQLite: 1,200 workflows. Postgres: 7 workflows.",)


def test_a_record_is_written_back_as_it_was_sealed(evidence):
    document = build_sealed_document(evidence)
    record = Record.model_validate(document)
    assert to_document(record) == document
    assert is_intact(tomllib.loads(TomlWriter().dump_record(record.model_copy(deep=True))))


@pytest.mark.parametrize("details", [[], LEGACY_EVIDENCE["details"][1:]])
def test_legacy_details_that_lack_a_count_are_unknown(details):
    assert compare_counts(LEGACY_EVIDENCE | {"details": details}, 1200).status == "unknown"
