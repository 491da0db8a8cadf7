import pytest

from tests.analysis.workflows.builders import (
    CALLED,
    IF,
    INSERT,
    RESPOND,
    RETRY,
    SCHEDULE,
    SET,
    SLACK,
    make_call,
    make_charge,
    make_hook,
    make_http,
    make_workflow,
    run_rule,
)
from tests.lab.workflows import make_node

KEYED = '={"idempotency_key": "{{ $json.id }}"}'


def make_query(query):
    return make_node("Query", "postgres", 2.6, operation="executeQuery", query=query)


@pytest.mark.parametrize(
    ("write", "severity"),
    [
        (make_charge(), "error"),
        (make_charge("={{ $now.toMillis() }}"), "error"),
        (make_node("Stripe", "stripe", 1, resource="charge", operation="create"), "error"),
        (SLACK, "warning"),
        (INSERT, "warning"),
        (make_query("INSERT INTO orders VALUES ($1)"), "warning"),
        (make_http("https://shop.example/api/orders", "POST"), "warning"),
        (make_http("={{ $json.url }}", "POST"), "note"),
        (make_charge("={{ $json.id }}", sendHeaders=False), "error"),
        (make_charge("={{ $json.id }}", specifyHeaders="json", jsonHeaders="{}"), "error"),
        (make_charge("="), "error"),
        (make_charge(specifyBody="json", jsonBody=KEYED), "error"),
        (make_charge(headerParametersJson=KEYED) | {"typeVersion": 2}, "error"),
        (make_charge(sendBody=True, specifyBody="json", jsonBody=KEYED), None),
        (make_charge(sendBody=True, contentType="raw", body=KEYED), None),
        (make_charge(specifyHeaders="json", jsonHeaders=KEYED), None),
        (make_charge(jsonParameters=True, headerParametersJson=KEYED) | {"typeVersion": 2}, None),
        (make_http("=https://a.example/charges?idempotency_key={{ $json.id }}", "POST"), None),
        (make_charge("={{ $json.orderId }}"), None),
        (make_charge("={{ $execution.id }}"), None),
        (make_query("insert into orders values ($1) on conflict do nothing"), None),
        (make_node("Upsert", "postgres", 2.6, operation="upsert"), None),
        (make_http("https://shop.example/api/orders"), None),
        (make_http("https://shop.example/api/orders/1", "PUT"), None),
        (make_http("https://shop.example/api/search", "POST"), None),
        (make_http("https://api.openai.com/v1/chat/completions", "POST"), None),
    ],
)
def test_retried_writes(write, severity):
    expected = [(severity, write["name"])] if severity else []
    assert run_rule("retry-repeats-write", make_workflow(SCHEDULE, write | RETRY)) == expected
    assert run_rule("retry-repeats-write", make_workflow(SCHEDULE, write)) == []


DEDUPLICATE = make_node(
    "Seen", "removeDuplicates", 2, operation="removeItemsSeenInPreviousExecutions"
)


@pytest.mark.parametrize(
    ("nodes", "severity"),
    [
        ([make_hook(respond="onReceived"), SET, make_charge()], "error"),
        ([make_hook(), make_charge("={{ $execution.id }}")], "error"),
        ([make_node("Hook", "stripeTrigger", 1), make_charge()], "error"),
        ([make_hook(), IF, SLACK], "warning"),
        ([make_hook(respond="responseNode"), INSERT, RESPOND], "warning"),
        ([make_hook(respond="responseNode"), RESPOND, INSERT], "note"),
        ([make_hook(), make_charge("={{ $json.body.id }}")], None),
        ([make_hook(), DEDUPLICATE, make_charge()], None),
        ([make_hook(), make_query("SELECT 1 FROM seen WHERE id = $1"), IF, make_charge()], None),
        ([make_hook(), SET], None),
        ([SCHEDULE, make_charge()], None),
    ],
)
def test_redelivery(nodes, severity):
    expected = [(severity, "Hook")] if severity else []
    assert run_rule("redelivery-repeats-write", make_workflow(*nodes)) == expected


@pytest.mark.parametrize(
    ("caller", "middle", "last", "severity"),
    [
        ([make_call("middle")], [make_charge()], [SET], "error"),
        (
            [SLACK, make_call("middle")],
            [make_call("last")],
            [make_charge(), make_call("middle")],
            "error",
        ),
        ([make_call("middle")], [SLACK], [SET], "warning"),
        ([make_call("middle", options={"waitForSubWorkflow": False})], [SLACK], [SET], "note"),
        ([DEDUPLICATE, make_call("middle")], [make_charge()], [SET], None),
        ([make_call("middle")], [DEDUPLICATE, make_call("last")], [make_charge()], None),
        ([make_call("middle")], [make_charge("={{ $json.id }}")], [make_charge()], None),
        ([make_call("elsewhere")], [make_charge()], [make_charge()], None),
    ],
)
def test_redelivery_follows_calls(caller, middle, last, severity):
    workflows = (
        make_workflow(make_hook(), *caller),
        make_workflow(CALLED, *middle, id="middle"),
        make_workflow(CALLED, *last, id="last"),
    )
    expected = [(severity, "Hook")] if severity else []
    assert run_rule("redelivery-repeats-write", *workflows) == expected
