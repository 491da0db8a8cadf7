from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.analysis.engine.checks import run_check
from advisor.analysis.engine.context import Context
from advisor.analysis.workflows import traversal
from advisor.analysis.workflows.runner import run_workflow_rules
from advisor.models.snapshot import Snapshot
from advisor.models.workflow import Activity, ExecutionStats, WorkflowSet
from advisor.procedures.library import find_unknown_names, load_procedures
from tests.analysis.workflows.builders import (
    CALLED,
    RETRY,
    SCHEDULE,
    SET,
    SLACK,
    TABLE,
    make_ai,
    make_call,
    make_charge,
    make_hook,
    make_http,
    make_workflow,
    read_workflows,
)
from tests.lab.faulty_workflows import build_two_branches, make_merge
from tests.lab.workflows import make_code_node, make_node

WITH_HANDLER = {"errorWorkflow": "elsewhere"}


def add_runs(workflows, **runs):
    activity = {name: Activity(total, failed) for name, (total, failed) in runs.items()}
    return msgspec.structs.replace(workflows, executions=ExecutionStats(0, 0, 0, {}, activity))


def test_worst_first_then_the_busiest():
    workflows = read_workflows(
        make_workflow(SCHEDULE, SLACK | RETRY, id="seldom", **WITH_HANDLER),
        make_workflow(SCHEDULE, SLACK | RETRY, id="often", **WITH_HANDLER),
        make_workflow(SCHEDULE, make_charge() | RETRY, id="money", **WITH_HANDLER),
        make_workflow(SCHEDULE, SET, id="failing"),
    )
    findings = run_workflow_rules(
        add_runs(workflows, seldom=(2, 0), often=(900, 0), failing=(50, 3))
    )
    assert [workflows.workflows[finding.workflow_index].id for finding in findings] == [
        "money",
        "often",
        "failing",
        "seldom",
    ]
    assert findings[2].message.startswith("3 of its last 50 runs failed")


@pytest.mark.parametrize(
    ("notes", "reason"),
    [
        (
            "Ask ops.\nn8n-advisor: ignore retry-repeats-write the bank deduplicates",
            "the bank deduplicates",
        ),
        ("N8N-Advisor: Ignore Retry-Repeats-Write: agreed\r\n", "agreed"),
        ("N8N-ADVISOR: IGNORE RETRY-REPEATS-WRITE - agreed", "agreed"),
        ("n8n-advisor: ignore retry-repeats-write", None),
        ("n8n-advisor: ignore local-file another rule", None),
    ],
)
def test_a_waiver_names_its_rule_and_a_reason(notes, reason):
    [finding] = run_workflow_rules(
        read_workflows(
            make_workflow(SCHEDULE, make_charge() | RETRY | {"notes": notes}, **WITH_HANDLER)
        )
    )
    assert finding.waived == reason


def test_a_redelivery_can_be_waived_at_the_write():
    write = make_charge() | {"notes": "n8n-advisor: ignore redelivery-repeats-write sent once"}
    assert [
        finding.waived
        for finding in run_workflow_rules(
            read_workflows(make_workflow(make_hook(), write, **WITH_HANDLER))
        )
    ] == ["sent once"]


def check_workflows(name, workflows=None):
    samples = (Snapshot(taken_at=datetime.now(UTC)),)
    return run_check(name, Context(samples, **({"workflows": workflows} if workflows else {})))


FAULTY_WORKFLOWS = {
    "sub-workflows-shallow": make_workflow(CALLED, make_call("main")),
    "writes-idempotent": make_workflow(SCHEDULE, make_charge() | RETRY),
    "retries-bounded": make_workflow(SCHEDULE, make_ai("Agent", "agent") | RETRY),
    "error-workflow-set": make_workflow(SCHEDULE, SET, errorWorkflow="main"),
    "fan-out-bounded": make_workflow(SCHEDULE, TABLE, make_http("https://api.example/x")),
    "workflows-worker-safe": make_workflow(SCHEDULE, make_node("Read", "readWriteFile", 1)),
    "merges-keep-items": build_two_branches("w", "W", "p", [make_merge("Merge", 3)], 5, 3),
    "responses-small": make_workflow(make_hook(responseData="allEntries"), TABLE),
}
FAULTY_WORKFLOWS["merges-keep-items"]["nodes"][1] = make_code_node(
    "Load products", "return fetchAll();"
)


@pytest.mark.parametrize("name", FAULTY_WORKFLOWS)
def test_named_checks(name):
    failing = check_workflows(name, read_workflows(FAULTY_WORKFLOWS[name]))
    assert failing.status == "fail" and failing.evidence and failing.fix
    valid = read_workflows(make_workflow(SCHEDULE, SET, **WITH_HANDLER))
    assert check_workflows(name, valid).status == "pass"
    partly_read = msgspec.structs.replace(valid, unreadable={"x": "damaged"})
    for incomplete in (None, WorkflowSet(()), partly_read):
        assert check_workflows(name, incomplete).status == "unknown"


def test_a_missing_error_workflow_does_not_pass():
    assert (
        check_workflows("error-workflow-set", read_workflows(make_workflow(SCHEDULE, SET))).status
        == "warn"
    )


def test_the_checklists_name_only_what_exists():
    library = load_procedures()
    for name in ("ready-for-volume", "application-job"):
        assert find_unknown_names(library[name], library) == []


@given(st.dictionaries(st.integers(0, 7), st.lists(st.integers(0, 7), max_size=3)))
def test_loops_are_exactly_what_reaches_itself(edges):
    reachable = {vertex: traversal.find_reachable([vertex], edges) for vertex in range(8)}
    loops = traversal.find_loops(
        traversal.sort_vertices(range(8), edges), traversal.reverse_edges(edges)
    )
    for first in range(8):
        for second in range(8):
            same_loop = first in loops and loops[first] == loops.get(second)
            assert same_loop == (second in reachable[first] and first in reachable[second])
