"""What the rollback and the move to Postgres promise, on a real n8n."""

import os
import shlex
from asyncio import to_thread
from pathlib import Path

import pytest

from tests.lab.instance import build_environment
from tests.lab.n8n import N8n
from tests.lab.postgres import Postgres
from tests.lab.process import wait_until
from tests.n8n.cutover_lab import finish_step, run_in_shell, wait_for_command, write_env_file
from tests.tui.driver import run_app

pytestmark = pytest.mark.n8n

MAIN_ENV = Path("main.env")


async def test_a_rollback_with_no_worker_lists_what_is_stranded_and_is_right(start):
    lab = start(N8n(workers=1, concurrency=2, env={"N8N_GRACEFUL_SHUTDOWN_TIMEOUT": "1"}))
    write_env_file(MAIN_ENV, lab, lab.env | {"N8N_PORT": lab.port})
    lab.call_concurrently(5, 600)
    lab.wait_for(running=2, new=3)
    lab.workers[0].kill()
    target = ["--from", MAIN_ENV, "--redis", lab.redis.url]
    async with run_app(*target, screen_id="procedure:rollback", size=(120, 60)) as ui:
        await to_thread(lab.main.stop)
        await finish_step(ui, 1)
        await ui.wait_for_text(
            "3 never started, 2 ran in part", "Has the queue drained? No (probes)"
        )
        listed = await run_in_shell(
            await wait_for_command(ui, "List"), PGPASSWORD=lab.database.password
        )
        assert "(5 rows)" in listed
        await finish_step(ui)
        await finish_step(ui)
        await run_in_shell(await wait_for_command(ui, "Fix: Redis holds no job"))
        await finish_step(ui)
        lab.mode = "regular"
        write_env_file(MAIN_ENV, lab, lab.env | {"N8N_PORT": lab.port})
        await to_thread(lab.start_main)
        wait_until(
            lambda: lab.delay_server.release() or lab.count_statuses().get("success") == 3, "3 runs"
        )
        assert lab.count_statuses() == {"success": 3, "running": 2}
        await finish_step(ui)
        await to_thread(lab.call)
        await finish_step(ui)
        await ui.wait_for_text("Rollback is finished")


async def test_sqlite_moves_to_postgres_by_the_commands_shown(start, monkeypatch):
    lab, postgres = start(N8n("regular", sqlite=True)), start(Postgres())
    lab.call_concurrently(3)
    lab.drain()
    new = postgres.create_database("n8n", postgres.create_role("n8n")).copy_with(user="n8n")
    postgres.admin.execute("GRANT SET ON PARAMETER session_replication_role TO n8n")

    async def run_n8n(label, env=None):
        """With `n8n` on the path and main's variables set, as on main's own host."""
        variables = build_environment(lab.installation, lab.main.directory, lab.env | (env or {}))
        del variables["PATH"]
        await run_in_shell(await wait_for_command(ui, label), **variables, PGPASSWORD=new.password)

    script = Path("bin/n8n").absolute()
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, lab.installation.command))} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")

    settings = lab.env | {"N8N_PORT": lab.port}
    write_env_file(MAIN_ENV, lab, settings | {"DB_SQLITE_DATABASE": lab.sqlite})
    async with run_app(
        "--from", MAIN_ENV, screen_id="procedure:sqlite-to-postgres", size=(120, 60)
    ) as ui:
        await finish_step(ui, 1)
        await to_thread(lab.main.stop)
        await finish_step(ui, 1)
        await run_n8n("Export")
        await finish_step(ui, 1)
        write_env_file(MAIN_ENV, lab, settings | new.env)
        await run_n8n("Import", new.env)
        await ui.wait_for_text("✓ pass Postgres holds what SQLite held")
        await finish_step(ui)
        await run_in_shell(
            await wait_for_command(ui, "On the new database"), PGPASSWORD=new.password
        )
        await finish_step(ui, 1)
        await to_thread(lab.start_main, new.env)
        assert (await to_thread(lab.call)).status_code == 200
        await finish_step(ui, 1, 2)
        await ui.wait_for_text("Run there for a week")
