"""The screens that can be opened by id, from Home, the command palette or another screen."""

from typing import NamedTuple

PROCEDURE_PREFIX = "procedure:"
"""Followed by a procedure's id, it forms a screen id."""


class ScreenSpec(NamedTuple):
    title: str
    summary: str
    class_path: str
    """`module.Class` under `advisor.tui.screens`, imported when it is first opened."""


SCREENS = {
    "worksheet": ScreenSpec("Decide", "Should this n8n switch?", "worksheet.WorksheetScreen"),
    "sizing": ScreenSpec("Size", "Workers, concurrency, connections", "sizing.SizingScreen"),
    "history": ScreenSpec("History", "Volume, peaks and waits", "history.HistoryScreen"),
    "load": ScreenSpec("Who causes the load", "Slot time by workflow", "load.LoadScreen"),
    "retention": ScreenSpec("Retention", "How much history is kept", "retention.RetentionScreen"),
    "isolation": ScreenSpec("Isolation", "Interactive against bulk", "isolation.IsolationScreen"),
    "deployment": ScreenSpec(
        "Check the deployment", "Faults in files", "deployment.DeploymentScreen"
    ),
    "workflows": ScreenSpec(
        "Check workflows", "Lost data, held slots", "workflows.WorkflowsScreen"
    ),
    "placement": ScreenSpec("Keep, split or move", "For one workflow", "placement.PlacementScreen"),
    "checklists": ScreenSpec("Checklists", "The cutover and the rest", "catalog.ChecklistsScreen"),
    "diagnose": ScreenSpec("Diagnose", "Why executions are stuck", "diagnose.DiagnoseScreen"),
    "watch": ScreenSpec("Watch", "Eight measures, live", "watch.WatchScreen"),
    "runbooks": ScreenSpec("Runbooks", "Step by step, with a timeline", "catalog.RunbooksScreen"),
    "review": ScreenSpec("Review and sign", "What a reviewer must see", "review.ReviewScreen"),
    "sources": ScreenSpec("Sources", "Connect, and see what is read", "sources.SourcesScreen"),
}


def get_import_path(screen_id: str) -> str:
    path = SCREENS[screen_id].class_path if screen_id in SCREENS else "procedure.ProcedureScreen"
    return f"advisor.tui.screens.{path.replace('.', ':')}"
