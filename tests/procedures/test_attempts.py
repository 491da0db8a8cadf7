from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest

from advisor.actions.evidence import save_watch_result
from advisor.actions.records import open_record
from advisor.actions.review import sign_record, verify_file
from advisor.analysis.engine.check_result import CheckResult
from advisor.common.errors import InputError
from advisor.procedures import tracker as tracker_module
from advisor.procedures.attempts import WATCH_MEASUREMENT
from advisor.procedures.document import to_document
from advisor.procedures.drift import iter_baseline
from advisor.procedures.outcome import derive_outcome
from advisor.procedures.record import Decision, MaintenanceWindow
from advisor.procedures.signing import get_sign_off_blockers
from advisor.procedures.store import read_record
from advisor.procedures.tracker import Tracker, get_timestamp
from tests.procedures.attempt_steps import (
    build_tracker,
    complete_step,
    finish_switch,
    prepare_cutover,
    roll_back_first_attempt,
    run_procedure,
)
from tests.procedures.samples import CommandLine, generate_key, write_record

PATH = Path("record.toml")
EXAMPLE = Path(__file__).parents[1] / "compatibility/0.2.0/signed-cutover.toml"


@pytest.fixture
def file():
    return open_record(PATH)


@pytest.fixture
def checklist(capsys):
    return CommandLine(capsys, "checklist")


@pytest.fixture(params=[0, 60], ids=["within one second", "minutes apart"])
def legacy_tracker(request, monkeypatch):
    """As in release 0.2.0, a rollback freezes no step."""
    monkeypatch.setattr(Tracker, "is_step_frozen", False)
    start, ticks = get_timestamp() - timedelta(days=1), count()
    monkeypatch.setattr(
        tracker_module,
        "get_timestamp",
        lambda: start + timedelta(seconds=request.param * next(ticks)),
    )


def start_next_attempt(file):
    build_tracker(file, "switch").start_next_attempt()


def list_baseline_checks(file):
    return {name for name, evidence in iter_baseline(file.record) if evidence.stack == "production"}


def test_the_outcome_follows_switch_rollback_and_retry(file):
    prepare_cutover(file)
    build_tracker(file, "switch").begin()
    assert derive_outcome(file.record) == "planned"
    run_procedure(file, "switch", until="prove")
    assert derive_outcome(file.record) == "in-progress"
    run_procedure(file, "rollback")
    assert derive_outcome(file.record) == "rolled-back"
    build_tracker(file, "switch").begin()
    assert derive_outcome(file.record) == "rolled-back"
    start_next_attempt(file)
    assert derive_outcome(file.record) == "in-progress"
    finish_switch(file)
    assert derive_outcome(read_record(PATH)[0]) == "switched"


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({}, "not-switching"),
        ({"requires": ["cutover"]}, "planned"),
        ({"open_questions": ["Peak?"]}, "planned"),
    ],
)
def test_without_an_attempt_the_verdict_gives_the_outcome(file, parts, expected):
    file.record.verdict = Decision(id="any", text="Any", **parts)
    assert derive_outcome(file.record) == expected


def test_a_rollback_that_was_opened_or_skipped_through_ends_nothing(file):
    prepare_cutover(file)
    finish_switch(file)
    rollback = build_tracker(file, "rollback")
    rollback.begin()
    assert derive_outcome(file.record) == "switched"
    while not rollback.is_finished:
        rollback.skip_step("only reading", {})
    assert derive_outcome(file.record) == "switched"
    with pytest.raises(InputError, match="has not ended"):
        start_next_attempt(file)


def test_an_unfinished_rollback_is_in_progress_and_cannot_be_signed(file):
    prepare_cutover(file)
    finish_switch(file)
    run_procedure(file, "rollback", until="main")
    assert derive_outcome(file.record) == "in-progress"
    assert get_sign_off_blockers(file.record)
    assert "queue-mode" not in list_baseline_checks(file)


