"""The cutover through the TUI, on a real n8n: from regular mode to main and two workers, signed."""

import os
import re
import shutil
from asyncio import to_thread
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import tomli_w

from tests.cli.run import run_cli
from tests.lab.n8n import ENCRYPTION_KEY, N8n
from tests.lab.process import find_free_port
from tests.lab.redis import Redis
from tests.n8n.cutover_lab import (
    TOKEN,
    accept_plan,
    finish_step,
    publish_smoke_workflows,
    run_in_shell,
    wait_for_command,
    waive_check,
    write_env_file,
)
from tests.n8n.faults import REPLY_S
from tests.tui.driver import run_app
from tests.tui.worksheet_answers import answer_worksheet

pytestmark = pytest.mark.n8n

RECORD = Path("cutover.toml")
MAIN_ENV = Path("production/main.env")
REDIS_PASSWORD = "p@ss#of$redis"


@pytest.fixture
def production(start, lab, monkeypatch):
    """`lab` is its staging stack."""
    redis = Redis(password=REDIS_PASSWORD, config=["appendonly yes"])
    production = start(N8n("regular", redis=redis))
    public_url = "WEBHOOK_URL" if production.installation.is_1x else "N8N_WEBHOOK_URL"
    production.shared_env = {public_url: production.url}
    publish_smoke_workflows(production)
    lab.publish_probes()
    production.call("file")
    production.call_concurrently(40, 1)
    production.postgres.admin.execute("ALTER ROLE n8n CREATEDB")
    keyless = {"N8N_ENCRYPTION_KEY": None, "N8N_PORT": production.port}
    write_env_file(MAIN_ENV, production, production.env | keyless)
    stacks = {
        "production": {"from": "production", "redis": f"redis://{redis.host}:{redis.port}"},
        "staging": lab.profile,
    }
    stacks["production"]["redis_password_env"] = "REDIS_PASSWORD"
    Path("advisor.toml").write_text(tomli_w.dumps({"stacks": stacks}))
    monkeypatch.setenv("REDIS_PASSWORD", REDIS_PASSWORD)
    monkeypatch.setenv("PGPASSWORD", production.database.password)
    monkeypatch.setenv("LOGNAME", "lab")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.delenv("SUDO_USER", raising=False)
    return production


async def test_from_regular_mode_to_a_signed_cutover(production, lab):
    async with run_app("--stack", "production", "--record", RECORD, size=(120, 60)) as ui:
        await decide_and_size(ui)
        await prepare_production(ui, production)
        await run_staging_drills(ui, lab)
        await finish_step(
            ui, unknown=True
        )  # minutes of history cannot show the busiest hour's calls
        await ui.press("]")
        await finish_step(ui, 1)
        await switch_to_queue_mode(ui, production)
        await ui.press("enter", "s")
        await ui.type("lab")
        await ui.press("enter")
        await ui.wait_until(lambda: ui.record.seal, "the seal")

    verified = run_cli("checklist", "verify", RECORD)
    assert verified.returncode == 0, verified.stdout
    assert "9 backed by measured evidence" in run_cli("checklist", "show", RECORD).stdout
    drift = run_cli("checklist", "verify", RECORD, "--stack", "production")
    assert drift.returncode == 0, drift.stdout
    secrets = (ENCRYPTION_KEY, REDIS_PASSWORD, production.database.password, TOKEN, str(Path.cwd()))
    assert [secret for secret in secrets if secret in RECORD.read_text()] == []
    if example := os.environ.get("SAVE_EXAMPLE_AS"):
        shutil.copy(RECORD, example)


async def decide_and_size(ui):
    await ui.wait_for_text("regular mode")
    await ui.press("enter")
    asked = await answer_worksheet(ui)
    assert not {"mode", "database"} & set(asked)
    await accept_plan(ui)


