"""Every path field refuses a bad path with a message, and the app goes on."""

from pathlib import Path

import pytest

from tests.bad_paths import INVALID_PATHS, UNEXPECTED_PATHS, create_bad_paths
from tests.procedures.samples import use_git_settings
from tests.tui.burst_targets import DIALOG_TARGETS, RECORD
from tests.tui.driver import run_app

PATH_FIELDS = [
    ("DeploymentScreen.action_open_files", "text"),
    ("GeneratedFilesScreen.action_write_files", "text"),
    ("HomeScreen._prompt_record", "text"),
    ("ReviewScreen._prompt_signer", "key"),
    ("ReviewScreen.action_check_keys.prompt_path", "text"),
    ("ReviewScreen.action_export", "text"),
    ("SourcesScreen.action_connect", "from"),
    ("SourcesScreen.action_connect", "sqlite"),
    ("WorkflowListScreen.action_open_files", "text"),
    ("choose_record.select_entry", "text"),
]


@pytest.mark.parametrize(("dialog", "field_id"), PATH_FIELDS)
async def test_a_bad_path_gets_a_message(dialog, field_id, monkeypatch):
    target = DIALOG_TARGETS[dialog]
    target.prepare()
    create_bad_paths()
    use_git_settings(monkeypatch)
    Path("compose.yaml").write_text("services:\n  n8n:\n    image: n8nio/n8n:2.41.1\n")
    async with run_app("--record", RECORD, "--from", "compose.yaml") as ui:
        for path in [*INVALID_PATHS, *UNEXPECTED_PATHS]:
            if not ui.app.screen.query(f"Input#{field_id}"):
                while len(ui.app.screen_stack) > 1:
                    await ui.type_slowly("escape")
                if target.screen_id:
                    ui.app.open_screen(target.screen_id)
                await ui.type_slowly(*target.keys.split())
            ui.app.clear_notifications()
            ui.app.screen.query_one(f"Input#{field_id}").value = path
            await ui.type_slowly("enter")
            if path in INVALID_PATHS:
                await ui.wait_for_text(INVALID_PATHS[path])
