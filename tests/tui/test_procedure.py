from datetime import datetime, timedelta
from pathlib import Path

from advisor.actions.records import open_record
from advisor.procedures.record import Evidence
from advisor.procedures.tracker import get_timestamp
from tests.lab.redis import Redis
from tests.tui.driver import run_app

CUTOVER = "procedure:cutover"


def get_step(ui, name):
    return ui.record.procedures["cutover"].steps[name]


async def test_checks_rerun_automatically_and_a_failing_one_needs_a_waiver(start):
    redis = start(Redis(config=["maxmemory 1gb", "maxmemory-policy allkeys-lru", "appendonly yes"]))
    async with run_app("--redis", redis.url, screen_id=CUTOVER, size=(100, 50)) as ui:
        await ui.press("]", "1")
        await ui.wait_for_text("✗ fail Redis never evicts jobs", "fix or waive 2 failing checks")
        redis.create_client().config_set("maxmemory-policy", "noeviction")
        await ui.wait_for_text("✓ pass Redis never evicts jobs")
        await ui.press("d")
        assert get_step(ui, "redis").state == "open"
        await ui.press("w", "enter")
        await ui.wait_for_text("Give a reason")
        await ui.type("loopback only")
        await ui.press("enter", "d")
        done = get_step(ui, "redis")
        assert (done.state, done.waivers["redis-password"].reason) == ("done", "loopback only")
        assert {evidence.stack for evidence in done.evidence.values()} == {"production"}
        await ui.wait_for_text("step 3 of 10", "Cutover 1/10")


async def test_unavailable_evidence_is_confirmed_and_saved_as_unknown():
    async with run_app(screen_id=CUTOVER) as ui:
        await ui.press("d")
        await ui.wait_for_text("Done without this evidence?")
        await ui.press("escape")
        assert get_step(ui, "postgres").state == "open"
        await ui.press("d", "enter")
        assert {evidence.status for evidence in get_step(ui, "postgres").evidence.values()} == {
            "unknown"
        }


async def test_it_resumes_at_the_same_step_with_nothing_lost():
    async with run_app(screen_id=CUTOVER) as ui:
        await ui.press("]", "]", "]", "s", "enter", "n")
        await ui.type("[red]ask[/] first")
        await ui.press("enter")
    async with run_app() as ui:
        await ui.wait_for_text("step 5 of 10", "[red]ask[/] first")
        assert get_step(ui, "staging").reason == "not rehearsed"


async def test_a_drills_result_arrives_while_the_step_is_open():
    evidence = Evidence(
        title="Restored", status="pass", summary="in 3 s", stack="production", at=get_timestamp()
    )
    async with run_app(screen_id=CUTOVER, size=(100, 50)) as ui:
        drill = open_record(Path("n8n-cutover.toml"))
        drill.change(lambda record: record.measurements.update({"restore-drill": evidence}))
        await ui.wait_for_text("✓ pass Restored (production) in 3 s")


async def test_the_header_shows_the_window_and_the_rollback_deadline():
    end = (datetime.now() + timedelta(hours=2, minutes=31)).replace(second=0)
    async with run_app(screen_id=CUTOVER) as ui:
        await ui.press("m")
        await ui.type(f"{end:%H:%M}")
        await ui.press("enter")
        await ui.wait_for_text("2 h ", "left in the window", f"{end - timedelta(minutes=15):%H:%M}")
        await ui.press("m", "down")
        await ui.type("600")
        await ui.press("enter")
        await ui.wait_for_text("too late to roll back")


async def test_b_opens_the_rollback_and_viewing_it_records_nothing():
    async with run_app(screen_id=CUTOVER) as ui:
        await ui.press("b")
        await ui.wait_for_text("Rollback, step 1", "Stop what adds jobs")
        await ui.press("escape", "escape")
        await ui.navigate_to("review")
        assert "Rollback" not in ui.text


async def test_a_command_is_copied_unwrapped():
    Path("compose.yaml").write_text("services:\n  n8n:\n    image: n8nio/n8n:2.41.1\n")
    async with run_app("--from", "compose.yaml", screen_id=CUTOVER) as ui:
        await ui.press("]", "]", "y")
        assert "docker compose" in ui.app.clipboard
        assert "exec -T n8n node" in ui.app.clipboard
        assert "\n" not in ui.app.clipboard


async def test_step_9_waits_for_its_sequence():
    async with run_app(screen_id=CUTOVER) as ui:
        await ui.press("g", *["down"] * 8, "enter", "d")
        await ui.wait_for_text("Not done yet: finish this step's sequence")
        await ui.press("enter")
        await ui.wait_for_text("The switch, step 1 of 9")


async def test_checks_that_are_unknown_for_one_reason_give_it_once():
    async with run_app(screen_id=CUTOVER, size=(100, 50)) as ui:
        await ui.press("]")
        await ui.wait_for_text("? unknown 6 checks", "Redis never evicts jobs")
        assert ui.text.count("give --redis") == 1


async def test_the_rollback_outline_can_be_read_without_starting_it():
    async with run_app(screen_id="procedure:rollback", size=(100, 100)) as ui:
        steps = ui.app.screen.procedure.steps
        await ui.press("a")
        await ui.wait_for_text(*(step.title for step in steps))
        assert "rollback" not in ui.record.procedures
