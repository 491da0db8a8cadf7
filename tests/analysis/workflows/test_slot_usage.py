import pytest

from advisor.analysis.workflows.runner import list_heavy_call_trees
from tests.analysis.workflows.builders import (
    CALLED,
    IF,
    LOOP,
    MANUAL,
    RETRY,
    SCHEDULE,
    SET,
    SPLIT,
    TABLE,
    make_ai,
    make_call,
    make_hook,
    make_http,
    make_workflow,
    read_workflows,
    run_rule,
)
from tests.lab.faulty_workflows import build_graph
from tests.lab.workflows import make_node
from tests.snapshots import make_context

DETACHED = {"mode": "each", "options": {"waitForSubWorkflow": False}}


def make_nested(depth):
    callees = [
        make_workflow(CALLED, make_call(f"level{n + 1}"), id=f"level{n}") for n in range(1, depth)
    ]
    return [
        make_workflow(SCHEDULE, make_call("level1")),
        *callees,
        make_workflow(CALLED, SET, id=f"level{depth}"),
    ]


def test_a_deep_tree_is_reported_once_at_its_root():
    assert run_rule("deep-call-tree", *make_nested(2)) == []
    assert run_rule("deep-call-tree", *make_nested(5)) == [("warning", "Call")]
    assert (
        "nest 3 deep (Level1 › Level2 › Level3)"
        in list_heavy_call_trees(make_context(workflows=read_workflows(*make_nested(3))))[0]
    )
    assert list_heavy_call_trees(make_context(workflows=read_workflows(*make_nested(2)))) == []


def test_no_tree_is_too_deep_to_follow():
    assert (
        "nest 3000 deep"
        in list_heavy_call_trees(make_context(workflows=read_workflows(*make_nested(3000))))[0]
    )


def test_wide_trees():
    def make_caller(call_count):
        return make_workflow(
            SCHEDULE, *(make_call("other", f"Call {n}") for n in range(call_count))
        )

    assert run_rule("wide-call-tree", make_caller(9)) == []
    assert run_rule("wide-call-tree", make_caller(10)) == [("warning", "Call 0")]
    per_item = make_call("other", mode="each")
    assert run_rule("wide-call-tree", make_workflow(SCHEDULE, TABLE, per_item)) == [
        ("warning", "Call")
    ]
    assert run_rule("wide-call-tree", make_workflow(SCHEDULE, TABLE, make_call("other"))) == []


def test_cycles():
    start = make_workflow(SCHEDULE, make_call("a", "Start"))
    a, b = (
        make_workflow(CALLED, make_call("b", "To b"), id="a"),
        make_workflow(CALLED, make_call("a", "To a"), id="b"),
    )
    assert run_rule("call-cycle", start, a, b) == [("warning", "To b"), ("warning", "To a")]
    assert run_rule("call-cycle", make_workflow(CALLED, make_call("={{ $workflow.id }}"))) == [
        ("error", "Call")
    ]
    assert run_rule("call-cycle", make_workflow(CALLED, IF, make_call("main"))) == [
        ("note", "Call")
    ]


def test_calling_another_part_of_the_same_workflow_is_no_cycle():
    nodes = [SCHEDULE, make_call("main"), CALLED, SET]
    workflow = build_graph("main", "Main", nodes, ("Schedule", "Call"), ("Called", "Set"))
    assert run_rule("call-cycle", workflow) == []


@pytest.mark.parametrize(
    ("url", "respond", "severity"),
    [
        ("http://localhost:5678/webhook/quote", "lastNode", "error"),
        ("https://n8n.example.com/webhook/quote?x=1", "responseNode", "warning"),
        ("={{ $env.WEBHOOK_URL }}webhook/other", "lastNode", "warning"),
        ("http://localhost:5678/webhook/quote", "onReceived", None),
        ("https://partner.example/webhook/other", "lastNode", None),
    ],
)
def test_calls_to_own_webhooks(url, respond, severity):
    workflows = (
        make_workflow(SCHEDULE, make_http(url, "POST")),
        make_workflow(make_hook("quote", respond), SET, id="quote"),
    )
    assert run_rule("calls-own-webhook", *workflows) == (
        [(severity, "Request")] if severity else []
    )


