from advisor.actions.demo import get_recording_path
from advisor.actions.launch_options import LaunchOptions
from advisor.actions.target_options import TargetOptions
from advisor.actions.watch import Watch
from advisor.analysis.watch.time_series import TimeSeries
from advisor.sources.recording import Recording
from tests.lab.redis import Redis
from tests.recorded import make_backlog_snapshot, write_recording
from tests.snapshots import (
    make_database,
    make_executions,
    make_job,
    make_queue,
    make_redis,
    make_row,
    make_snapshot,
)
from tests.tui.blocking import block_calls
from tests.tui.driver import run_app

TITLES = (
    "Queue depth",
    "Worker CPU",
    "Main CPU",
    "Wait + run time",
    "DB connections",
    "Redis memory",
    "Stalled jobs",
    "Webhook errors",
)


async def test_eight_metrics_and_the_active_jobs_fit_a_small_terminal():
    async with run_app("--replay", get_recording_path("overload"), screen_id="watch") as ui:
        await ui.wait_for_text("RECORDING", "climbing", *TITLES)
        await ui.press("j", "j", "j")
        await ui.wait_for_text("waits", "runs", "p95")
        await ui.press("end")
        await ui.wait_for_text("2 workers connected", "Sync orders")


async def test_a_recording_is_played_and_the_other_screens_follow(tmp_path):
    path = write_recording(
        tmp_path / "r", [make_backlog_snapshot(5 * n, 10 * n, n) for n in range(4)]
    )
    async with run_app("--replay", path, screen_id="watch") as ui:
        await ui.wait_for_text("30 waiting", "paused 03:00:15")
        await ui.press("left", "left")
        await ui.wait_for_text("10 waiting", "paused 03:00:05")
        await ui.wait_until(lambda: ui.app.session.get_context().snapshot.queue.waiting == 10)
        await ui.press("space")
        await ui.wait_for_text("30 waiting", "paused 03:00:15")


async def test_a_live_server_is_reconnected_and_recorded(redis_server, tmp_path):
    launch = LaunchOptions(
        TargetOptions(redis=redis_server.url), screen_id="watch", recording_path=tmp_path / "r"
    )
    async with run_app(launch=launch, size=(200, 50)) as ui:
        await ui.wait_for_text("Queue depth empty", "DB connections no source")
        redis_server.stop()
        await ui.press("r")
        await ui.wait_for_text("Queue depth not seen")
        redis_server.start()
        with redis_server.create_client() as client:
            client.set("bull:jobs:id", 2)
            client.lpush("bull:jobs:wait", 1, 2)
        await ui.press("r")
        await ui.wait_for_text("2 waiting", "Redis did not answer for")
    assert {0, None, 2} == {
        sample.waiting for sample in Recording(tmp_path / "r").iter_metric_samples()
    }


async def test_a_workflows_name_stays_text(tmp_path):
    name = "[bold]Pay[/] \x1b[31m$(now)"
    rows = make_executions(make_row(1, "running", started=0, workflow_name=name))
    latest = make_snapshot(
        5,
        redis=make_redis(make_queue(active_jobs=[make_job(1, taken=0)])),
        database=make_database(rows),
    )
    path = write_recording(tmp_path / "r", [latest])
    async with run_app("--replay", path, screen_id="watch", size=(200, 50)) as ui:
        await ui.wait_for_text("[bold]Pay[/] \ufffd[31m$(now)")


async def test_with_no_target_it_says_what_to_give():
    async with run_app(screen_id="watch") as ui:
        await ui.wait_for_text("unknown", "give --redis")


async def test_stale_charts_are_marked_until_the_new_ones_are_ready(tmp_path, monkeypatch):
    path = write_recording(
        tmp_path / "r", [make_backlog_snapshot(5 * n, 10 * n, n) for n in range(4)]
    )
    async with run_app("--replay", path, screen_id="watch") as ui:
        await ui.wait_for_text("30 waiting")
        assert "Below is still" not in ui.text
        with block_calls(monkeypatch, Watch, "replay"):
            await ui.pilot.press("left")
            await ui.wait_for_text("Below is still 03:00:15", "30 waiting", "paused 03:00:10")
        await ui.wait_for_text("20 waiting")
        assert "Below is still" not in ui.text


def test_going_back_and_forth_gives_the_trend_of_playing_from_the_start(tmp_path):
    snapshots = [make_backlog_snapshot(5 * n, n % 37, n) for n in range(450) if not 200 < n < 230]
    recording, watch = Recording(write_recording(tmp_path / "r", snapshots)), Watch()
    for step in (0, -30, -250, 200, -400, 420):
        recording.step(step)
        watch.replay(recording)
        expected = TimeSeries(recording.iter_metric_samples(until=recording.position.timestamp()))
        for part in ("points", "recent", "gaps", "observed_s"):
            assert getattr(watch.series, part) == getattr(expected, part)


async def test_another_stack_gets_charts_of_its_own_and_ends_the_recording(start, tmp_path):
    first, second = start(Redis()), start(Redis())
    for server, jobs in ((first, [1, 2, 3]), (second, [])):
        with server.create_client() as client:
            client.set("bull:jobs:id", 3)
            for job_id in jobs:
                client.lpush("bull:jobs:wait", job_id)
    launch = LaunchOptions(
        TargetOptions(redis=first.url), screen_id="watch", recording_path=tmp_path / "r"
    )
    async with run_app(launch=launch) as ui:
        await ui.wait_for_text("3 waiting")
        ui.app.session.connect(TargetOptions(redis=second.url))
        await ui.wait_for_text("Queue depth empty", "production · live", "to another stack")
    assert {sample.waiting for sample in Recording(tmp_path / "r").iter_metric_samples()} == {3}
