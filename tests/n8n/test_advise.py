import pytest

from tests.cli.run import run_cli_json
from tests.lab.n8n import N8n

pytestmark = pytest.mark.n8n

CAP = 6


def test_the_probes_fill_the_worksheet_of_a_loaded_regular_mode(start):
    lab = start(N8n("regular", sqlite=True, env={"N8N_CONCURRENCY_PRODUCTION_LIMIT": str(CAP)}))
    lab.call("sub", count=2)
    lab.drain()
    lab.call_concurrently(3 * CAP, seconds=3)
    lab.drain()
    lab.call_concurrently(CAP, seconds=600)
    lab.wait_for(running=CAP)

    code, result = run_cli_json("advise", *lab.target)
    measured = {name: answer["measured"] for name, answer in result["answers"].items()}
    expected = {"mode": "regular", "database": "sqlite", "cap": CAP, "peak": CAP, "waits": True}
    assert measured.items() >= expected.items()
    assert measured["deep-trees"] is True
    assert "Fan out records" in result["answers"]["deep-trees"]["source"]
    assert result["answers"]["peak"]["at_least"]
    observed = {question["id"]: question["seen"] for question in result["open_questions"]}
    assert f"with {CAP} running" in observed["editor"]
    assert "main used" in observed["cpu"]
    assert (code, result["unread"]) == (3, [])
    assert "queue-mode" not in result["possible"]
