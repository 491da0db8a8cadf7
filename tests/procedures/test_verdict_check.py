from pathlib import Path

import pytest

from advisor.actions.evidence import save_measurements
from advisor.actions.records import open_record
from advisor.analysis.engine.check_result import CheckResult
from advisor.procedures.document import to_document
from advisor.procedures.record import Seal, Signature
from advisor.procedures.signing import compute_digest
from advisor.procedures.tracker import get_timestamp
from advisor.procedures.verdict_check import find_verdict_mismatch
from advisor.procedures.worksheet import build_worksheet
from tests.analysis.worksheet.cases import HEALTHY, OVERLOADED, make_context
from tests.procedures.attempt_steps import run_procedure
from tests.procedures.samples import CommandLine, generate_key, write_record
from tests.tui.driver import run_app

PATH = Path("record.toml")
SIGN = ("sign", PATH, "--name=reviewer", "--no-key")


@pytest.fixture
def checklist(capsys):
    return CommandLine(capsys, "checklist")


def save_answers(file, answers):
    file.change(
        lambda data: build_worksheet(data, make_context(), {}, answers, "lab").write_into(
            data, "lab"
        )
    )
    return file


def save_drill(file, status):
    save_measurements(file, {"restore-drill": CheckResult(status, "restored in 3 s")}, "production")


def read_file_states():
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path().glob("*.toml*")}


def assert_refused_unwritten(checklist, expected_text):
    before = read_file_states()
    code, text = checklist(*SIGN)
    assert (code, expected_text in text) == (1, True), text
    assert read_file_states() == before


def test_a_verdict_that_its_answers_give_is_signed(checklist):
    save_answers(open_record(PATH), HEALTHY)
    assert checklist(*SIGN)[0] == 0


def test_two_concurrent_saves_cannot_seal_a_stale_verdict(checklist):
    first = save_answers(open_record(PATH), HEALTHY | {"ops-hours": 0})
    second = open_record(PATH)
    save_answers(first, {"restarts": True})
    save_answers(second, {"ops-hours": 8})
    assert second.record.verdict.id == "stay-regular"
    assert_refused_unwritten(checklist, 'the answers give "Switch to queue mode". Open Decide')
    assert save_answers(second, {}).record.verdict.id == "queue-mode"


@pytest.mark.parametrize(
    ("answers", "edit", "expected_text"),
    [
        (HEALTHY, lambda data: data["answers"]["restarts"].update(typed=True), "the answers give"),
        (HEALTHY, lambda data: data["answers"].pop("restarts"), "no longer give it"),
        (
            HEALTHY,
            lambda data: data["verdict"].update(text="Switch to queue mode."),
            "the answers give",
        ),
        (HEALTHY, lambda data: data["answers"]["peak"].update(typed="many"), "answers.peak.typed"),
        (OVERLOADED, lambda data: data["verdict"].pop("requires"), "also require the checklist"),
    ],
)
def test_an_edit_by_hand_is_refused(checklist, answers, edit, expected_text):
    document = to_document(save_answers(open_record(PATH), answers).record)
    edit(document)
    write_record(document)
    assert_refused_unwritten(checklist, expected_text)


async def test_the_review_screen_refuses_and_leads_to_the_worksheet():
    file = save_answers(open_record(PATH), HEALTHY)
    file.change(lambda record: setattr(record.answers["restarts"], "user_value", True))
    async with run_app("--record", PATH, screen_id="review") as ui:
        await ui.press("s")
        await ui.wait_for_text("Not ready to sign", "the answers give")
        await ui.press("escape", "g")
        await ui.wait_for_text("Decide", "The record still says")


def test_a_stale_verdict_that_is_already_sealed_verifies_but_takes_no_signature(checklist):
    record = save_answers(open_record(PATH), HEALTHY).record
    record.answers["restarts"].user_value = True
    record.seal = Seal(name="lab", at=get_timestamp(), digest="")
    record.signatures = [Signature(name="lab", role="", at=get_timestamp())]
    record.seal.digest = compute_digest(to_document(record))
    assert checklist("verify", write_record(record))[0] == 0
    assert_refused_unwritten(checklist, "Reopen the record")


def test_sign_leaves_a_sealed_file_whose_edit_parsing_hides(checklist):
    save_answers(open_record(PATH), HEALTHY)
    checklist("sign", PATH, "--name=lab", "--no-key")
    PATH.write_text(f"voided = []\n{PATH.read_text()}")
    assert_refused_unwritten(checklist, "changed since it was sealed")


def test_sign_leaves_a_file_with_an_invalid_signature(checklist):
    save_answers(open_record(PATH), HEALTHY)
    checklist("sign", PATH, "--name=lab", "--key", generate_key("lab"))
    document = to_document(open_record(PATH).record) | {"title": "Edited"}
    document["seal"]["digest"] = compute_digest(document)
    write_record(document)
    assert_refused_unwritten(checklist, "does not fit this content")


@pytest.mark.parametrize("is_cutover_started", [False, True])
@pytest.mark.parametrize(("status", "verdict"), [("pass", "queue-mode"), ("fail", "not-ready")])
def test_only_a_passed_drill_replaces_an_earlier_no(status, verdict, is_cutover_started):
    file = save_answers(open_record(PATH), OVERLOADED | {"restored": False})
    if is_cutover_started:
        run_procedure(file, "cutover", until="redis")
    save_drill(file, status)
    record = open_record(PATH).record
    assert (record.answers["restored"].value, record.verdict.id) == (status == "pass", verdict)
    assert find_verdict_mismatch(record, get_timestamp()) is None


def test_a_no_that_is_typed_after_the_drill_overrules_it():
    file = save_answers(open_record(PATH), OVERLOADED)
    save_drill(file, "pass")
    save_answers(save_answers(file, {"restored": False}), {})
    assert (file.record.answers["restored"].is_overridden, file.record.verdict.id) == (
        True,
        "not-ready",
    )


def test_a_sealed_verdict_with_an_earlier_wording_takes_another_signature(checklist):
    record = save_answers(open_record(PATH), HEALTHY).record
    record.verdict.text = "An earlier title. An earlier reason."
    record.seal = Seal(name="lab", at=get_timestamp(), digest="")
    record.seal.digest = compute_digest(to_document(record))
    write_record(record)
    assert checklist(*SIGN)[0] == 0
