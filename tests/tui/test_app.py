import threading
from pathlib import Path

import pytest

from advisor.actions.poller import Poller
from advisor.actions.target_options import TargetOptions
from advisor.common.errors import InputError
from advisor.common.log import report_crash
from advisor.reports.document import Item
from advisor.tui.screen_registry import SCREENS
from advisor.tui.widgets.dialogs import TextDialog
from tests.lab.history import make_history, store_history
from tests.lab.process import wait_until
from tests.lab.redis import Redis
from tests.lab.tables import create_tables
from tests.lab.tcp_proxy import TcpProxy
from tests.recorded import write_recording
from tests.snapshots import REFUSED, make_process, make_snapshot
from tests.tui.driver import run_app


async def test_every_screen_opens_with_no_connection_and_writes_nothing():
    async with run_app() as ui:
        await ui.wait_for_text("Plan and cut over", "Diagnose", "Review", "not connected")
        for name in SCREENS:
            await ui.navigate_to(name)
            assert ui.app.screen.screen_id == name
            await ui.press("question_mark")
            assert isinstance(ui.app.screen, TextDialog)
            await ui.press("escape", "escape")
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--redis", "http://localhost"], "redis://"),
        (["--record", "no/folder.toml"], "there is no folder no"),
        (["--checklist", "absent.toml"], "absent.toml: No such file"),
        (["--staging", "absent"], "no stack named 'absent'"),
    ],
)
async def test_bad_input_ends_the_app_with_its_cause(args, message):
    with pytest.raises(InputError, match=message):
        async with run_app(*args):
            pass


async def test_keys_work_while_a_server_does_not_respond(start):
    async with run_app() as ui:
        ui.app.session.connect(TargetOptions(redis=f"redis://127.0.0.1:{start(TcpProxy()).port}"))
        await ui.press("j", "j", "k")
        assert ui.app.screen.query_one("Menu").current_id == "sizing"
        await ui.wait_for_text("Redis ✗ timed out")


async def test_a_frozen_disconnected_or_stopped_server_is_shown_as_failed(start, database):
    redis = start(Redis())
    tunnel = start(TcpProxy(redis.port))
    target = ["--redis", redis.build_url(port=tunnel.port), *create_tables(database).target]
    async with run_app(*target) as ui:
        for disrupt, restore in (
            (redis.freeze, redis.thaw),
            (tunnel.hang, tunnel.resume),
            (redis.stop, redis.start),
        ):
            await ui.wait_for_text("Redis ✓ read")
            disrupt()
            await ui.wait_for_text("Redis ✗", "Database ✓ read")
            restore()
            await ui.press("r")
        await ui.wait_for_text("Redis ✓ read")


async def test_connecting_from_sources_hides_the_password(start):
    redis = start(Redis(password="hunter2"))
    async with run_app(screen_id="sources") as ui:
        await ui.press("c", *["down"] * 4)
        ui.app.focused.value = redis.url
        await ui.press("enter")
        await ui.wait_for_text("✓ read Redis")
        await ui.press("c")
        assert "hunter2" not in ui.text
        await ui.press("enter")
        await ui.wait_for_text("✓ read Redis")


async def test_a_long_report_scrolls_to_its_end():
    async with run_app() as ui:
        await ui.app.push_screen(TextDialog("Long", [Item(f"line {n}.") for n in range(5000)]))
        await ui.wait_for_text("line 0.")
        await ui.press("end")
        await ui.wait_for_text("line 4999.")


async def test_a_crash_prints_no_local_variable(capsys):
    def raise_crash():
        password = "hunter" + "2"
        raise RuntimeError(f"lost redis://:{password}@cache")

    with pytest.raises(RuntimeError):
        async with run_app() as ui:
            ui.app.job_runner.submit_job(raise_crash, print)
            await ui.wait_until(lambda: False)
    report_crash(ui.app.crash)
    printed = capsys.readouterr().err
    assert "RuntimeError" in printed and "in raise_crash" in printed
    assert "lost" not in printed
    assert "hunter2" not in printed


def test_the_poller_rereads_a_file_that_is_edited_or_deleted(redis_server):
    path, changed = Path("main.env"), threading.Event()
    path.write_text("N8N_PORT=1\n")
    poller = Poller(TargetOptions(from_paths=(path,)), changed.set)
    poller.start()
    assert changed.wait(10)
    path.write_text(
        "N8N_PORT=1\nEXECUTIONS_MODE=queue\n"
        f"QUEUE_BULL_REDIS_HOST=127.0.0.1\nQUEUE_BULL_REDIS_PORT={redis_server.port}\n"
    )
    poller.poll_now()
    wait_until(lambda: hasattr(poller.get_context().snapshot.redis, "queues"), "Redis is read")
    path.unlink()
    poller.poll_now()
    wait_until(
        lambda: "main.env" in getattr(poller.get_context().deployment, "detail", ""),
        "an unavailable fact",
    )
    poller.close()


def test_the_poller_rereads_the_history_once_the_database_is_filled(database):
    poller = Poller(TargetOptions(postgres=database.url), lambda: None)

    def poll_history():
        poller.poll_now()
        return poller.get_context().history

    poller.start()
    poller.request_facts("history")
    wait_until(
        lambda: "no n8n tables" in str(poll_history()) and poller.samples, "an unavailable fact"
    )
    tables = create_tables(database)
    wait_until(lambda: hasattr(poll_history(), "runs"), "an empty history")
    store_history(tables, make_history([0, 60], 1))
    wait_until(lambda: len(poll_history().runs) == 2, "the imported runs")
    poller.close()


async def test_enter_is_handled_after_the_keys_before_it():
    async with run_app(screen_id="sizing") as ui:
        await ui.send_burst("3", "enter")
        await ui.wait_until(lambda: ui.record.plan, "the plan")
        assert ui.record.plan.workers == 3
        await ui.press("enter", "n")
        await ui.send_burst(*"2.41.1", "enter")
        assert ui.record.procedures["cutover"].steps["postgres"].note == "2.41.1"


async def test_an_unreachable_worker_shows_beside_a_ready_main(tmp_path):
    processes = (make_process(), make_process("worker", ready=REFUSED))
    path = write_recording(tmp_path / "r", [make_snapshot(processes=processes)])
    async with run_app("--replay", path) as ui:
        await ui.wait_for_text("n8n ! in part", "1 process not ready")
