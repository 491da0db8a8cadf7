"""The runbook for replies that do not arrive, through the TUI, from each fault to its fix."""

import contextlib
import re
from asyncio import to_thread
from pathlib import Path

import httpx
import pytest

from advisor.common.formatting import MIB
from tests.cli.run import run_cli_json
from tests.lab.install import Installation
from tests.lab.postgres import PASSWORD
from tests.lab.process import wait_until
from tests.n8n.cutover_lab import finish_step, run_in_shell, wait_for_command
from tests.n8n.runbook_lab import get_answers, open_runbook, write_env_files

pytestmark = pytest.mark.n8n

RELAY_CAP = "N8N_WEBHOOK_RESPONSE_RELAY_SIZE_MAX"
OFFLOAD = "N8N_WEBHOOK_RESPONSE_RELAY_OFFLOAD_ENABLED"
STORE_LIMIT = "N8N_BINARY_DATA_DATABASE_MAX_FILE_SIZE"
BINARY_MODE = "N8N_DEFAULT_BINARY_DATA_MODE"
BUFFER = "client-output-buffer-limit"
only_2x = pytest.mark.skipif(Installation().is_1x, reason="1.x has none of these settings")
SLOW_HOOK = (
    "module.exports = {{ workflow: {{ preExecute: [() => fetch('{url}/slow?seconds=600')] }} }};"
)
HOOK_AFTER_QUEUEING = "N8N_PRE_EXECUTE_ERROR_CREATES_EXECUTION"
"""With this, main runs the hook between queueing a job and listening for its end."""


async def restart_workers(lab, count=1, **settings):
    for worker in lab.workers:
        worker.kill()
    return await to_thread(lab.start_workers, count, env=settings)


def fetch_reply_mib(lab, mib, timeout=60):
    """The MiB received of a reply of `mib`."""
    url = f"{lab.url}/webhook/large?bytes={mib * MIB}"
    with contextlib.suppress(httpx.TimeoutException):
        answer = lab.http.get(url, timeout=timeout)
        return len(answer.content) // MIB if answer.is_success else 0
    return 0


def find_quoted(text):
    return re.findall(r'N8N_\w+|(?<=")\w[^"]+(?=")', text)


async def test_a_reply_that_redis_drops(lab, start, request):
    main_offset, redis_offset = len(lab.main.read_log()), len(lab.redis.read_log())
    assert await to_thread(fetch_reply_mib, lab, 40, timeout=8) == 0
    lab.drain()
    assert lab.count_statuses() == {"success": 1}
    settings = {RELAY_CAP: "8", OFFLOAD: "true"}
    async with open_runbook("response-too-large", *write_env_files(lab)) as ui:
        await ui.wait_for_text("its caller gets no answer?", "1 yes, 2 no")
        await ui.press("1")
        await ui.wait_for_text("Did n8n reconnect to Redis", "1 yes, 2 no")
        step = ui.app.screen.tracker.step
        [main_message], [redis_message] = (
            find_quoted(step.commands[0].label),
            find_quoted(step.rationale),
        )
        await ui.wait_until(lambda: main_message in lab.main.read_log()[main_offset:], "main's log")
        assert redis_message in lab.redis.read_log()[redis_offset:]
        await ui.press("1")
        await finish_step(ui, 1)
        if lab.installation.is_1x:
            redis = start(lab.redis.create_client())
            request.addfinalizer(lambda: redis.config_set(BUFFER, "pubsub 32mb 8mb 60"))
            redis.config_set(BUFFER, "pubsub 256mb 128mb 60")
            await ui.press("s")
            await ui.type("1.x has no offload")
            await ui.press("enter")
        else:
            write_env_files(lab, settings)
            await restart_workers(lab, **settings)
            await finish_step(ui, 1)
        assert await to_thread(fetch_reply_mib, lab, 40) == 40
        await finish_step(ui, 1)
        await ui.wait_for_text("Webhook response too large is finished")


