from pathlib import Path

import pytest

from advisor.actions.records import open_record
from advisor.common.errors import InputError
from advisor.procedures.progress import list_open_items
from advisor.procedures.record import Evidence
from advisor.procedures.schema import Procedure
from advisor.procedures.tracker import Tracker, get_timestamp


def make_tracker(*steps, **options):
    definitions = [
        {"id": name, "title": name.title(), "why": "Because.", **rest} for name, rest in steps
    ]
    procedure = Procedure(id="own", title="Own", summary="", steps=definitions, **options)
    return Tracker(procedure, open_record(Path("record.toml")), "lab")


def make_evidence(status, name="on-postgres"):
    return {
        name: Evidence(
            title="T", status=status, summary="S", stack="production", at=get_timestamp()
        )
    }


GUARDED = ("one", {"checks": ["on-postgres"]})
PLAIN = ("two", {})


def test_a_failing_check_blocks_until_it_is_waived_by_name_and_reason():
    tracker = make_tracker(GUARDED, PLAIN)
    with pytest.raises(InputError, match="fix or waive 1 failing check"):
        tracker.complete_step(make_evidence("fail"), [])
    for name, reason in (("", "known"), ("lab", " ")):
        with pytest.raises(InputError, match="Give a"):
            tracker.waive_check("on-postgres", name, reason)
    tracker.waive_check("on-postgres", "lab", "known")
    tracker.complete_step(make_evidence("fail"), [])
    step = tracker.run.steps["one"]
    assert (step.state, step.evidence["on-postgres"].status) == ("done", "fail")
    assert step.waivers["on-postgres"].reason == "known"


def test_an_unknown_is_recorded_as_unknown():
    tracker = make_tracker(GUARDED)
    tracker.complete_step(make_evidence("unknown"), [])
    assert tracker.run.steps["one"].evidence["on-postgres"].status == "unknown"


def test_a_check_that_is_only_shown_blocks_nothing():
    tracker = make_tracker(("one", {"shows": ["on-postgres"]}))
    tracker.complete_step(make_evidence("fail"), [])
    assert list_open_items(tracker.file.record) == []


def test_every_claim_must_be_confirmed():
    tracker = make_tracker(("one", {"confirm": ["A", "B"]}))
    tracker.toggle_claim("A")
    with pytest.raises(InputError, match="tick 1 item"):
        tracker.complete_step({}, [])
    tracker.toggle_claim("B")
    tracker.complete_step({}, [])
    assert tracker.is_finished


def test_it_resumes_at_the_same_step_with_its_note():
    tracker = make_tracker(GUARDED, PLAIN)
    tracker.skip_step("not today", {})
    tracker.write_note("see postgres://n8n:hunter2@db/n8n")
    resumed = make_tracker(GUARDED, PLAIN)
    assert resumed.step.id == "two"
    assert resumed.get_entry(resumed.step).note == "see postgres://n8n:***@db/n8n"
    assert list_open_items(resumed.file.record) == ["Own, step 2 (Two) is open"]


def test_a_sequence_goes_in_order_and_its_clock_starts_with_the_step_before():
    tracker = make_tracker(GUARDED, PLAIN, in_order=True)
    first, second = tracker.path
    tracker.show_step(second)
    assert tracker.get_start_time(second) is None
    with pytest.raises(InputError, match="close step 1 first"):
        tracker.complete_step({}, [])
    tracker.show_step(first)
    tracker.complete_step(make_evidence("pass"), [])
    assert tracker.get_start_time(second) == tracker.run.steps["one"].at


def test_a_closed_step_keeps_its_text_when_the_checklist_changes():
    make_tracker(GUARDED, PLAIN).complete_step(make_evidence("pass"), ["echo old"])
    changed = make_tracker(("one", {"title": "New", "why": "New."}), ("three", {}))
    changed.begin()
    steps = changed.run.steps
    assert (steps["one"].title, steps["one"].commands) == ("One", ["echo old"])
    assert list(steps) == ["one", "three"]


def test_a_branch_follows_its_answer_and_reopening_drops_the_other_way():
    branch = {"question": "Is it?", "yes": "three", "no": "two", "check": "on-postgres"}
    tracker = make_tracker(("one", {"branch": branch}), ("two", {"next": "end"}), ("three", {}))
    answers = [
        tracker.get_probe_answer(make_evidence(status))
        for status in ("fail", "pass", "warn", "unknown")
    ]
    assert answers == [True, False, None, None]
    tracker.complete_step(make_evidence("fail"), [], answer=True)
    assert [step.id for step in tracker.path] == ["one", "three"]
    tracker.show_step(tracker.path[0])
    tracker.reopen_step()
    tracker.complete_step(make_evidence("fail"), [], answer=False)
    assert [step.id for step in tracker.path] == ["one", "two"]


def test_the_last_step_leads_back_to_one_that_was_passed_over():
    tracker = make_tracker(("one", {}), PLAIN)
    tracker.show_step(tracker.path[1])
    tracker.complete_step({}, [])
    assert tracker.step.id == "one"
