import asyncio
import os
import subprocess
from pathlib import Path

import pytest

from advisor.procedures.step_evaluation import evaluate_step
from tests.cli.run import run_cli, run_cli_json
from tests.lab.postgres import PASSWORD
from tests.lab.process import require_program, wait_until
from tests.n8n.faults import REPLY_S, fill_slots
from tests.tui.driver import run_app

pytestmark = pytest.mark.n8n

UNTIL_RELEASED = 600


def test_watch_reads_all_eight_metrics(lab):
    lab.call_concurrently(1)
    calls = [lab.call_concurrently(4, seconds, wait=False) for seconds in (1, 2, 3, 4, 5, 6)]
    code, report = run_cli_json("watch", *lab.target, "--for", "4s")
    assert [call.result().status_code for batch in calls for call in batch] == [200] * 24
    assert code == 0
    unmeasurable = ["webhook-errors"] if lab.installation.is_1x else []  # 1.x has no such metric.
    assert [m["id"] for m in report["measures"] if m["status"] == "unknown"] == unmeasurable
    assert 1 <= report["run_s"]["p50"] < 10


async def test_stuck_in_queued_from_the_fault_to_the_write_up(lab):
    for worker in lab.workers:
        worker.kill()
    lab.call_concurrently(8, UNTIL_RELEASED)
    async with run_app(
        *lab.target, "--record", "i.toml", screen_id="procedure:stuck-in-queued"
    ) as ui:
        await ui.wait_for_text("Put a worker on this queue", timeout=60)
        await ui.press("d")
        await ui.wait_for_text("Not done yet")

        await asyncio.to_thread(lab.start_worker)
        await ui.wait_for_text("Nothing stands in the way", timeout=60)
        await ui.press("d")
        await ui.wait_for_text("See the queue drain", "3 waiting")

        await asyncio.to_thread(wait_until, lambda: lab.delay_server.pending_count == 5)
        lab.delay_server.release()
        await ui.wait_for_text("Nothing stands in the way")
        await ui.press("d")
        await ui.wait_for_text("See what was lost", "none of the newest")
        await ui.press("d")
        await ui.wait_for_text("Stuck in Queued is finished")
    write_up = run_cli("checklist", "show", "i.toml", "--format", "markdown").stdout
    assert "Are the workers missing from this queue? Yes" in write_up
    assert "nothing waits" in write_up


async def test_what_redis_lost_is_listed_closed_and_can_be_run_again(lab):
    fill_slots(lab, 10)
    lab.call_concurrently(3, REPLY_S)
    with lab.redis.create_client() as redis:
        wait_until(lambda: redis.llen("bull:jobs:wait") == 3)
        redis.flushall()
    [(first, last)] = lab.run_sql(
        "SELECT min(id), max(id) FROM execution_entity WHERE status = 'new'"
    )
    async with run_app(*lab.target, screen_id="procedure:redis-lost-data", size=(200, 50)) as ui:
        await ui.wait_for_text("Nothing stands in the way", timeout=60)
        await ui.press("d")
        await ui.wait_for_text("3 never started and 10 ran in part", f"Sync orders: {first}-{last}")
        lab.delay_server.release()
        await ui.wait_for_text("3 never started and 0 ran in part")
        await ui.press("d")
        await ui.wait_for_text("Have n8n close them", "fix or waive")

        lab.main.kill()  # A stop would wait 30 s for the lost executions.
        await asyncio.to_thread(lab.start_main)
        await ui.wait_for_text("Nothing stands in the way", timeout=60)
        await ui.press("d")
        await ui.wait_for_text("Run again those that never started", f"Sync orders: {first}-{last}")
        evaluation = evaluate_step(ui.app.screen.tracker.step, ui.app.session.get_context(), {})

    never_started, ran_in_part = map(
        _run_command, evaluation.results["no-stranded-executions"].commands
    )
    assert "(3 rows)" in never_started and "(0 rows)" in ran_in_part
    calls = len(lab.delay_server.requests)
    lab.call_rest("POST", f"executions/{first}/retry", {})
    assert len(lab.delay_server.requests) == calls + 1


def _run_command(command):
    env = {"PATH": f"{Path(require_program('psql')).parent}:{os.defpath}", "PGPASSWORD": PASSWORD}
    return subprocess.check_output(command, shell=True, env=env, text=True)