async def prepare_production(ui, production):
    for label in ("Take a backup", "Make an empty", "Restore it"):
        await run_in_shell(await wait_for_command(ui, label))
    await finish_step(ui)
    await finish_step(ui, 1)
    await ui.wait_for_text("fix or waive 1 failing check")
    home = str(production.main.directory)
    assert (
        await run_in_shell(await wait_for_command(ui, "Take the key"), N8N_USER_FOLDER=home) == ""
    )
    assert f"N8N_ENCRYPTION_KEY={ENCRYPTION_KEY}\n" in MAIN_ENV.read_text()
    await finish_step(ui, 1)


async def run_staging_drills(ui, staging):
    await finish_step(ui)
    await finish_step(ui)
    assert {
        call.status_code
        for call in await to_thread(staging.call_concurrently, 10, REPLY_S, "reply")
    } == {200}
    await run_in_shell(await wait_for_command(ui, "A burst") + " --calls 30 --yes")
    await run_in_shell(await wait_for_command(ui, "A large response") + " --yes")
    await finish_step(ui, 1)
    await run_in_shell(await wait_for_command(ui, "Measure the spread") + " --calls 20 --yes")
    await waive_check(
        ui, "No sub-workflow tree pins one worker", "the lab keeps this fan-out on purpose"
    )
    await finish_step(ui)


async def switch_to_queue_mode(ui, production):
    await ui.press("g", "home", *["down"] * 8, "enter", "m")
    await ui.type(f"{datetime.now() + timedelta(hours=1):%H:%M}")
    await ui.press("enter", "enter")
    await ui.wait_for_text("The switch", "left in the window", "roll back by")
    await run_in_shell((await wait_for_command(ui, "Record a baseline")).replace("1h", "4s"))
    await waive_check(ui, "n8n has run on Postgres for a week", "the lab is minutes old")
    await finish_step(ui)
    for label in ("Back up", "Copy them"):
        await run_in_shell(await wait_for_command(ui, label))
        await finish_step(ui, 1)

    await ui.wait_for_text("the deployment shows no worker yet")
    production.mode, plan = "queue", ui.record.plan
    write_env_file(
        MAIN_ENV, production, quote_values(production.env) | {"N8N_PORT": production.port}
    )
    ports = [find_free_port() for _ in range(plan.workers)]
    args = ["worker", f"--concurrency={plan.concurrency}"]
    for number, port in enumerate(ports, 1):
        settings = quote_values(production.env) | {"QUEUE_HEALTH_CHECK_PORT": port}
        write_env_file(
            MAIN_ENV.with_name(f"worker-{number}.env"), production, settings, " ".join(args)
        )
    await finish_step(ui)
    await finish_step(ui)

    await ui.wait_for_text("✗ fail Main runs in queue mode")
    await to_thread(production.start_main)
    await finish_step(ui)
    await ui.wait_for_text("0 workers connected, 2 needed")
    for worker in [production.spawn(args, wait=False, port=port) for port in ports]:
        await to_thread(worker.wait_ready)
    await finish_step(ui)

    await ui.wait_for_text("✗ fail A production webhook has run")
    assert (await to_thread(production.call, "vendor", REPLY_S)).status_code == 200
    assert can_open_old_file(production)
    await finish_step(ui, 1, 2)
    await run_in_shell((await wait_for_command(ui, "Run it under")).replace("48h", "6s"))
    await finish_step(ui)
    await ui.press("enter")
    await finish_step(ui)
    await ui.wait_for_text("Cutover 10/10", "Cutover is finished")


def quote_values(settings):
    return {name: f"'{value}'" for name, value in settings.items()}


def can_open_old_file(production):
    ((run,),) = production.run_sql(
        """SELECT id FROM execution_entity WHERE "workflowId" = 'labFile'"""
    )
    data = production.call_rest("GET", f"executions/{run}")["data"]
    if production.installation.is_1x:
        return '"W3si' in data  # 1.x keeps the file in the execution: a JSON list, in base64
    stored = re.search(r'filesystem-v2:[^"]+', data)[0]
    return production.http.get(
        f"{production.url}/rest/binary-data",
        params={"id": stored, "action": "download", "fileName": "invoice.json"},
        headers=production._cookie,
    ).is_success