def is_answered_by_a_slow_main(lab):
    """Whether a caller gets the response of a run that ended before main listened for it."""
    earlier = lab.count_statuses().get("success", 0)
    [call] = lab.call_concurrently(1, kind="reply", wait=False)
    lab.wait_for(success=earlier + 1)
    with lab.redis.create_client() as redis:
        wait_until(lambda: lab.delay_server.pending_count and not redis.llen("bull:jobs:active"))
    lab.delay_server.release()
    with contextlib.suppress(TimeoutError):
        return call.result(timeout=8).is_success  # Bull polls again every 5 s.
    return False


@only_2x
async def test_a_run_that_ends_before_main_listens(lab):
    Path("hooks.cjs").write_text(SLOW_HOOK.format(url=lab.delay_server.url))
    slow = {"EXTERNAL_HOOK_FILES": Path("hooks.cjs").resolve(), HOOK_AFTER_QUEUEING: "true"}
    lab.main.kill()
    lab.start_main(slow)
    assert not is_answered_by_a_slow_main(lab)
    async with open_runbook("response-too-large", *lab.target) as ui:
        await ui.wait_for_text("its caller gets no answer?", "1 yes, 2 no")
        await ui.press("1")
        [message] = find_quoted(ui.app.screen.tracker.step.commands[0].label)
        assert message not in lab.main.read_log()
        await ui.press("2")
        await ui.wait_for_text("Let main find a run that has ended")
        fix = dict(re.findall(r"(N8N_\w+)=(\d+)", ui.text))
        lab.main.kill()  # A stop would wait 30 s for the caller.
        await to_thread(lab.start_main, slow | fix)
        assert await to_thread(is_answered_by_a_slow_main, lab)
        await finish_step(ui, 1)
        await ui.wait_for_text("Webhook response too large is finished")
        assert get_answers(ui) == {"hangs": (True, False), "dropped": (False, False)}
    assert run_cli_json("diagnose", *lab.target)[1]["verdict"] == "healthy"


@pytest.mark.parametrize(
    ("misconfiguration", "question", "message"),
    [
        ({OFFLOAD: "false"}, "offload-off", OFFLOAD),
        ({STORE_LIMIT: "1"}, "store-full", "too large for the binary-data store"),
        ({BINARY_MODE: "filesystem"}, "unreadable", "File not found"),
        ({BINARY_MODE: "default"}, "in-memory", BINARY_MODE),
    ],
    ids=["offload off", "store too small", "store not shared", "no store"],
)
@only_2x
async def test_a_reply_that_n8n_refuses(lab, misconfiguration, question, message):
    fix = {RELAY_CAP: "1", OFFLOAD: "true"}
    await restart_workers(lab, **fix | misconfiguration)
    logged = len(lab.main.read_log())
    assert await to_thread(fetch_reply_mib, lab, 2) == 0
    lab.drain()
    async with open_runbook(
        "response-too-large", *write_env_files(lab, fix | misconfiguration)
    ) as ui:
        await ui.wait_for_text("its caller gets no answer?", "1 yes, 2 no")
        await ui.press("2")
        error = await run_in_shell(await wait_for_command(ui, "The error"), PGPASSWORD=PASSWORD)
        output = error + lab.main.read_log()[logged:]
        # An earlier question must not fit this error as well.
        while (step := ui.app.screen.tracker.step).id != question:
            quoted = find_quoted(step.branch.question)
            assert quoted and not any(phrase in output for phrase in quoted)
            await ui.press("2")
        assert message in output and message in step.branch.question
        await ui.press("1")
        write_env_files(lab, fix)
        await restart_workers(lab, **fix)
        await finish_step(ui, *[1] * len(ui.app.screen.tracker.step.confirm))
        assert await to_thread(fetch_reply_mib, lab, 2) == 2
        await finish_step(ui, 1)
        await ui.wait_for_text("Webhook response too large is finished")
