"""Runbooks for a fleet's processes, through the TUI, from a fault on a real n8n to its fix."""

import contextlib
import threading
from asyncio import to_thread
from pathlib import Path

import pytest

from tests.lab.postgres import PASSWORD
from tests.lab.process import wait_until
from tests.lab.workflows import CALL_URL, REPEAT, SPLIT, build_chain, make_node, make_webhook
from tests.n8n import faults
from tests.n8n.cutover_lab import (
    TOKEN,
    finish_step,
    publish_vendor,
    run_in_shell,
    wait_for_command,
    write_env_file,
)
from tests.n8n.faults import HOLD_S
from tests.n8n.runbook_lab import SCREEN_SIZE, get_answers, open_runbook, write_env_files
from tests.tui.driver import run_app

pytestmark = pytest.mark.n8n
on_call = faults.on_call

HEAVY = "'ab'.repeat(300000).split('').sort().length"
"""An expression is evaluated in the n8n process itself, unlike a Code node."""


@pytest.fixture
def fresh_processes(lab):
    """For a test that leaves a run going which nothing else ends."""
    yield
    lab.kill_main_and_workers()


@contextlib.contextmanager
def send_full_load(lab, via):
    """Calls as fast as they are answered."""
    done = threading.Event()

    def send_calls():
        while not done.is_set():
            lab.call("costly", via=via)

    callers = [threading.Thread(target=send_calls) for _ in range(3)]
    for caller in callers:
        caller.start()
    try:
        yield
    finally:
        done.set()
        for caller in callers:
            caller.join()


async def test_one_hot_worker(lab):
    lab.call("fanout", HOLD_S, count=60)
    lab.wait_for(running=60)
    async with open_runbook("hot-worker", *lab.target) as ui:
        await ui.wait_for_text("Relieve the worker", "Enrich one record")
        await to_thread(faults.finish_runs, lab)
        await finish_step(ui, 1)

        await ui.wait_for_text("Turn the children into jobs")
        parent = build_chain(
            "labAsJobs", "Fan out as jobs", make_webhook("as-jobs"), REPEAT, SPLIT, CALL_URL
        )
        await to_thread(lab.publish, parent)
        child = f"{lab.url}/webhook/hold?url={lab.delay_server.url}/?seconds={HOLD_S}"
        await to_thread(lab.call, "as-jobs", url=child, count=60)
        await to_thread(lab.wait_for, running=10, new=50)
        await finish_step(ui, 1)
        await finish_step(ui)
        await ui.wait_for_text("One hot worker is finished")
        assert get_answers(ui) == {"pinned": (True, True)}
    assert lab.delay_server.pending_count == 10


async def test_main_pegged_by_a_manual_run(lab, fresh_processes):
    one_at_a_time = make_node("Loop", "splitInBatches", 3, batchSize=1, options={})
    compute = make_node("Compute", "set", 3.4, mode="raw", jsonOutput=f"={{{{ {{n: {HEAVY}}} }}}}")
    request = make_node(
        "Call", "httpRequest", 4.2, url=f"{lab.delay_server.url}/backfill", options={}
    )
    backfill = build_chain(
        "labByHand", "Backfill", make_webhook("by-hand"), one_at_a_time, compute, request
    )
    backfill["connections"]["Loop"]["main"].insert(0, [])
    backfill["connections"]["Call"] = {"main": [[{"node": "Loop", "type": "main", "index": 0}]]}
    draft = lab.save(backfill | {"pinData": {"Webhook": [{"json": {}}] * 3000}})
    manual_run = {"workflowData": draft, "triggerToStartFrom": {"name": "Webhook"}}
    lab.call_rest("POST", "workflows/labByHand/run", manual_run)
    wait_until(
        lambda: lab.delay_server.requests[-1:] and lab.delay_server.requests[-1].path == "/backfill"
    )
    async with open_runbook("main-pegged", *lab.target) as ui:
        await ui.wait_for_text(
            "Move manual runs to the workers", "Backfill", "fix or waive", timeout=60
        )
        lab.main.kill()
        await to_thread(lab.start_main, {"OFFLOAD_MANUAL_EXECUTIONS_TO_WORKERS": "true"})
        await to_thread(lab.call_rest, "POST", "workflows/labByHand/run", manual_run)
        await finish_step(ui)
        await ui.wait_for_text("See main calm down")
        await finish_step(ui)
        await ui.wait_for_text("Main still pegged is finished")
        assert get_answers(ui) == dict.fromkeys(["pegged", "mode", "manual"], (True, True))


