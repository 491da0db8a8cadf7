"""Opens a runbook against the lab."""

from pathlib import Path

from tests.n8n.cutover_lab import write_env_file
from tests.tui.driver import run_app

FILES = Path("stack")
SCREEN_SIZE = (120, 60)


def open_runbook(runbook, *target):
    return run_app(
        *target, "--record", "incident.toml", screen_id=f"procedure:{runbook}", size=SCREEN_SIZE
    )


def get_answers(ui):
    """Each question's answer, and whether the probes gave it."""
    steps = ui.app.screen.tracker.run.steps.items()
    return {
        name: (entry.answer, entry.answered_by == "probes")
        for name, entry in steps
        if entry.question
    }


def write_env_files(lab, worker=None):
    """Returns target arguments that include the files. `worker` overrides the workers' settings."""
    write_env_file(FILES / "main.env", lab, lab.env | {"N8N_PORT": lab.port})
    settings = lab.env | {"QUEUE_HEALTH_CHECK_ACTIVE": None} | (worker or {})
    write_env_file(FILES / "worker.env", lab, settings, "worker")
    return ["--from", FILES, "--redis", lab.redis.url]
