from datetime import UTC, datetime, timedelta

import pytest

from advisor.analysis.worksheet.answer import SourcedAnswer
from advisor.common.errors import InputError
from advisor.procedures.progress import list_open_items
from advisor.procedures.record import Evidence, ProcedureRun, Record, RecordAnswer, StepRecord
from advisor.procedures.worksheet import build_worksheet
from tests.analysis.worksheet.cases import HEALTHY, OVERLOADED, make_context, omit_answers

NOW = datetime.now(UTC)


def make_measurements(at=NOW, **values):
    return {name: SourcedAnswer(value, "probed", at) for name, value in values.items()}


def save_worksheet(user_values, measured=None, record=None, **options):
    record = record or Record(title="n8n", created_at=NOW, created_by="lab")
    build_worksheet(
        record, make_context(), measured or {}, user_values, "lab", **options
    ).write_into(record, "lab")
    return record


def begin_cutover(record, state="done"):
    step = StepRecord(number=1, title="Back up", rationale="", state=state)
    record.procedures["cutover"] = ProcedureRun(
        title="Cutover", kind="checklist", current="backup", steps={"backup": step}
    )


def test_the_record_keeps_both_the_measured_and_the_user_value():
    record = save_worksheet(HEALTHY | {"peak": 3}, make_measurements(peak=60))
    peak = record.answers["peak"]
    assert (peak.user_value, peak.by, peak.measured, peak.source) == (3, "lab", 60, "probed")
    assert record.verdict.id == "stay-regular"
    assert save_worksheet({"peak": None}, record=record).verdict.id == "cap-first"


def test_not_switching_can_be_signed_and_says_what_to_do():
    record = save_worksheet(HEALTHY | {"peak": 30})
    assert list_open_items(record) == []
    assert record.verdict.recommendations[0].endswith("\nN8N_CONCURRENCY_PRODUCTION_LIMIT=30")


def test_open_questions_and_the_cutover_block_sign_off():
    assert "Who is paged" in list_open_items(save_worksheet(omit_answers(OVERLOADED, "owner")))[0]
    assert "'cutover' has not been started" in list_open_items(save_worksheet(OVERLOADED))[-1]


def test_a_lower_bound_is_still_one_when_read_back():
    record = save_worksheet(
        omit_answers(HEALTHY, "peak"), {"peak": SourcedAnswer(2, "history", NOW, "it spans 1 h")}
    )
    assert build_worksheet(record, make_context(), {}).evaluation.open_questions == ("peak",)


def test_a_peak_only_measurement_expires_after_30_days():
    current = make_measurements(editor=None)
    for days, is_retained in ((2, True), (31, False)):
        record = save_worksheet(
            {}, make_measurements(NOW - timedelta(days=days), editor="under-load")
        )
        assert ("editor" in build_worksheet(record, make_context(), current).answers) is is_retained


def test_an_answer_that_its_source_no_longer_confirms_is_dropped():
    assert (
        "waits"
        not in save_worksheet(
            {}, make_measurements(waits=None), save_worksheet({}, make_measurements(waits=False))
        ).answers
    )


def test_a_new_cap_resets_the_load_questions():
    answers = omit_answers(HEALTHY, "cap", "waits") | {"editor": "under-load", "peak": 30}
    record = save_worksheet(answers, make_measurements(cap="none", waits=False))
    assert build_worksheet(
        record, make_context(), make_measurements(cap="none", waits=False)
    ).is_decided
    worksheet = build_worksheet(record, make_context(), make_measurements(cap=15, waits=True))
    assert worksheet.evaluation.open_questions[0] == "editor"
    assert worksheet.setup_change == "The cap has changed from none to 15"


@pytest.mark.parametrize(("cap", "verdict"), [(10, "cap-first"), (20, "undecided")])
def test_waits_under_a_lower_cap_are_no_reason_to_switch(cap, verdict):
    user_values = omit_answers(HEALTHY, "waits") | {"cap": cap}
    assert save_worksheet(user_values, make_measurements(cap=10, waits=True)).verdict.id == verdict


@pytest.mark.parametrize(
    ("status", "days", "verdict"),
    [("pass", 1, "queue-mode"), ("fail", 1, "not-ready"), ("pass", 91, "undecided")],
)
def test_the_restore_drill_answers_for_90_days(status, days, verdict):
    record = save_worksheet({})
    at = NOW - timedelta(days=days)
    record.measurements["restore-drill"] = Evidence(
        title="Restore", status=status, summary="restored", stack="production", at=at
    )
    assert save_worksheet(omit_answers(OVERLOADED, "restored"), record=record).verdict.id == verdict


def test_the_verdict_is_locked_once_the_cutover_has_begun():
    record = save_worksheet(omit_answers(OVERLOADED, "peak"), make_measurements(peak=10))
    before = record.verdict
    begin_cutover(record)
    save_worksheet({"owner": "nobody"}, make_measurements(peak=12), record)
    assert (record.verdict, record.answers["peak"].measured) == (before, 10)
    assert record.answers["owner"].user_value == "nobody"
    assert build_worksheet(record, make_context(), {}).evaluation.verdict.id == "not-ready"

    save_worksheet({}, record=record, ignore_lock=True)
    assert record.verdict.id == "not-ready"
    assert record.timeline[-1].description.endswith("It was queue-mode.")


def test_viewing_the_cutover_does_not_lock_the_verdict():
    record = save_worksheet(OVERLOADED)
    begin_cutover(record, state="open")
    assert save_worksheet({"owner": "nobody"}, record=record).verdict.id == "not-ready"


def test_the_switch_itself_does_not_take_the_cutover_out_of_the_record():
    record = save_worksheet(omit_answers(OVERLOADED, "mode"), make_measurements(mode="regular"))
    save_worksheet({}, make_measurements(mode="queue"), record)
    assert record.verdict.requires == ["cutover"]
    assert record.answers["mode"].value == "regular"


def test_a_value_that_was_edited_wrongly_is_named():
    record = save_worksheet({})
    record.answers["peak"] = RecordAnswer(question="Peak?", user_value="many")
    with pytest.raises(InputError, match=r"a\.toml: answers\.peak\.typed: 'many' is not a whole"):
        build_worksheet(record, make_context(record_path="a.toml"), {})
