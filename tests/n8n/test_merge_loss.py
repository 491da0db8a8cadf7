"""Inputs of five and three items, on a real n8n, in every version of the Merge node."""

import json

import pytest

from tests.cli.run import run_cli, run_cli_json
from tests.lab.faulty_workflows import build_two_branches, make_merge
from tests.lab.workflows import build_chain, make_node, make_webhook

pytestmark = pytest.mark.n8n

VERSIONS = (1, 2, 2.1, 3, 3.1, 3.2)
KEEP = {"options": {"includeUnpaired": True}}
MERGES = [
    *(make_merge(f"Drops {version}", version) for version in VERSIONS),
    make_merge("Left join", 1, join="left"),
    make_merge("Padded", 3.2) | {"alwaysOutputData": True},
    make_merge("Keeps 1", 1, join="outer"),
    make_merge("Keeps 2.1", 2.1, **KEEP),
    make_merge("Keeps 3.2", 3.2, **KEEP),
]


@pytest.fixture
def pairing(lab):
    sizes = ("$json.query.products", "$json.query.prices")
    lab.publish(build_two_branches("pairing", "Pairing", "pairing", MERGES, *sizes))
    yield lab
    lab.call_rest("POST", "workflows/pairing/archive")


def run_pairing(lab, products, prices):
    before = lab.count_statuses().get("success", 0)
    assert lab.call("pairing", products=products, prices=prices).is_success
    lab.wait_for(success=before + 1)
    return lab.run_sql("SELECT max(id) FROM execution_entity")[0][0]


def read_merges(lab):
    _, report = run_cli_json("workflows", "--postgres", lab.database.url)
    [activity] = [item["activity"] for item in report["workflows"] if item["id"] == "pairing"]
    return {item["node"]: item for item in activity["merges"]}, activity


def test_the_loss_is_proven_from_what_n8n_saved(pairing):
    lab = pairing
    run_pairing(lab, 4, 4)
    uneven = run_pairing(lab, 5, 3)
    actual, activity = read_merges(lab)
    for version in VERSIONS:
        assert actual[f"Drops {version}"] == {
            "node": f"Drops {version}",
            "runs": 2,
            "losing_runs": 1,
            "lost_items": 2,
            "got": [5, 3],
            "passed": 3,
            "execution_ids": [uneven],
        }
    assert (actual["Left join"]["runs"], actual["Left join"]["losing_runs"]) == (2, 0)
    assert not [name for name in actual if name.startswith("Keeps")]
    typical = activity["medians"]
    assert (typical["items_in"], typical["items_peak"]) == (1, 4.5)
    assert all(0 <= typical[part] < 60 for part in ("wait_s", "start_s", "run_s"))

    run_pairing(lab, 3, 5)
    assert read_merges(lab)[0]["Left join"]["got"] == [3, 5]

    run_pairing(lab, 5, 0)
    actual, _ = read_merges(lab)
    assert actual["Drops 2.1"]["losing_runs"] == 2, "version 2 passes a lone input through"
    for name in ("Drops 3.2", "Padded"):
        assert (actual[name]["got"], actual[name]["passed"]) == ([5, 0], 0)

    # A draft that fixes the Merge changes nothing in production.
    saved = lab.call_rest("GET", "workflows/pairing")
    fixed = [
        item | make_merge("Drops 3.2", 3.2, **KEEP) if item["name"] == "Drops 3.2" else item
        for item in saved["nodes"]
    ]
    if not lab.installation.is_1x:  # There, saving an active workflow publishes it.
        lab.call_rest(
            "PATCH", "workflows/pairing", {"nodes": fixed, "versionId": saved["versionId"]}
        )
    result = run_cli("check", "--postgres", lab.database.url, "--format", "json")
    proven = {
        item["subject"]: item["message"]
        for item in json.loads(result.stdout)["findings"]
        if (item["rule"], item["severity"]) == ("merge-drops-items", "error")
    }
    assert "got 5 and 0 items and passed on 0" in proven["Drops 3.2"]
    assert "in 3 of its last 4 runs" in proven["Drops 3.2"]
    assert "payload-marker" not in result.stdout


def test_what_n8n_exports_is_read(lab, tmp_path):
    alarm = build_chain("alarm", "Alarm", make_node("On error", "errorTrigger", 1))
    lab.save(alarm)
    lab.publish(build_chain("guarded", "Guarded", make_webhook("guarded")))
    settings = json.dumps({"errorWorkflow": "alarm"})
    lab.run_sql(f"UPDATE workflow_entity SET settings = '{settings}' WHERE id = 'guarded'")
    lab.run_command("export:workflow", "--all", f"--output={tmp_path / 'all.json'}")
    for target in (["all.json"], ["--postgres", lab.database.url]):
        code, report = run_cli_json("check", *target)
        serious = [item for item in report["findings"] if item["severity"] != "note"]
        actual = {(item["rule"], item["subject"]) for item in serious}
        assert code == 1 and ("detached-fan-out", "Run child") in actual
        # n8n 1 runs an error workflow's draft.
        assert (("error-workflow-broken", "Webhook") in actual) != lab.installation.is_1x
    lab.call_rest("POST", "workflows/guarded/archive")