def test_the_next_attempt_starts_clean_and_the_earlier_one_is_archived(file):
    prepare_cutover(file)
    switch = run_procedure(file, "switch", until="prove")
    switch.set_window(
        MaintenanceWindow(ends_at=get_timestamp() + timedelta(hours=1), rollback_minutes=15)
    )
    switch.toggle_claim(switch.step.confirm[0])
    switch.waive_check("webhook-ran", "lab", "no caller")
    switch.show_step(switch.step)
    save_watch_result(
        file, CheckResult("pass", "healthy"), "production", get_timestamp(), get_timestamp()
    )
    run_procedure(file, "rollback")
    before = file.record
    start_next_attempt(file)
    record = read_record(PATH)[0]
    assert switch.step == switch.procedure.steps[0]
    for step in record.procedures["switch"].steps.values():
        assert (step.state, step.confirmed, step.waivers, step.evidence) == ("open", {}, {}, {})
    assert (record.window, record.measurements, "rollback" in record.procedures) == (
        None,
        {},
        False,
    )
    steps = record.procedures["cutover"].steps
    assert [name for name, step in steps.items() if step.state == "open"] == ["production"]
    (attempt,) = record.attempts
    assert (attempt.window, attempt.measurements) == (before.window, before.measurements)
    for name in ("switch", "rollback"):
        assert attempt.procedures[name] == before.procedures[name]


def test_a_rolled_back_attempt_takes_no_more_steps(file):
    roll_back_first_attempt(file)
    switch = build_tracker(file, "switch")
    for action in (
        lambda: complete_step(switch),
        lambda: switch.skip_step("x", {}),
        switch.reopen_step,
    ):
        with pytest.raises(InputError, match="Attempt 1 was rolled back"):
            action()
    build_tracker(file, "cutover").write_note("the workers had the wrong key")


def test_a_rolled_back_record_is_signed_without_skipping_steps(file, checklist):
    roll_back_first_attempt(file)
    assert checklist("sign", PATH, "--name=lab", "--no-key")[0] == 0
    code, text = checklist("show", PATH)
    assert (code, text.startswith("Outcome: rolled-back.")) == (0, True)
    assert "steps closed" not in text
    assert checklist.run_json("show", PATH)[1]["records"][0]["outcome"] == "rolled-back"
    assert "rolled-back" in checklist("show", PATH, "--format=markdown")[1].splitlines()[0]


def test_a_retry_that_is_called_off_leaves_the_record_rolled_back(file):
    roll_back_first_attempt(file)
    start_next_attempt(file)
    assert get_sign_off_blockers(file.record)
    build_tracker(file, "cutover").skip_step("not this quarter", {})
    assert (derive_outcome(file.record), get_sign_off_blockers(file.record)) == ("rolled-back", [])


def test_show_and_diff_name_the_earlier_attempt(file, checklist):
    roll_back_first_attempt(file)
    before = write_record(file.record, "before.toml")
    start_next_attempt(file)
    finish_switch(file)
    text = checklist("show", PATH)[1]
    assert text.startswith("Outcome: switched. Attempt 2")
    assert "Attempt 1: The switch" in text
    assert "Attempt 1: Rollback" in text
    text = checklist("diff", before, PATH)[1]
    assert "rolled-back → switched" in text
    assert "Added an attempt, rolled back" in text
    edited = file.record.model_copy(update={"attempts": read_record(PATH)[0].attempts})
    edited.attempts[0].procedures["switch"].steps["main"].note = "edited"
    assert (
        "Attempt 1: The switch, step" in checklist("diff", PATH, write_record(edited, "b.toml"))[1]
    )


def test_a_second_rollback_in_an_incident_record_starts_clean(file):
    rollback = run_procedure(file, "rollback")
    rollback.start_next_attempt()
    assert (rollback.is_finished, rollback.step.id) == (False, "intake")
    assert get_sign_off_blockers(file.record)
    run_procedure(file, "rollback")
    assert (derive_outcome(file.record), get_sign_off_blockers(file.record)) == ("rolled-back", [])


def test_the_baseline_for_drift_follows_the_outcome(file):
    run_procedure(file, "sqlite-to-postgres")
    roll_back_first_attempt(file)
    checks = list_baseline_checks(file)
    assert {"regular-mode", "on-postgres"} <= checks
    assert not {"queue-mode", "workers-connected", "redis-usable"} & checks
    start_next_attempt(file)
    finish_switch(file)
    checks = list_baseline_checks(file)
    assert {"queue-mode", "workers-connected", "redis-usable"} <= checks
    assert not {"regular-mode", "counts-match"} & checks


