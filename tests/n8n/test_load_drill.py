"""`drill load` against a real n8n. Its production is a database that nothing runs on."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from advisor.procedures.store import read_record
from tests.cli.run import COMMAND, run_cli, run_cli_json
from tests.lab.history import make_history, store_history
from tests.lab.process import wait_until
from tests.lab.profile import write_profile
from tests.lab.tables import create_tables
from tests.lab.workflows import CALL_URL, build_chain, make_webhook

pytestmark = pytest.mark.n8n

DRILL = ["drill", "load", "--stack", "staging", "--yes"]


@pytest.fixture
def production(database):
    return create_tables(database)


@pytest.fixture
def staging(lab, production, tmp_path):
    lab.publish_probes()
    idle = SimpleNamespace(profile={"postgres": production.location.url})
    write_profile(tmp_path / "advisor.toml", staging=lab, production=idle)
    return lab


def run_drill(*args):
    return run_cli_json(*DRILL, *args)


def start_drill(*args):
    command = [COMMAND, *DRILL, "--format=json", *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def test_a_burst_is_counted_as_n8n_counts_it(staging, tmp_path):
    record = tmp_path / "record.toml"
    code, result = run_drill("--calls=31", "--seconds=1", "--concurrency=5", "--record", record)

    counts = result["counts"]
    assert code == 0, result["proofs"]
    assert staging.count_statuses() == {"success": 31}
    assert (counts["accepted"], counts["finished"]) == (31, 31)
    assert (counts["lost"], counts["doubled"]) == (0, 0)
    assert result["most_at_once"] == 10
    assert 2 <= result["connections"]["peak"] <= result["connections"]["predicted"] == 6
    assert len(result["runs_by_worker"]) == 2
    [(longest,)] = staging.run_sql('SELECT max("startedAt" - "createdAt") FROM execution_entity')
    waits = result["wait_s"]
    assert waits["measured"]["max"] == pytest.approx(longest.total_seconds(), abs=0.002)
    assert waits["predicted"]["max"] == pytest.approx(waits["measured"]["max"], abs=1.5)
    measurement = read_record(record)[0].measurements["load-drill"]
    assert (measurement.stack, measurement.status) == ("staging", result["status"])


def test_productions_busiest_window_is_copied(staging, production):
    quiet, busy = [0, 600, 1200], [3000 + number * 0.4 for number in range(6)]
    store_history(production, make_history(quiet + busy, [0.1] * 3 + [0.6] * 6))

    code, result = run_drill("--busiest", "--minutes=0.1", "--factor=2")

    assert (code, result["counts"]["finished"]) == (0, 12)
    [(span, shortest)] = staging.run_sql(
        'SELECT max("createdAt") - min("createdAt"), min("stoppedAt" - "startedAt") '
        "FROM execution_entity WHERE id > (SELECT min(id) FROM execution_entity)"
    )
    assert span.total_seconds() == pytest.approx(2, abs=0.8)
    assert shortest.total_seconds() >= 0.6


def test_a_large_response_shows_in_redis(staging):
    code, result = run_drill("--probe=large", "--mib=6", "--calls=2")

    assert (code, list(result["proofs"])) == (0, ["large-response-drill"])
    assert result["largest_response_bytes"] == 6 << 20
    with staging.redis.create_client() as redis:
        peak = redis.info("memory")["used_memory_peak"]
    memory = result["redis_bytes"]
    assert memory["before"] <= memory["peak"] <= memory["peak_at_most"] == peak
    assert peak > 6 << 20


def test_a_response_that_redis_drops_fails_though_n8n_calls_it_a_success(staging):
    with staging.redis.create_client() as redis:
        [original] = redis.config_get("client-output-buffer-limit").values()
        redis.config_set("client-output-buffer-limit", "pubsub 1mb 0 0")
        code, result = run_drill("--probe=large", "--mib=2", "--patience=4")
        redis.config_set("client-output-buffer-limit", original)
        wait_until(lambda: redis.pubsub_numsub("bull:jobs:progress")[0][1] == 3, "n8n to listen")

    assert (code, staging.count_statuses()) == (1, {"success": 1})
    assert result["counts"]["unanswered"] == 1
    assert "client-output-buffer-limit" in result["proofs"]["large-response-drill"]["fix"]


def test_sub_workflows_spread_with_their_parents(staging):
    code, result = run_drill("--probe=sub", "--calls=13", "--children=2")

    assert (code, list(result["proofs"])) == (0, ["spread-drill"])
    assert (result["sub_workflow_runs"], staging.count_statuses()) == (26, {"success": 39})
    assert sum(result["runs_by_worker"]) >= 10


def test_bulk_holds_up_interactive_work_only_when_it_takes_every_slot(staging):
    def run_isolation_drill(bulk):
        args = ["--calls=3", "--seconds=5", "--target-wait=1.5", f"--bulk={bulk}"]
        return run_drill("--probe=isolation", *args)

    (limited_code, limited), (saturated_code, saturated) = (
        run_isolation_drill(6),
        run_isolation_drill(10),
    )

    assert (limited_code, saturated_code) == (0, 1), limited["proofs"]
    assert (
        saturated["interactive_s"]["beside"]["p95"] > 2 > limited["interactive_s"]["beside"]["p95"]
    )


def test_your_own_workflow_is_counted_apart_from_other_callers(staging):
    running = start_drill(
        "--path", f"/webhook/hold?url={staging.delay_server.url}/?seconds=60", "--calls=4"
    )
    staging.wait_for(running=4)
    staging.call_concurrently(2, 60)
    wait_until(lambda: staging.delay_server.pending_count == 6)
    staging.delay_server.release()
    counts = json.loads(running.communicate(timeout=60)[0])["counts"]

    assert (running.returncode, counts["executions"], counts["doubled"]) == (0, 4, 0)


def test_a_failing_workflow_stops_the_drill(staging):
    code, result = run_drill("--path=fail", "--calls=2000")

    counts = result["counts"]
    assert (code, counts["lost"]) == (1, staging.count_statuses()["error"])
    assert counts["sent"] < 1000


def test_a_workflow_that_saves_nothing_is_not_called_lost(staging):
    unsaved = {"saveDataSuccessExecution": "none"}
    staging.publish(build_chain("unsaved", "Unsaved", make_webhook("unsaved"), CALL_URL, **unsaved))

    code, result = run_drill(
        f"--path=unsaved?url={staging.delay_server.url}", "--calls=3", "--patience=4"
    )

    assert (code, result["counts"]["missing"], result["counts"]["lost"]) == (3, 3, 0)


def test_nothing_is_sent_without_a_yes(staging):
    result = run_cli(*DRILL[:-1], stdin="n\n")

    assert (result.returncode, staging.count_statuses()) == (2, {})
    assert f"80 × GET {staging.url}/webhook/n8n-advisor-sleep" in result.stderr


def test_the_loss_of_a_killed_worker_is_reported(staging):
    running = start_drill("--calls=11", "--seconds=4", "--patience=2")
    staging.wait_for(running=10)
    staging.workers[0].kill()
    result = json.loads(running.communicate(timeout=60)[0])

    assert staging.count_statuses() == {"success": 6, "running": 5}
    assert (running.returncode, result["counts"]["finished"], result["counts"]["lost"]) == (1, 6, 5)
    assert "1 of 2 workers disconnected" in result["proofs"]["load-drill"]["evidence"]
