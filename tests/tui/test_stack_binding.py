"""The TUI resumes only the records of the connected stack."""

import shutil
from pathlib import Path

import pytest

from advisor.actions.launch_options import LaunchOptions
from advisor.actions.target_options import TargetOptions
from advisor.common.errors import InputError
from advisor.procedures.store import read_record
from advisor.sources.recording import Recording
from advisor.tui.app import AdvisorApp
from tests.bull import add_jobs
from tests.cli.run import run_cli
from tests.identity_lab import retarget_proxy, start_redis_pair
from tests.lab.tcp_proxy import TcpProxy
from tests.tui.driver import Driver, run_app

RUNBOOK = "procedure:hot-worker"
CUTOVER = "procedure:cutover"
QUESTION = "Is this the same stack?"
RELEASED = Path(__file__).parents[1] / "compatibility/format-1"


@pytest.fixture
def servers(start):
    return start_redis_pair(start)


async def write_note(ui, text):
    await ui.press("n")
    await ui.type(text)
    await ui.press("enter")
    await ui.wait_for_text(text)
    return ui.app.screen.file.path


async def start_record(url, screen_id, note, *arguments):
    async with run_app("--redis", url, *arguments, screen_id=screen_id) as ui:
        return await write_note(ui, note)


def list_notes(path):
    runs = read_record(path)[0].procedures.values()
    return [step.note for run in runs for step in run.steps.values() if step.note]


@pytest.mark.parametrize("screen_id", [RUNBOOK, CUTOVER])
async def test_two_stacks_alternate_in_one_directory_behind_one_port(start, servers, screen_id):
    staging, production = servers
    tunnel = start(TcpProxy(staging.port))
    url = staging.build_url(port=tunnel.port)
    staging_path = await start_record(url, screen_id, "rehearsal")
    retarget_proxy(tunnel, production)
    async with run_app("--redis", url) as ui:
        assert len(ui.app.screen_stack) == 1
        await ui.navigate_to(screen_id)
        assert "rehearsal" not in ui.text
        production_path = await write_note(ui, "outage")
    assert (list_notes(staging_path), list_notes(production_path)) == (["rehearsal"], ["outage"])

    production.restart()
    for server_url, note in ((staging.url, "rehearsal"), (url, "outage")):
        async with run_app("--redis", server_url, screen_id=screen_id) as ui:
            await ui.wait_for_text(note)


async def test_the_last_screen_is_resumed_through_another_port(start, redis_server):
    await start_record(redis_server.url, CUTOVER, "prepared")
    url = redis_server.build_url(port=start(TcpProxy(redis_server.port)).port)
    async with run_app("--redis", url) as ui:
        await ui.wait_for_text("prepared")


async def test_with_its_servers_down_it_asks_before_it_resumes(redis_server):
    path = await start_record(redis_server.url, RUNBOOK, "earlier")
    redis_server.stop()
    content = path.read_bytes()
    async with run_app("--redis", redis_server.url, screen_id=RUNBOOK) as ui:
        await ui.wait_for_text(QUESTION, "no server here answers")
        await ui.press("enter")
        new_path = await write_note(ui, "later")
    assert path.read_bytes() == content
    assert list_notes(new_path) == ["later"]

    async with run_app("--redis", redis_server.url, screen_id=RUNBOOK) as ui:
        await ui.wait_for_text(QUESTION, new_path.name)
        await ui.press("down", "enter")
        await ui.wait_for_text("later")
        redis_server.start()
        await ui.wait_until(lambda: read_record(new_path)[0].identity, "Redis in the record")
    assert any("Confirmed that" in event.description for event in read_record(new_path)[0].timeline)


async def test_an_unanswered_question_does_not_block_diagnose(start, redis_server):
    await start_record(redis_server.url, CUTOVER, "prepared")
    async with run_app("--redis", redis_server.build_url(port=start(TcpProxy()).port)) as ui:
        await ui.wait_for_text(QUESTION)
        await ui.press("escape")
        await ui.wait_for_text("on hold n8n-cutover.toml may belong to another stack")
        await ui.navigate_to("diagnose")
        assert ui.app.screen.screen_id == "diagnose"


