import json

import pytest

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from tests.cli.run import run_cli_json
from tests.lab.load_generator import read_p95_wait, send_load
from tests.lab.workflows import build_chain, make_node, make_webhook

pytestmark = pytest.mark.n8n

FLEET = ("--workers", 2, "--concurrency", 5)


def test_the_replay_predicts_the_wait_that_n8n_shows(lab):
    send_load(lab, [n / 10 for n in range(40)], [3, 5] * 20)
    _, data = run_cli_json("size", *lab.target, *FLEET)
    assert (data["history"]["executions"], data["history"]["peak_concurrency"]) == (40, 10)
    assert data["wait_s"]["p95"] == pytest.approx(read_p95_wait(lab), rel=0.1)


def test_sub_workflows_and_a_wait_take_no_slot_time(lab):
    wait = make_node("Wait", "wait", 1.1, resume="webhook")
    lab.publish(build_chain("sizingParks", "Waits for a call", make_webhook("parks"), wait))
    lab.call("parks")
    lab.wait_for(waiting=1)
    # As if it had been parked an hour ago.
    ((parked,),) = lab.run_sql(
        """UPDATE execution_entity SET "createdAt" = "createdAt" - interval '1 hour',
        "startedAt" = "startedAt" - interval '1 hour' RETURNING id"""
    )
    saved = lab.run_sql(f'SELECT data FROM execution_data WHERE "executionId" = {parked}')[0][0]
    parts = json.loads(saved)
    signature = {} if lab.installation.is_1x else {"signature": parts[int(parts[0]["resumeToken"])]}
    lab.http.get(f"{lab.url}/webhook-waiting/{parked}", params=signature).raise_for_status()
    lab.call("sub", count=3)
    lab.call("fail")
    lab.wait_for(success=5, error=1)
    history = open_stack(TargetOptions(postgres=lab.database.url)).load_fact("history")
    assert (len(history.runs), int(history.runs.failed.sum())) == (3, 1)
    assert (history.sub_workflows, history.estimated) == ({"labChild": 3}, {"parked in a Wait": 1})
    assert history.runs.ran.max() < 60_000
    assert (history.runs.size.min() > 0) != lab.installation.is_1x  # 1.x keeps no sizes