@pytest.mark.parametrize(("hours_ago", "expected"), [(1, "unknown"), (0, "pass")])
def test_a_watch_from_the_earlier_attempt_proves_nothing(file, hours_ago, expected):
    roll_back_first_attempt(file)
    start_next_attempt(file)
    started_at = get_timestamp() - timedelta(hours=hours_ago)
    save_watch_result(
        file, CheckResult("pass", "healthy"), "production", started_at, get_timestamp()
    )
    assert file.record.measurements[WATCH_MEASUREMENT].status == expected


@pytest.mark.usefixtures("legacy_tracker")
def test_a_legacy_record_with_its_leftover_steps_skipped_is_rolled_back(file):
    roll_back_first_attempt(file)
    assert derive_outcome(file.record) == "rolled-back"
    for name in ("switch", "cutover"):
        tracker = build_tracker(file, name)
        while not tracker.is_finished:
            tracker.skip_step("rolled back", {})
    assert derive_outcome(file.record) == "rolled-back"


@pytest.mark.usefixtures("legacy_tracker")
def test_a_legacy_retry_is_switched_and_can_be_rolled_back_again(file):
    roll_back_first_attempt(file)
    run_procedure(file, "switch", until="watch")
    assert derive_outcome(read_record(PATH)[0]) == "in-progress"
    finish_switch(file)
    file = open_record(PATH)
    record, document = read_record(PATH)
    assert to_document(record) == document
    assert derive_outcome(file.record) == "switched"
    assert "regular-mode" not in list_baseline_checks(file)
    build_tracker(file, "rollback").start_next_attempt()
    assert derive_outcome(file.record) == "switched"
    assert build_tracker(file, "rollback").step.id == "intake"
    run_procedure(file, "rollback")
    assert derive_outcome(read_record(PATH)[0]) == "rolled-back"


def test_a_rollback_in_the_same_second_needs_no_timeline(file, monkeypatch):
    timestamp = get_timestamp()
    monkeypatch.setattr(tracker_module, "get_timestamp", lambda: timestamp)
    roll_back_first_attempt(file)
    file.change(lambda record: record.timeline.clear())
    assert derive_outcome(read_record(PATH)[0]) == "rolled-back"


def test_a_released_record_gains_no_key_with_a_second_signature():
    PATH.write_bytes(EXAMPLE.read_bytes())
    keys = read_record(PATH)[1].keys()
    sign_record(open_record(PATH), "reviewer", key=generate_key("reviewer"))
    record, verification = verify_file(PATH)
    assert (verification.status, derive_outcome(record)) == ("pass", "switched")
    assert read_record(PATH)[1].keys() == keys


@pytest.mark.parametrize("is_retry_first", [True, False])
def test_a_new_attempt_merges_with_work_outside_the_attempt(file, is_retry_first):
    roll_back_first_attempt(file)
    other = open_record(PATH)

    def write_note():
        cutover = build_tracker(other, "cutover")
        cutover.show_step(cutover.procedure.get_step("redis"))
        cutover.write_note("resized")

    actions = [lambda: start_next_attempt(file), write_note]
    for action in actions if is_retry_first else reversed(actions):
        action()
    record = read_record(PATH)[0]
    assert (len(record.attempts), derive_outcome(record)) == (1, "in-progress")
    assert record.procedures["cutover"].steps["redis"].note == "resized"


def test_navigation_in_an_attempt_that_was_archived_meanwhile_is_dropped(file):
    prepare_cutover(file)
    run_procedure(file, "switch", until="prove")
    switch = build_tracker(open_record(PATH), "switch")
    run_procedure(file, "rollback")
    start_next_attempt(file)
    switch.show_step(switch.procedure.get_step("watch"))
    assert switch.step == switch.procedure.steps[0]
    assert read_record(PATH)[0].procedures == file.record.procedures


@pytest.mark.parametrize("is_archived", [True, False])
def test_a_step_of_an_attempt_that_ended_meanwhile_is_refused(file, is_archived):
    prepare_cutover(file)
    run_procedure(file, "switch", until="workers")
    switch = build_tracker(open_record(PATH), "switch")
    run_procedure(file, "rollback")
    if is_archived:
        start_next_attempt(file)
    with pytest.raises(InputError, match="someone else changed the attempt"):
        complete_step(switch)
    assert read_record(PATH)[0] == file.record


def test_two_people_start_one_attempt(file):
    roll_back_first_attempt(file)
    other = open_record(PATH)
    start_next_attempt(file)
    with pytest.raises(InputError, match="someone else changed the attempt"):
        start_next_attempt(other)
    assert len(read_record(PATH)[0].attempts) == 1
