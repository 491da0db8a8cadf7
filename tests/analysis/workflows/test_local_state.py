import pytest

from advisor.analysis.workflows.runner import list_large_responses
from tests.analysis.workflows.builders import (
    LOOP,
    MANUAL,
    RESPOND,
    SCHEDULE,
    SET,
    TABLE,
    make_ai,
    make_hook,
    make_workflow,
    read_workflows,
    run_rule,
)
from tests.lab.faulty_workflows import build_graph
from tests.lab.workflows import make_code_node, make_node
from tests.snapshots import make_context

CHAT, AGENT = make_ai("Chat", "chatTrigger"), make_ai("Agent", "agent")
READ = make_node("Read", "readWriteFile", 1)
WRITE = make_node("Write", "readWriteFile", 1, operation="write")


@pytest.mark.parametrize(
    ("start", "memory", "severity"),
    [
        (CHAT, make_ai("Memory", "memoryBufferWindow"), "warning"),
        (SCHEDULE, make_ai("Memory", "memoryBufferWindow", sessionKey="digest"), "note"),
        (CHAT, make_ai("Memory", "memoryBufferWindow", sessionKey="={{ $execution.id }}"), None),
        (CHAT, make_ai("Memory", "memoryPostgresChat"), None),
    ],
)
def test_chat_memory(start, memory, severity):
    links = [(start["name"], "Agent"), ("Memory", "Agent", 0, 0, "ai_memory")]
    workflow = build_graph("w", "W", [start, AGENT, memory], *links)
    assert run_rule("chat-memory-in-process", workflow) == (
        [(severity, "Memory")] if severity else []
    )


def test_vectors_must_be_filled_by_the_run_that_reads_them():
    fill, search = (
        make_ai("Fill", "vectorStoreInMemory", mode="insert"),
        make_ai("Search", "vectorStoreInMemory", mode="load"),
    )
    separate = build_graph(
        "w", "W", [MANUAL, fill, CHAT, search], ("By hand", "Fill"), ("Chat", "Search")
    )
    assert run_rule("vectors-in-process", separate) == [("warning", "Search")]
    assert run_rule("vectors-in-process", make_workflow(CHAT, fill, search)) == []


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([SCHEDULE, READ], [("warning", "Read")]),
        ([SCHEDULE, WRITE], [("warning", "Write")]),
        ([make_node("Watch", "localFileTrigger", 1), SET], [("warning", "Watch")]),
        ([SCHEDULE, make_node("Run", "executeCommand", 1)], [("note", "Run")]),
        ([SCHEDULE, WRITE, SET, READ], []),
    ],
)
def test_local_files(nodes, expected):
    assert run_rule("local-file", make_workflow(*nodes)) == expected


@pytest.mark.parametrize(
    ("script", "severity"),
    [
        ("if (data.isRunning) return [];\ndata.isRunning = true;", "warning"),
        ("data.total = (data.total || 0) + 1;", "warning"),
        ("data.hits[user]++;", "warning"),
        ("data.token = $json.token;", "note"),
        ("data.page = -1;", "note"),
        ("const n = data.count;\n// data.count++", None),
    ],
)
def test_static_data(script, severity):
    step = make_code_node(
        "Code", f"const data = $getWorkflowStaticData('global');\n{script}\nreturn items;"
    )
    assert run_rule("static-data-race", make_workflow(make_hook(), step)) == (
        [(severity, "Code")] if severity else []
    )


def test_a_scheduled_cursor_in_static_data_is_its_proper_use():
    step = make_code_node(
        "Code", "const s = $getWorkflowStaticData('node'); s.lastId = 5; return items;"
    )
    assert run_rule("static-data-race", make_workflow(SCHEDULE, step)) == []


def test_large_responses():
    def make_response(form):
        return RESPOND | {"parameters": {"respondWith": form}}

    rule, start = "large-response", make_hook(respond="responseNode")
    unbounded = make_workflow(start, TABLE, make_response("allIncomingItems"))
    assert run_rule(rule, unbounded) == [("warning", "Respond")]
    assert run_rule(rule, make_workflow(make_hook(responseData="allEntries"), TABLE, SET)) == [
        ("warning", "Hook")
    ]
    assert run_rule(rule, make_workflow(start, make_response("binary"))) == [("note", "Respond")]
    small = (
        make_workflow(start, TABLE, RESPOND),
        make_workflow(start, SET, make_response("allIncomingItems")),
    )
    assert (
        run_rule(rule, *small)
        == list_large_responses(make_context(workflows=read_workflows(*small)))
        == []
    )
    assert (
        'all that "Table" loads'
        in list_large_responses(make_context(workflows=read_workflows(unbounded)))[0]
    )


def test_unbounded_loads():
    def make_query(text):
        return make_node("Table", "mySql", 2, operation="executeQuery", query=text)

    rule = "loads-everything"
    for unbounded in (TABLE, make_query("SELECT * FROM orders -- no limit")):
        assert run_rule(rule, make_workflow(SCHEDULE, unbounded, SET)) == [("warning", "Table")]
    assert run_rule(rule, make_workflow(SCHEDULE, TABLE, LOOP)) == [("note", "Table")]
    assert run_rule(rule, make_workflow(SCHEDULE, make_node("Sheet", "googleSheets", 4))) == [
        ("note", "Sheet")
    ]
    for bounded in ("SELECT * FROM orders LIMIT 100", "select count(*) from orders"):
        assert run_rule(rule, make_workflow(SCHEDULE, make_query(bounded))) == []
