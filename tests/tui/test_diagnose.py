from tests.bull import FakeProcess, add_jobs
from tests.tui.driver import run_app


async def test_the_screen_shows_a_fault_an_outage_and_the_recovery(redis_server, start):
    start(FakeProcess(redis_server, "main"))
    add_jobs(redis_server.create_client(), [1, 2])
    async with run_app("--redis", redis_server.url, screen_id="diagnose") as ui:
        await ui.wait_for_text("No worker is connected")
        assert "2 jobs waiting" in ui.text
        redis_server.stop()
        await ui.wait_for_text("refused the connection")
        redis_server.start()
        start(FakeProcess(redis_server, "main"))
        start(FakeProcess(redis_server))
        await ui.wait_for_text("Nothing is stuck")