async def test_main_pegged_by_webhook_calls(lab, fresh_processes):
    costly = make_webhook("costly")
    costly["parameters"]["options"] = {"responseData": f"={{{{ {HEAVY} }}}}"}
    lab.publish(build_chain("labCostly", "Acknowledge an order", costly))
    async with contextlib.AsyncExitStack() as stack:
        on_main = stack.enter_context(contextlib.ExitStack())
        on_main.enter_context(send_full_load(lab, lab.main))
        ui = await stack.enter_async_context(open_runbook("main-pegged", *lab.target))
        if lacks_metrics := lab.installation.is_1x:  # It has no webhook metrics, and no registry.
            await ui.wait_for_text("read the proxy's access log", "1 yes, 2 no", timeout=60)
            await ui.press("1")
            await ui.wait_for_text("give --webhook for each processor", "1 yes, 2 no")
            await ui.press("2")
        blocker = "cannot be seen" if lacks_metrics else "fix or waive"
        await ui.wait_for_text("Add webhook processors", blocker, timeout=60)
        processor = await to_thread(lab.start_webhook_processor)
        await finish_step(ui, unknown=lacks_metrics)
        status = "? unknown" if lacks_metrics else "✗ fail"
        await ui.wait_for_text(
            "Take main out of the webhook pool", f"{status} Webhook calls do not land"
        )
        on_main.close()
        stack.enter_context(send_full_load(lab, processor))
        await finish_step(ui, unknown=lacks_metrics)
        await ui.wait_for_text("See main calm down", "✓ pass Main's CPU")
        await finish_step(ui)
        await ui.wait_for_text("Main still pegged is finished")
        assert get_answers(ui)["webhooks"] == (True, not lacks_metrics)


async def test_a_killed_worker_with_n8ns_own_timers(lab, on_call):
    faults.fill_slots(lab, 10)
    lab.workers[0].kill()
    cause = on_call.expect_verdict("stalled-jobs", alone=("redis",))
    async with open_runbook("stalled-jobs", *lab.target) as ui:
        await ui.wait_for_text("Was a worker restarted", "1 yes, 2 no")
        await ui.press("2")
        await finish_step(ui, 1)
        await ui.wait_for_text("See the stalled jobs clear", "fix or waive")
        await to_thread(on_call.apply_fix, cause)
        await to_thread(faults.finish_runs, lab, timeout=180)
        await finish_step(ui)
        await ui.wait_for_text("Decide what to run again")
        await ui.wait_for_text(
            "none of the" if lab.installation.is_1x else "0 never started and 5 ran in"
        )
        listed = await run_in_shell(await wait_for_command(ui, "Stalled runs"), PGPASSWORD=PASSWORD)
        assert ("(0 rows)" if lab.installation.is_1x else "(5 rows)") in listed
        await finish_step(ui, 1)
        await ui.wait_for_text("Stalled or crashed jobs is finished")
        assert get_answers(ui) == {
            "redis": (False, True),
            "frozen": (False, True),
            "deploy": (False, False),
        }
    on_call.wait_until_healthy()


