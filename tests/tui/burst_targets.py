"""Every screen and dialog, and the keys that reach it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from advisor.actions.records import open_record
from advisor.models.identity import StackIdentity
from tests.analysis.worksheet.cases import OVERLOADED
from tests.procedures.attempt_steps import roll_back_first_attempt, run_procedure
from tests.procedures.samples import (
    make_clean_record,
    make_record,
    make_step,
    seal_record,
    write_record,
)
from tests.tui.test_worksheet import RECORD, begin_cutover, store_answers


class Target(NamedTuple):
    screen_id: str | None
    keys: str = ""
    """Separated by spaces."""
    prepare: Callable[[], object] = lambda: None
    """Writes the files that the target needs."""
    scenario: str = "healthy"


def write_finished_record():
    write_record(make_clean_record(), RECORD)


def write_sealed_record():
    write_record(seal_record(make_clean_record()), RECORD)


def write_unfinished_record():
    record = make_clean_record()
    record.verdict.requires += ["binary-data", "isolation"]
    record.procedures |= make_record(backup=make_step(1, "Back up", "open")).procedures
    write_record(record, RECORD)


def write_other_record():
    write_record(make_clean_record(), "other.toml")


def write_record_of_other_stack():
    record = make_clean_record()
    record.identity = StackIdentity(name="staging", compose_project="another-project")
    write_record(record, RECORD)


def write_profile():
    Path("advisor.toml").write_text('[stacks.production]\nsqlite = "database.sqlite"\n')


def stop_cutover_at_redis():
    run_procedure(open_record(RECORD), "cutover", until="redis")


# By class name.
SCREEN_TARGETS = {
    "ChecklistsScreen": Target("checklists"),
    "DeploymentScreen": Target("deployment"),
    "DiagnoseScreen": Target("diagnose", scenario="no-worker"),
    "GeneratedFilesScreen": Target("deployment", "w", write_finished_record),
    "HistoryScreen": Target("history"),
    "HomeScreen": Target(None),
    "IsolationScreen": Target("isolation"),
    "LoadScreen": Target("load"),
    "PlacementScreen": Target("placement", scenario="switch"),
    "ProcedureScreen": Target("procedure:cutover"),
    "RetentionScreen": Target("retention"),
    "ReviewScreen": Target("review", prepare=write_finished_record),
    "RunbooksScreen": Target("runbooks", scenario="no-worker"),
    "SizingScreen": Target("sizing"),
    "SourcesScreen": Target("sources"),
    "WatchScreen": Target("watch"),
    "WorkflowsScreen": Target("workflows", scenario="switch"),
    "WorksheetScreen": Target("worksheet"),
    "CommandPalette": Target(None, "ctrl+p"),
}
# By the function that creates the dialog.
DIALOG_TARGETS = {
    "DeploymentScreen.action_open_files": Target("deployment", "o"),
    "GeneratedFilesScreen.action_pin_image": Target("deployment", "w v", write_finished_record),
    "GeneratedFilesScreen.action_write_files": Target(
        "deployment", "w w", write_finished_record, "switch"
    ),
    "HomeScreen._prompt_record": Target(None, "end enter"),
    "IsolationScreen.action_search": Target("isolation", "slash"),
    "IsolationScreen.action_view_plan": Target("isolation", "v"),
    "ProcedureScreen.action_choose_step": Target("procedure:cutover", "g"),
    "ProcedureScreen.action_show_outline": Target("procedure:stuck-in-queued", "a"),
    "RecordGate._confirm_same_stack": Target("sizing", prepare=write_record_of_other_stack),
    "ReviewScreen._prompt_signer": Target("review", "s", write_finished_record),
    "ReviewScreen.action_check_keys.prompt_path": Target("review", "w", write_sealed_record),
    "ReviewScreen.action_compare.show_diff": Target("review", "d enter", write_other_record),
    "ReviewScreen.action_export": Target("review", "e", write_finished_record),
    "ReviewScreen.action_reopen": Target("review", "u", write_sealed_record),
    "ReviewScreen.action_sign": Target("review", "s", write_unfinished_record),
    "SizingScreen._save_plan": Target("sizing", "enter"),
    "SourcesScreen.action_connect": Target("sources", "c"),
    "SourcesScreen._show_stacks": Target("sources", "s", write_profile),
    "WorkflowListScreen.action_open_files": Target("workflows", "o"),
    "WorkflowListScreen.action_search": Target("workflows", "slash"),
    "WorkflowsScreen.action_show_coverage": Target("workflows", "g"),
    "WorksheetScreen.action_decide_again": Target(
        "worksheet", "d", lambda: store_answers(OVERLOADED, begin_cutover)
    ),
    "prompt_note": Target("procedure:cutover", "n"),
    "prompt_skip": Target("procedure:cutover", "s"),
    "edit_slots": Target("isolation", "s"),
    "prompt_waiver": Target("procedure:cutover", "w", stop_cutover_at_redis),
    "prompt_waiver.prompt_reason": Target("procedure:cutover", "w enter", stop_cutover_at_redis),
    "prompt_window": Target("procedure:cutover", "m"),
    "choose_enforcement": Target("isolation", "e"),
    "choose_unfinished_screen": Target("review", "g", write_unfinished_record),
    "choose_record.select_entry": Target("review", "o"),
    "choose_record.show_records": Target("review", "o", write_other_record),
    "confirm_attempt": Target(
        "procedure:switch", "t", lambda: roll_back_first_attempt(open_record(RECORD))
    ),
    "confirm_unknown": Target("procedure:cutover", "d"),
    "edit_resources": Target("isolation", "l"),
    "edit_resources.prompt_limit": Target("isolation", "l enter"),
    "edit_resources.prompt_kind": Target("isolation", "l enter 5 down a enter"),
    "show_help": Target(None, "question_mark"),
    "choose_command": Target("diagnose", "y", scenario="no-worker"),
    "choose_command.copy_command": Target("diagnose", "y enter", scenario="no-worker"),
}
TARGETS = SCREEN_TARGETS | DIALOG_TARGETS
