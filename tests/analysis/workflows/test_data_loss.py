from itertools import pairwise

import pytest

from advisor.analysis.workflows.runner import run_workflow_rules
from tests.analysis.workflows.builders import (
    CALLED,
    IF,
    LOOP,
    MANUAL,
    SCHEDULE,
    SET,
    SLACK,
    SPLIT,
    TABLE,
    make_http,
    make_workflow,
    read_workflows,
    run_rule,
)
from tests.lab.faulty_workflows import build_graph, build_two_branches, make_merge
from tests.lab.workflows import make_code_node, make_node

WARNING, NOTE = [("warning", "Merge")], [("note", "Merge")]
CONTINUE = {"onError": "continueRegularOutput"}
ERROR_OUTPUT = {"onError": "continueErrorOutput"}
ERROR_HANDLER = make_workflow(make_node("On error", "errorTrigger", 1), SLACK, id="alarm")


def lint_merge(left, right, shared=(), version=3.2, **parameters):
    """The findings for the chains `left` and `right`, which lead from `shared` into a Merge."""
    head = [MANUAL, *shared]
    links = [(a["name"], b["name"]) for a, b in pairwise(head)]
    for index, branch in enumerate((left, right)):
        names = [head[-1]["name"], *(item["name"] for item in branch)]
        links += [*pairwise(names), (names[-1], "Merge", 0, index)]
    nodes = [*head, *left, *right, make_merge("Merge", version, **parameters)]
    return run_rule("merge-drops-items", build_graph("w", "W", nodes, *links))


FIVE = [make_code_node("Five", "return [1, 2, 3, 4, 5].map(n => ({json: {n}}));")]
THREE = [make_code_node("Three", "return [{json: {a: 1}}, {json: {a: 2}}, {json: {a: 3}}];")]


@pytest.mark.parametrize("version", [1, 2, 2.1, 3, 3.1, 3.2])
def test_two_lists_merged_by_position(version):
    assert lint_merge(FIVE, THREE, version=version) == WARNING
    keep = {"join": "outer"} if version == 1 else {"options": {"includeUnpaired": True}}
    assert lint_merge(FIVE, THREE, version=version, **keep) == []
    assert lint_merge(FIVE, THREE, version=version, mode="append") == []


def test_another_versions_parameters_do_not_make_it_by_position():
    assert lint_merge(FIVE, THREE, combineBy=None, combinationMode="mergeByPosition") == []


def test_list_merged_with_its_filtered_copy():
    assert lint_merge([SET], [IF], shared=[TABLE]) == WARNING


def test_branches_that_keep_the_count_are_safe():
    assert lint_merge([SET], [SET | {"name": "Other"}], shared=[TABLE]) == []
    assert lint_merge([SET], [make_code_node("One", "return [{json: {a: {b: 1}}}];")]) == []


def test_what_may_or_may_not_differ_is_a_note():
    assert (
        lint_merge([make_http("https://a.example/x")], [make_http("https://b.example/y", name="B")])
        == NOTE
    )
    assert (
        lint_merge([SPLIT], [SPLIT | {"name": "Titles"}], shared=[make_http("https://a.example")])
        == NOTE
    )
    by_key = make_node(
        "Find", "postgres", 2.6, operation="executeQuery", query="SELECT a FROM t WHERE b = $1"
    )
    assert lint_merge([SET], [by_key], shared=[TABLE]) == NOTE


def test_a_disabled_filter_passes_everything():
    assert lint_merge([SET], [IF | {"disabled": True}], shared=[TABLE]) == []


def test_disabled_or_unconnected_merges_do_not_count():
    disabled = build_two_branches(
        "w", "W", "p", [make_merge("Merge", 3) | {"disabled": True}], 5, 3
    )
    unconnected = make_workflow(SCHEDULE, SET)
    unconnected["nodes"].append(make_merge("Merge", 3))
    assert run_rule("merge-drops-items", disabled, unconnected) == []