def test_detached_fan_out():
    rule = "detached-fan-out"
    assert run_rule(rule, make_workflow(SCHEDULE, SPLIT, make_call("x", **DETACHED))) == [
        ("warning", "Call")
    ]
    assert run_rule(rule, make_workflow(SCHEDULE, make_call("x", **DETACHED))) == []
    assert run_rule(rule, make_workflow(SCHEDULE, SPLIT, make_call("x", mode="each"))) == []


def test_unpaced_requests():
    rule, request = "unpaced-requests", make_http("https://api.example/x")
    paced = make_http("https://api.example/x", options={"batching": {"batch": {"batchSize": 10}}})
    assert run_rule(rule, make_workflow(SCHEDULE, TABLE, SET, request)) == [("warning", "Request")]
    assert run_rule(rule, make_workflow(SCHEDULE, SPLIT, request)) == [("note", "Request")]
    assert run_rule(rule, make_workflow(SCHEDULE, TABLE, paced)) == []
    assert run_rule(rule, make_workflow(SCHEDULE, TABLE, request | {"executeOnce": True})) == []
    loop = [("Schedule", "Table"), ("Table", "Loop"), ("Loop", "Request", 1), ("Request", "Loop")]
    assert run_rule(rule, build_graph("w", "W", [SCHEDULE, TABLE, LOOP, request], *loop)) == []


@pytest.mark.parametrize(
    ("loop_node", "version", "parameters", "severity"),
    [
        (IF, 1.1, {"amount": 2}, "warning"),
        (LOOP, 1.1, {}, "warning"),
        (LOOP, 1.1, {"amount": 1}, "note"),
        (IF, 1.1, {"amount": 1, "unit": "minutes"}, "warning"),
        (IF, 1.1, {"amount": 65}, None),
        (IF, 1, {"amount": 2}, None),
        (IF, 1.1, {"resume": "webhook"}, None),
    ],
)
def test_waits_in_loops(loop_node, version, parameters, severity):
    wait, name = make_node("Wait", "wait", version, **parameters), loop_node["name"]
    links = [("Schedule", name), (name, "Wait", 1), ("Wait", name)]
    workflow = build_graph("w", "W", [SCHEDULE, loop_node, wait], *links)
    assert run_rule("wait-in-loop", workflow) == ([(severity, "Wait")] if severity else [])
    assert run_rule("wait-in-loop", make_workflow(SCHEDULE, loop_node, wait)) == []


def make_agent(tool=True, settings=None, start=SCHEDULE, **options):
    nodes = [
        start,
        make_ai("Agent", "agent", options=options) | (settings or {}),
        make_ai("Model", "lmChatOpenAi"),
        make_ai("Tool", "toolCode"),
    ]
    links = [(start["name"], "Agent"), ("Model", "Agent", 0, 0, "ai_languageModel")]
    return build_graph("w", "W", nodes, *links, *[("Tool", "Agent", 0, 0, "ai_tool")] * tool)


def test_agents():
    assert run_rule("agent-iterations", make_agent(maxIterations=100)) == [("warning", "Agent")]
    assert (
        run_rule("agent-iterations", make_agent(), make_agent(maxIterations="={{ $json.n }}")) == []
    )
    assert run_rule("agent-retries", make_agent(settings=RETRY)) == [("warning", "Agent")]
    assert run_rule("agent-retries", make_agent(tool=False, settings=RETRY)) == [("note", "Agent")]
    assert run_rule("agent-retries", make_agent()) == []


def test_manual_workflow_finding_is_a_note():
    assert run_rule("agent-retries", make_agent(settings=RETRY, start=MANUAL)) == [
        ("note", "Agent")
    ]


def test_large_graphs_count_only_nodes_that_run():
    def make_chain(size, **extra):
        return make_workflow(SCHEDULE, *(SET | {"name": str(n)} | extra for n in range(size - 1)))

    assert run_rule("large-graph", make_chain(99)) == []
    assert run_rule("large-graph", make_chain(100)) == [("note", "Schedule")]
    assert run_rule("large-graph", make_chain(5000)) == [("warning", "Schedule")]
    assert run_rule("large-graph", make_chain(200, disabled=True)) == []
    assert run_rule("large-graph", make_chain(200, type="n8n-nodes-base.stickyNote")) == []
