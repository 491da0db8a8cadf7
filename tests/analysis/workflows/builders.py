"""Node and workflow factories for the tests of the workflow rules."""

import json

from advisor.analysis.workflows.runner import run_workflow_rules
from advisor.sources.workflows.files import read_files
from tests.lab.workflows import build_chain, make_node

SCHEDULE = make_node("Schedule", "scheduleTrigger", 1.2)
MANUAL = make_node("By hand", "manualTrigger", 1)
CALLED = make_node("Called", "executeWorkflowTrigger", 1.1)
SET = make_node("Set", "set", 3.4)
IF = make_node("If", "if", 2.2)
SPLIT = make_node("Split", "splitOut", 1)
LOOP = make_node("Loop", "splitInBatches", 3)
TABLE = make_node("Table", "postgres", 2.6, operation="select", returnAll=True)
INSERT = make_node("Insert", "postgres", 2.6)
SLACK = make_node("Slack", "slack", 2.3)
RESPOND = make_node("Respond", "respondToWebhook", 1.1)
RETRY = {"retryOnFail": True}


def make_hook(path="orders", respond="lastNode", **parameters):
    return make_node(
        "Hook", "webhook", 2, path=path, httpMethod="POST", responseMode=respond, **parameters
    )


def make_http(url, method="GET", name="Request", **parameters):
    return make_node(name, "httpRequest", 4.2, url=url, method=method, **parameters)


def make_charge(key=None, **parameters):
    headers = [{"name": "Idempotency-Key", "value": key}] if key else []
    url = "https://api.stripe.com/v1/charges"
    defaults = {"sendHeaders": True, "headerParameters": {"parameters": headers}}
    return make_http(url, "POST", "Charge", **defaults | parameters)


def make_call(target, name="Call", **parameters):
    return make_node(name, "executeWorkflow", 1.2, workflowId={"value": target}, **parameters)


def make_ai(name, kind, **parameters):
    return make_node(name, kind, 1.3, **parameters) | {"type": f"@n8n/n8n-nodes-langchain.{kind}"}


def make_workflow(*nodes, id="main", **settings):
    return build_chain(id, id.title(), *nodes, **settings)


def read_workflows(*documents):
    result = read_files([], json.dumps(documents).encode())
    assert not result.invalid
    return result.to_workflow_set()


def run_rule(rule, *documents):
    """The (severity, node name) of each finding of `rule`."""
    return [
        (finding.severity, finding.subject)
        for finding in run_workflow_rules(read_workflows(*documents))
        if finding.rule == rule
    ]
