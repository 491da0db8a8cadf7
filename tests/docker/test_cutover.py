"""End to end on real containers: migration, switch, rollback, second switch and sign-off."""

import os
import re
import tarfile
from asyncio import to_thread
from pathlib import Path

import pytest

from tests.cli.run import run_cli, run_cli_json
from tests.docker.cutover_operator import Operator
from tests.docker.cutover_stack import SqliteStack
from tests.n8n.cutover_lab import accept_plan, waive_check
from tests.tui.driver import run_app
from tests.tui.worksheet_answers import answer_worksheet

pytestmark = pytest.mark.docker

RECORD = Path("cutover.toml")
TOO_NEW = ("n8n has run on Postgres for a week", "the lab is minutes old")


@pytest.fixture
def stack(compose_project, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    stack = SqliteStack(compose_project)
    stack.start()
    yield stack
    stack.http.close()


async def test_from_sqlite_through_a_rollback_to_a_signed_cutover(stack):
    unrelated_servers = stack.describe_unrelated_servers()
    stack.create_data("sqlite")
    async with run_app("--docker", "--record", RECORD, size=(160, 70)) as ui:
        operator = Operator(ui, stack.project)
        await move_to_postgres(operator, stack)
        await decide_and_size(ui)
        assert read_outcome() == "planned"
        await prepare_cutover(operator)
        await ui.press("enter")
        await switch_to_queue_mode(operator, stack, "queue1")
        await roll_back(operator, stack)
        assert read_outcome() == "rolled-back"
        await ui.press("t", "enter")
        await switch_to_queue_mode(operator, stack, "queue2")
        await ui.wait_for_text("after-attempt-2.n8nrec")
        await operator.skip_step("watch", "the lab does not last a day")
        await ui.press("enter")
        await operator.finish_step("production")
        await ui.press("enter", "s")
        await ui.type("lab")
        await ui.press("enter")
        await ui.wait_until(lambda: ui.record.seal, "the seal")
        assert len(ui.record.attempts) == 1

    assert read_outcome() == "switched"
    verification = run_cli("checklist", "verify", RECORD, "--docker")
    assert verification.returncode == 0, verification.stdout
    assert stack.execution_ids <= stack.list_execution_ids()
    assert stack.stages == ["sqlite", "postgres", "queue1", "rolledback", "queue2"]
    for stage in stack.stages:
        stack.assert_credential_works(stage)
        stack.assert_file_is_read(f"{stage}-end")
    assert stack.describe_unrelated_servers() == unrelated_servers
    assert_secrets_stay_private(stack, operator)


def read_outcome():
    (record,) = run_cli_json("checklist", "show", RECORD)[1]["records"]
    return record["outcome"]


def assert_secrets_stay_private(stack, operator):
    secrets = re.findall(r"(?:KEY|PASSWORD|TOKEN)=(.+)", Path("prod.env").read_text())
    assert len(secrets) == 6
    overlays = [path.read_text() for path in Path().glob("compose.*")]
    text = "\n".join([RECORD.read_text(), *operator.output, *overlays])
    assert [secret for secret in secrets if secret in text] == []
    backups = [path for path in Path("n8n-backups").iterdir() if path.name != ".gitignore"]
    assert {path.stat().st_mode & 0o777 for path in backups} == {0o600}
    assert "n8n-backups" not in stack.project.run_shell("git add --dry-run .").stdout


async def enter_stage(stack, stage):
    """Checks that the previous stage's file is readable, then creates data for `stage`."""
    await to_thread(stack.assert_file_is_read, f"{stack.stages[-1]}-next")
    await to_thread(stack.create_data, stage)


async def move_to_postgres(operator, stack):
    await operator.ui.navigate_to("procedure:sqlite-to-postgres")
    await operator.run_commands("Add a password", "Write a Postgres", "Pull its image")
    await operator.finish_step("database")
    await operator.run_commands("Stop it", "Copy its folder")
    (archive,) = Path("n8n-backups").glob("*.tar")
    with tarfile.open(archive) as files:
        assert {".n8n/config", ".n8n/database.sqlite"} <= {*files.getnames()}
    await operator.finish_step("stop")
    await operator.run_commands("Export")
    await operator.finish_step("export")
    await operator.run_commands("Bring Postgres", "Import")
    await operator.finish_step("import")
    await operator.run_commands("On the new database")
    await operator.finish_step("counters")
    await operator.run_commands("Start it")
    await to_thread(stack.project.wait_until_ready, "app")
    await enter_stage(stack, "postgres")
    await operator.finish_step("start")
    await waive_check(operator.ui, *TOO_NEW)
    await operator.finish_step("week")


async def decide_and_size(ui):
    await ui.navigate_to("worksheet")
    await answer_worksheet(ui)
    await accept_plan(ui)


async def prepare_cutover(operator):
    await operator.run_commands("Take a backup", "Make an empty", "Restore it", "Drop the scratch")
    await operator.finish_step("postgres")
    await operator.run_commands("Add a password", "Write a Redis", "Start Redis")
    await operator.finish_step("redis")
    await operator.ui.wait_for_text("fix or waive 1 failing check")
    await operator.run_commands("Take the key")
    await operator.finish_step("key")
    for step_id in ("staging", "worker", "load", "spread"):
        await operator.skip_step(step_id, "not rehearsed")
    await operator.finish_step("ingress", unknown=True)  # Minutes of history have no busiest hour.
    await operator.ui.press("]")
    await operator.finish_step("way-back")
    await operator.wait_for_step("production")


async def switch_to_queue_mode(operator, stack, stage):
    await operator.wait_for_step("recheck")
    await waive_check(operator.ui, *TOO_NEW)
    await operator.finish_step("recheck")
    await operator.run_commands("Back up")
    await operator.finish_step("backup")
    await operator.run_commands("Copy them")
    await operator.finish_step("keep")
    await operator.run_commands("Add a token", "Write the plan")
    await operator.ui.wait_for_text("restart pending")
    await operator.finish_step("configure")
    await operator.finish_step("quiet")
    await operator.ui.wait_for_text("✗ fail Main runs in queue mode")
    await operator.run_commands("Restart it")
    await operator.finish_step("main")
    await operator.run_commands("Start the planned fleet")
    await operator.finish_step("workers")

    await to_thread(stack.set_published, "schedule", True)
    await enter_stage(stack, stage)
    hostname = (await to_thread(stack.call_webhook, "code"))["hostname"]
    assert "runner" in stack.project.run_shell(f"docker ps --filter id={hostname}").stdout
    await operator.finish_step("prove")
    await to_thread(stack.set_published, "schedule", False)


async def roll_back(operator, stack):
    await operator.ui.press("b")
    await operator.run_commands("Stop main")
    await operator.finish_step("intake")
    await operator.wait_for_step("workers")
    await operator.run_commands("Stop them")
    await operator.finish_step("workers")
    await operator.finish_step("clear")
    await operator.run_commands("Take queue mode out")
    assert "✓ pass Main runs in regular mode" not in operator.ui.text
    await operator.run_commands("Then start main")
    await operator.finish_step("main")
    await to_thread(stack.project.wait_until_ready, "app")
    await enter_stage(stack, "rolledback")
    await operator.finish_step("prove")
