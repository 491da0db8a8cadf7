"""A newer n8n, with an unknown version, columns, modes, statuses and job fields."""

from datetime import UTC, datetime

import pytest

from tests.bull import FakeProcess, register_instance
from tests.lab.faulty_workflows import FAULTY_WORKFLOWS
from tests.lab.history import fill_history
from tests.lab.tables import create_tables
from tests.lab.workflows import build_chain, make_node, make_webhook
from tests.sources.workflows.stored import store_workflow
from tests.tui.driver import run_app

VERSION = "9.1.0"


@pytest.fixture
def target(start, database, redis_server):
    tables, now = create_tables(database), datetime.now(UTC)
    tables.execute("ALTER TABLE execution_entity ADD COLUMN region text")
    tables.execute("CREATE TABLE agent_execution_entity (id integer)")
    fill_history(tables, 200)
    row = {"workflowId": "new", "startedAt": now, "stoppedAt": now}
    tables.insert("execution_entity", row | {"mode": "telepathy", "status": "success"})
    tables.insert("execution_entity", row | {"mode": "webhook", "status": "hibernating"})
    store_workflow(tables, FAULTY_WORKFLOWS[1])
    store_workflow(
        tables,
        build_chain("new", "New", make_webhook("new"), make_node("Novel", "notYetInvented", 7)),
    )
    for kind in ("main", "worker"):
        start(FakeProcess(redis_server, kind))
    with redis_server.create_client() as client:
        for kind in ("main", "worker", "scheduler"):
            register_instance(client, kind, version=VERSION)
    return [*tables.target, "--redis", redis_server.url]


def test_every_read_command_works_and_diagnose_reports_the_version(run, target):
    code, output = run("diagnose", *target)
    assert (code, f"n8n {VERSION} is newer" in output) == (0, True), output
    assert run.run_json("history", *target)[1]["executions"] == 201
    assert "Charge the card" in run("check", *target)[1]
    assert run.run_json("advise", *target)[1]["answers"]["mode"]["value"] == "queue"
    assert "202 rows" in run("retention", *target)[1]
    assert run("size", *target)[0] == 0
    assert "New" in run("workflows", *target)[1]


async def test_the_sources_screen_reports_only_a_newer_version(target, redis_server):
    async with run_app(*target, screen_id="sources", size=(120, 50)) as ui:
        await ui.wait_for_text(f"n8n {VERSION} is newer than any that is known here")
        with redis_server.create_client() as client:
            register_instance(client, "main")
        await ui.press("r")
        await ui.wait_until(lambda: "is newer" not in ui.text, "the note to go")
