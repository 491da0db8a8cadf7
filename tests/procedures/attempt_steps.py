"""Runs the built-in cutover, switch and rollback through a Tracker, for the tests of attempts."""

from advisor.procedures.library import load_procedures
from advisor.procedures.record import Evidence
from advisor.procedures.tracker import Tracker, get_timestamp

LIBRARY = load_procedures(())


def build_tracker(file, procedure_id):
    return Tracker(LIBRARY[procedure_id], file, "lab")


def complete_step(tracker):
    """Every check passes, and every claim is confirmed."""
    step = tracker.step
    for claim in step.confirm:
        tracker.toggle_claim(claim)
    evidence = {
        name: Evidence(
            title=name, status="pass", summary="ok", stack=step.stack, at=get_timestamp()
        )
        for name in step.check_ids
    }
    tracker.complete_step(evidence, [], answer=True if step.branch else None)


def run_procedure(file, procedure_id, until=None):
    """To its end, or until the step with the id `until` is the current one."""
    tracker = build_tracker(file, procedure_id)
    tracker.begin()
    while not tracker.is_finished and tracker.step.id != until:
        complete_step(tracker)
    return tracker


def prepare_cutover(file):
    tracker = run_procedure(file, "cutover", until="production")
    tracker.show_step(tracker.procedure.get_step("way-back"))
    complete_step(tracker)


def finish_switch(file):
    run_procedure(file, "switch")
    run_procedure(file, "cutover")


def roll_back_first_attempt(file):
    prepare_cutover(file)
    run_procedure(file, "switch", until="prove")
    run_procedure(file, "rollback")
