"""The connections that sizing predicts, against pg_stat_activity under load."""

import pytest

from tests.cli.run import run_cli_json
from tests.lab.process import wait_until

pytestmark = pytest.mark.n8n

COUNT = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'n8n'"


def predict_connections(workers, concurrency, pool_size):
    plan = ["--workers", workers, "--concurrency", concurrency, "--pool-size", pool_size]
    return run_cli_json("size", *plan)[1]["connections"]["n8n"]


def measure_peak_connections(lab, slots):
    """While bursts fill every slot, and while all of them end simultaneously."""
    peak = 0
    with lab.postgres.admin.connect() as watcher:

        def sample_and_check(condition):
            nonlocal peak
            peak = max(peak, watcher.execute(COUNT).fetchone()[0])
            return condition

        for _ in range(2):
            calls = lab.call_concurrently(slots, 600, "reply", wait=False)
            wait_until(
                lambda: sample_and_check(lab.delay_server.pending_count == slots),
                "every slot to fill",
            )
            lab.delay_server.release()
            wait_until(
                lambda calls=calls: sample_and_check(all(call.done() for call in calls)),
                "the answers",
            )
    return peak


def test_connections_follow_processes_and_pools_not_executions(lab):
    measured = run_cli_json("size", *lab.target, "--workers", 2, "--concurrency", 5)[1]
    assert measure_peak_connections(lab, 10) == measured["connections"]["n8n"] == 6
    assert measured["connections"]["one_per_execution"] == 11

    lab.start_worker(40, {"DB_POSTGRESDB_POOL_SIZE": "4"})
    one_larger_worker = predict_connections(2, 40, 4) - predict_connections(1, 40, 4)
    assert measure_peak_connections(lab, 50) == 6 + one_larger_worker == 10