async def test_a_worker_with_another_key(lab):
    publish_vendor(lab)
    other_key = {"N8N_ENCRYPTION_KEY": "another-key-altogether"}
    for worker in lab.workers:
        worker.kill()
    wrong_key_worker = lab.start_worker(env=other_key, wait=False)
    if lab.installation.is_1x:
        wrong_key_worker.wait_ready()
        assert lab.call("vendor").status_code == 500
    else:
        wait_until(lambda: not wrong_key_worker.is_alive)
        assert "Deployment key 'signing.hmac' cannot be read" in wrong_key_worker.read_log()

    # With no key in the files, the fingerprints decide.
    unread_key = {"N8N_ENCRYPTION_KEY": None, "N8N_ENCRYPTION_KEY_FILE": "/run/secrets/key"}
    write_env_file(Path("unread/main.env"), lab, lab.env | unread_key | {"N8N_PORT": lab.port})
    worker_settings = lab.env | unread_key | {"N8N_ENCRYPTION_KEY_FILE": "/run/secrets/worker-key"}
    write_env_file(
        Path("unread/worker.env"), lab, worker_settings | {"QUEUE_HEALTH_CHECK_ACTIVE": None}
    )
    async with run_app(
        "--from", "unread", screen_id="procedure:worker-credentials", size=SCREEN_SIZE
    ) as ui:
        await ui.wait_for_text("another key than main?", "1 yes, 2 no")
        fingerprints = [
            await run_in_shell(
                await wait_for_command(ui, label), N8N_USER_FOLDER=str(process.directory)
            )
            for label, process in (("A fingerprint", lab.main), ("The same on", wrong_key_worker))
        ]
        assert fingerprints[0] != fingerprints[1] and {
            len(fingerprint.strip()) for fingerprint in fingerprints
        } == {8}

    async with open_runbook("worker-credentials", *write_env_files(lab, other_key)) as ui:
        await ui.wait_for_text("Give the workers main's key", "fix or waive")
        write_env_files(lab)
        wrong_key_worker.kill()
        again = lab.spawn(wrong_key_worker.args, wait=False, name=wrong_key_worker.directory.name)
        await to_thread(wait_until, lambda: not again.is_alive)
        old, new = 'Command "worker" not found', "Mismatching encryption keys"
        assert (old if lab.installation.is_1x else new) in again.read_log()
        (wrong_key_worker.directory / ".n8n/config").unlink()
        await to_thread(lab.spawn, wrong_key_worker.args, name=wrong_key_worker.directory.name)
        await finish_step(ui)
        assert (await to_thread(lab.call, "vendor", faults.REPLY_S)).status_code == 200
        assert lab.delay_server.requests[-1].headers["X-Token"] == TOKEN
        failed = await run_in_shell(
            await wait_for_command(ui, "Runs that failed"), PGPASSWORD=PASSWORD
        )
        assert ("(1 row)" if lab.installation.is_1x else "(0 rows)") in failed
        await finish_step(ui, 1)
        await ui.wait_for_text("Credentials fail on workers is finished")
        assert get_answers(ui) == {"key": (True, True)}


async def test_an_upgrade(lab):
    older = {"NODE_OPTIONS": faults.fake_older_version(Path.cwd())}
    lab.kill_main_and_workers()
    with lab.redis.create_client() as redis:
        redis.flushall()  # Killed processes would stay in the registry for a minute.
    lab.start_main(older, wait=False)
    workers = lab.start_workers(2, env=older)
    lab.main.wait_ready()
    lab.call_concurrently(12, HOLD_S)
    # 1.x has no registry, so there a worker's version comes from its metrics.
    urls = [f"--worker={worker.url}" for worker in workers if lab.installation.is_1x]
    async with open_runbook("upgrade-fleet", *write_env_files(lab), *urls) as ui:
        await to_thread(faults.finish_runs, lab)
        await run_in_shell((await wait_for_command(ui, "The baseline")).replace("10m", "3s"))
        await ui.wait_for_text("2.40.0")
        await finish_step(ui, 1, 2)
        await finish_step(ui)
        await ui.wait_for_text("Stop every process", "fix or waive")
        for process in (lab.main, *lab.workers):
            await to_thread(process.stop)
        await finish_step(ui, 1)
        await run_in_shell(await wait_for_command(ui, "Back up"), PGPASSWORD=PASSWORD)
        (dump,) = Path().glob("*/n8n-backups/*.dump")
        assert dump.read_bytes().startswith(b"PGDMP")
        await finish_step(ui, 1)
        await ui.wait_for_text("Start main on the new version", "fix or waive")
        await to_thread(lab.start_main)
        await finish_step(ui)
        await ui.wait_for_text("Start the workers and processors", "fix or waive")
        for worker in workers:
            await to_thread(lab.spawn, worker.args, port=worker.port)
        await ui.wait_for_text(f"3 processes run {lab.installation.version}")
        await finish_step(ui)
        await ui.wait_for_text("✗ fail A production webhook has run")
        await to_thread(lab.call, "reply", faults.REPLY_S)
        await run_in_shell((await wait_for_command(ui, "Compare")).replace("1h", "3s"))
        await finish_step(ui)
        await ui.wait_for_text("Upgrading a fleet is finished")