def test_dangling_connections_do_not_stop_the_check():
    workflow = build_two_branches("w", "W", "p", [make_merge("Merge", 3)], 5, 3)
    workflow["connections"] |= {"Gone": {"main": [[{"node": "Merge"}]]}, "Merge": {"main": [None]}}
    workflow["connections"]["Webhook"]["main"][0].append({"node": "Also gone", "index": 0})
    workflow["nodes"][3]["type"] = "n8n-nodes-base.httpRequest"
    assert run_rule("merge-drops-items", workflow) == WARNING


@pytest.mark.parametrize(
    ("nodes", "is_reported"),
    [
        ([SCHEDULE, SLACK | CONTINUE], True),
        ([SCHEDULE, SLACK | {"continueOnFail": True}, make_node("End", "noOp", 1)], True),
        ([SCHEDULE, SLACK | ERROR_OUTPUT, SET], True),
        ([SCHEDULE, SLACK | CONTINUE, IF], False),
        ([SCHEDULE, SLACK], False),
        ([CALLED, SLACK | CONTINUE], False),
    ],
)
def test_swallowed_errors(nodes, is_reported):
    assert (
        run_rule("error-swallowed", make_workflow(*nodes)) == [("warning", "Slack")] * is_reported
    )


def test_connected_error_output_handles_the_error():
    nodes = [SCHEDULE, SLACK | ERROR_OUTPUT, SET]
    workflow = build_graph("w", "W", nodes, ("Schedule", "Slack"), ("Slack", "Set", 1))
    assert run_rule("error-swallowed", workflow) == []


def test_error_in_loop_is_handled_only_by_done_output():
    nodes = [SCHEDULE, LOOP, SLACK | CONTINUE, IF]
    loop = [("Schedule", "Loop"), ("Loop", "Slack", 1), ("Slack", "Loop")]
    assert run_rule("error-swallowed", build_graph("w", "W", nodes, *loop)) == [
        ("warning", "Slack")
    ]
    assert run_rule("error-swallowed", build_graph("w", "W", nodes, *loop, ("Loop", "If"))) == []


def test_no_error_workflow():
    assert run_rule("no-error-workflow", make_workflow(SCHEDULE, SET)) == [("note", "Schedule")]
    covered = make_workflow(SCHEDULE, SET, errorWorkflow="alarm")
    assert (
        run_rule(
            "no-error-workflow",
            covered,
            ERROR_HANDLER,
            make_workflow(MANUAL, SET),
            make_workflow(CALLED, SET),
        )
        == []
    )


@pytest.mark.parametrize(
    ("handler", "severity", "cause"),
    [
        (make_workflow(MANUAL, SLACK, id="alarm"), "error", "no enabled Error Trigger"),
        (ERROR_HANDLER | {"isArchived": True}, "error", "archived"),
        (ERROR_HANDLER | {"settings": {"callerPolicy": "none"}}, "error", "may not be called"),
        (ERROR_HANDLER | {"nodeGroups": []}, "warning", "not published"),
        (ERROR_HANDLER | {"activeVersionId": None}, "note", "which n8n 2 requires"),
    ],
)
def test_an_error_workflow_that_cannot_run(handler, severity, cause):
    workflow = make_workflow(SCHEDULE, SET, errorWorkflow="alarm") | {"active": True}
    [finding] = run_workflow_rules(read_workflows(workflow, handler))
    assert (finding.rule, finding.severity) == ("error-workflow-broken", severity)
    assert cause in finding.message


def test_an_error_workflow_that_runs_or_is_in_no_file():
    workflow = make_workflow(SCHEDULE, SET, errorWorkflow="alarm") | {"active": True}
    assert run_workflow_rules(read_workflows(workflow, ERROR_HANDLER | {"active": True})) == []
    assert run_workflow_rules(read_workflows(workflow)) == []


def test_numeric_ids_from_several_instances_are_not_followed():
    workflow, other = make_workflow(SCHEDULE, SET, errorWorkflow="2"), make_workflow(MANUAL, id="2")
    assert run_rule("error-workflow-broken", workflow, other) == [("error", "Schedule")]
    assert run_rule("error-workflow-broken", workflow, other, other | {"name": "Twin"}) == []