async def test_home_and_diagnose_open_before_a_hung_server_times_out(start, redis_server):
    await start_record(redis_server.url, CUTOVER, "prepared")
    tunnel = start(TcpProxy(redis_server.port))
    tunnel.hang()
    app = AdvisorApp(LaunchOptions(TargetOptions(redis=redis_server.build_url(port=tunnel.port))))
    async with app.run_test() as pilot:
        ui = Driver(pilot)
        await ui.wait_for_text("Plan and cut over", "connecting")
        app.open_screen("diagnose")
        await ui.wait_until(lambda: app.screen.screen_id == "diagnose")
        assert not app.session.cutover_selector.is_usable
        tunnel.resume()
        await ui.wait_until(lambda: app.session.cutover_selector.is_usable)
        await ui.wait_for_jobs()
        assert app.screen.screen_id == "diagnose"


async def test_a_named_record_of_another_stack_requires_confirmation(servers):
    staging, production = servers
    path = await start_record(staging.url, RUNBOOK, "rehearsal", "--record", "run.toml")
    content = path.read_bytes()
    async with run_app("--redis", production.url, "--record", path) as ui:
        await ui.wait_for_text(QUESTION, "run.toml belongs to another stack")
        await ui.press("enter")
        assert await write_note(ui, "outage") == Path("run.2.toml")
    assert path.read_bytes() == content


async def test_a_released_record_is_resumed_only_after_confirmation(redis_server):
    path = Path(shutil.copy(RELEASED / "record.toml", "n8n-cutover.toml"))
    run_cli("checklist", "reopen", path, "--name", "lab", "--reason", "again")
    async with run_app("--redis", redis_server.url, screen_id=CUTOVER) as ui:
        await ui.wait_for_text(QUESTION, "it does not identify its servers")
        await ui.press("down", "enter")
        assert ui.app.screen.file.path == path
    async with run_app("--redis", redis_server.url, screen_id=CUTOVER) as ui:
        assert ui.app.screen.file.path == path


async def test_a_swap_behind_the_tunnel_closes_the_record_and_pauses_the_recording(start, servers):
    production, staging = servers
    with production.create_client() as client:
        add_jobs(client, range(1, 6))
    tunnel = start(TcpProxy(production.port))
    recording = Path("queue.n8nrec")
    target = TargetOptions(redis=production.build_url(port=tunnel.port))
    async with run_app(
        launch=LaunchOptions(target, screen_id=RUNBOOK, recording_path=recording)
    ) as ui:
        path = await write_note(ui, "outage")
        file = ui.app.screen.file
        retarget_proxy(tunnel, staging)
        await ui.wait_for_text(f"The stack has changed, so {path} was closed", "not saving")
        assert len(ui.app.screen_stack) == 1
        with pytest.raises(InputError, match="Not saved"):
            file.change(lambda record: record.sections.update(foreign={}))
        retarget_proxy(tunnel, production)
        await ui.wait_for_text("production · saving")
        await ui.navigate_to(RUNBOOK)
        await ui.wait_for_text("outage")
    assert {sample.waiting for sample in Recording(recording).iter_metric_samples()} == {5, None}

    content = recording.read_bytes()
    launch = LaunchOptions(
        TargetOptions(redis=staging.url), screen_id="watch", recording_path=recording
    )
    with pytest.raises(InputError, match="belongs to another stack"):
        async with run_app(launch=launch):
            pass
    assert recording.read_bytes() == content


async def test_connecting_to_another_stack_takes_its_own_record(servers):
    staging, production = servers
    path = await start_record(staging.url, CUTOVER, "rehearsal")
    async with run_app("--redis", staging.url, screen_id=CUTOVER) as ui:
        await ui.navigate_to("sources")
        ui.app.session.connect(TargetOptions(redis=production.url))
        await ui.wait_for_text(f"{path} was closed")
        await ui.navigate_to(CUTOVER)
        await ui.wait_for_text("This stack's record is n8n-cutover.2.toml")
        assert "rehearsal" not in ui.text
