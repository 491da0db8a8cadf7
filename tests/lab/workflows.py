"""The workflows that every lab has published, and the parts to build others from."""

import itertools
import uuid


def make_node(name, kind, version, **parameters):
    return {
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, name)),
        "name": name,
        "type": f"n8n-nodes-base.{kind}",
        "typeVersion": version,
        "position": [0, 0],
        "parameters": parameters,
    }


def make_webhook(path, respond="onReceived"):
    """`respond` is onReceived, lastNode or responseNode."""
    hook = make_node("Webhook", "webhook", 2, path=path, responseMode=respond, options={})
    return {**hook, "webhookId": str(uuid.uuid5(uuid.NAMESPACE_URL, path))}


def make_code_node(name, source):
    return make_node(name, "code", 2, jsCode=source)


def build_chain(identifier, name, *nodes, **settings):
    """A workflow whose nodes run one after another."""
    return {
        "id": identifier,
        "name": name,
        "nodes": list(nodes),
        "connections": {
            source["name"]: {"main": [[{"node": target["name"], "type": "main", "index": 0}]]}
            for source, target in itertools.pairwise(nodes)
        },
        "settings": {"executionOrder": "v1", **settings},
    }


CALL_URL = make_node("Call", "httpRequest", 4.2, url="={{ $json.query.url }}", options={})
SPIN = make_code_node(
    "Spin",
    "const end = Date.now() + 1000 * $json.query.seconds;\n"
    "while (Date.now() < end);\nreturn [{json: {}}];",
)
REPEAT = make_node(
    "Repeat",
    "set",
    3.4,
    mode="raw",
    jsonOutput="={{ {copies: Array(Number($json.query.count || 1)).fill($json.query)} }}",
    options={},
)
SPLIT = make_node(
    "Split", "splitOut", 1, fieldToSplitOut="copies", options={"destinationFieldName": "query"}
)
FROM_PARENT = make_node("From parent", "executeWorkflowTrigger", 1.1, inputSource="passthrough")
LARGE_BODY = make_node(
    "Respond",
    "respondToWebhook",
    1.1,
    respondWith="text",
    responseBody="={{ 'x'.repeat(Number($json.query.bytes)) }}",
    options={},
)
FAIL = make_node("Fail", "stopAndError", 1, errorMessage="The lab asked for a failure")


def _make_child_call(wait):
    child = {"__rl": True, "mode": "id", "value": "labChild"}
    options = {"waitForSubWorkflow": wait}
    return make_node(
        "Run child", "executeWorkflow", 1.1, workflowId=child, mode="each", options=options
    )


def _build_workflow(path, name, *nodes, respond="onReceived"):
    identifier = "lab" + path.title()
    return build_chain(identifier, name, make_webhook(path, respond), *nodes)


STANDARD = [
    build_chain("labChild", "Enrich one record", FROM_PARENT, CALL_URL),
    _build_workflow("hold", "Sync orders", CALL_URL),
    _build_workflow("reply", "Quote a price", CALL_URL, respond="lastNode"),
    _build_workflow("cpu", "Render a report", SPIN),
    _build_workflow("sub", "Enrich records", REPEAT, SPLIT, _make_child_call(wait=True)),
    _build_workflow("fanout", "Fan out records", REPEAT, SPLIT, _make_child_call(wait=False)),
    _build_workflow("large", "Export a catalogue", LARGE_BODY, respond="responseNode"),
    _build_workflow("fail", "Always fails", FAIL),
]
