from pathlib import Path

import pytest

from advisor.actions.review import verify_file
from advisor.procedures.store import RecordFile, read_record
from tests.procedures.samples import (
    allow_signers,
    generate_key,
    make_clean_record,
    make_evidence,
    make_record,
    make_record_with_warnings,
    make_step,
    seal_record,
    use_git_settings,
    write_record,
)
from tests.tui.driver import run_app


@pytest.fixture(autouse=True)
def _clear_git_key(monkeypatch):
    use_git_settings(monkeypatch)


async def test_viewing_shows_warnings_first_and_writes_nothing():
    path = write_record(make_record_with_warnings())
    path.write_text("# a reviewer's remark\n" + path.read_text())
    before = path.read_bytes()
    async with run_app("--record", path, screen_id="review") as ui:
        await ui.wait_for_text("ready to sign", "Look at these first", "being rotated")
        await ui.press("end", "r", "escape")
    assert path.read_bytes() == before


async def test_signing_with_gits_key_then_checking_it_then_reopening(monkeypatch):
    use_git_settings(
        monkeypatch, f"[gpg]\nformat = ssh\n[user]\nsigningKey = {generate_key('lab')}"
    )
    path, (_, allowed) = write_record(make_clean_record()), allow_signers("lab")
    async with run_app("--record", path, screen_id="review") as ui:
        await ui.press("s", *"lab", "enter")
        await ui.wait_for_text("unchanged since lab sealed it")
        assert verify_file(path, Path(allowed), 1)[1].status == "pass"
        await ui.press("w")
        await ui.type(allowed)
        await ui.press("enter")
        await ui.wait_for_text("with the key of lab")
        await ui.press("u", "enter")
        await ui.wait_for_text("takes a name and a reason")
        await ui.press("x", "enter")
        await ui.wait_for_text("The signatures of lab are void")
    assert read_record(path)[0].seal is None


async def test_what_changed_while_the_dialog_was_open_is_not_signed():
    path = write_record(make_clean_record())
    async with run_app("--record", path, screen_id="review") as ui:
        await ui.press("s")
        RecordFile(path).change(lambda record: setattr(record.verdict, "text", "Stay regular"))
        ui.app.session.file.reload()
        await ui.press("enter")
        await ui.wait_for_text("not signed: the record changed")
    assert read_record(path)[0].seal is None


async def test_an_open_step_blocks_sign_off_and_g_opens_it():
    path = write_record(
        make_record("isolation", plan=make_step(1, "Plan"), usage=make_step(4, "Usage", "open"))
    )
    async with run_app("--record", path, screen_id="review") as ui:
        await ui.press("s")
        await ui.wait_for_text("Not ready to sign", "step 4 (Usage) is open")
        await ui.press("escape", "g")
        assert ui.app.screen.screen_id == "procedure:isolation"


async def test_another_record_is_opened_compared_and_exported():
    write_record(seal_record(make_record_with_warnings()), "signed.toml")
    Path("signed.md").write_text("mine")
    Path("pyproject.toml").write_text("[project]")
    async with run_app(screen_id="review") as ui:
        await ui.wait_for_text("Press o to open")
        await ui.press("o")
        assert "pyproject" not in ui.text
        await ui.press("enter")
        await ui.wait_for_text("Review signed.toml", "unchanged since lab")
        write_record(make_clean_record(), "earlier.toml")
        await ui.press("d", "enter")
        await ui.wait_for_text("differences from earlier.toml")
        await ui.press("escape", "e", "enter")
        assert ui.record.seal is None
    assert Path("signed.md").read_text() == "mine"
    assert "## Look at these first" in Path("signed-2.md").read_text()


async def test_a_file_that_changes_under_the_screen_stops_showing_as_sealed():
    path = write_record(seal_record(make_clean_record()))
    async with run_app("--record", path) as ui:
        await ui.wait_for_text("unchanged since lab")
        path.write_text(path.read_text().replace("workers = 2", 'workers = "2"'))
        await ui.press("r")
        await ui.wait_for_text("changed since it was sealed")
        path.write_text("[broken")
        await ui.press("r")
        await ui.wait_for_text("not valid TOML")
        assert "unchanged since" not in ui.text


async def test_drift_against_the_connected_stack(redis_server):
    recorded = {"redis-password": make_evidence("Redis asks for a password")}
    path = write_record(
        seal_record(make_record("operations", redis=make_step(1, "Redis", evidence=recorded)))
    )
    async with run_app("--record", path, "--redis", redis_server.url) as ui:
        await ui.press("v")
        await ui.wait_for_text("drifted Redis asks for a password")
