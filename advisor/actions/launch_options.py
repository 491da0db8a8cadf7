"""The TUI's start options. It is imported before the first frame, so it must stay cheap."""

from dataclasses import dataclass
from pathlib import Path

from advisor.actions.target_options import TargetOptions


@dataclass(frozen=True, slots=True)
class LaunchOptions:
    target: TargetOptions
    record_path: Path | None = None
    procedure_paths: tuple[Path, ...] = ()
    """Custom checklists and runbooks."""
    screen_id: str | None = None
    """The screen to open over Home, by its name in `advisor.tui.screen_registry`."""
    recording_path: Path | None = None
    """Where to record the snapshots."""
    notice: str = ""
    """Shown once, at the start."""
    staging_name: str | None = None
    """By default the first stack that advisor.toml marks as staging."""
