"""Finds and opens the record files that a run may write to."""

import re
import time
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, count
from pathlib import Path

from advisor.actions.target_options import TargetOptions
from advisor.actions.user import get_current_user
from advisor.analysis.engine.context import Context
from advisor.common.errors import InputError
from advisor.procedures.record import Record
from advisor.procedures.record_context import apply_record
from advisor.procedures.store import RecordFile
from advisor.procedures.tracker import get_timestamp

_TITLE = "n8n queue mode"
_MAX_INCIDENT_AGE_S = 12 * 3600


@dataclass(frozen=True, slots=True)
class RecordSeries:
    paths: list[Path]
    """The existing records that could be resumed, the preferred one first."""
    new_path: Path | None
    """Where a new record is saved. None keeps it in memory."""
    title: str = _TITLE
    is_named: bool = False
    """--record was given, so no other file is selected without a prompt."""
    is_incident: bool = False


def open_record(path: Path | None, title: str = _TITLE) -> RecordFile:
    """The record at `path`, or a new one that is written there with its first change."""
    if path and not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    new = Record(title=title, created_at=get_timestamp(), created_by=get_current_user())
    return RecordFile(path, new)


def add_record(context: Context, file: RecordFile) -> Context:
    path = str(file.path) if file.path else None
    return replace(apply_record(context, file.record), record_path=path)


def find_cutover_records(target: TargetOptions, path: Path | None) -> RecordSeries:
    """The record of a replay stays in memory, unless `path` is given."""
    if path:
        return RecordSeries([path] if path.exists() else [], _find_unused_path(path), is_named=True)
    if target.replay:
        return RecordSeries([], None)
    stack = re.sub(r"[^\w-]", "-", target.stack or "")
    path = Path(f"n8n-cutover-{stack}.toml" if stack else "n8n-cutover.toml")
    siblings = sorted(Path().glob(f"{path.stem}.*.toml"))
    paths = [path, *(file for file in siblings if file.suffixes[-2][1:].isdecimal())]
    return RecordSeries([file for file in paths if file.exists()], _find_unused_path(path))


def find_incident_records(target: TargetOptions) -> RecordSeries:
    """The records that were saved in the last 12 hours, the newest first."""
    title = "n8n incident"
    if target.replay:
        return RecordSeries([], None, title, is_incident=True)
    # By stem, so that NAME.2.toml counts as newer than NAME.toml.
    paths = sorted(Path().glob("n8n-incident-*.toml"), key=lambda path: path.stem, reverse=True)
    since = time.time() - _MAX_INCIDENT_AGE_S
    recent = [path for path in paths if path.is_file() and path.stat().st_mtime > since]
    new_path = _find_unused_path(Path(f"n8n-incident-{datetime.now():%Y-%m-%d-%H%M%S}.toml"))
    return RecordSeries(recent, new_path, title, is_incident=True)


def _find_unused_path(path: Path) -> Path:
    """NAME.toml, else NAME.2.toml, and so on."""
    numbered = (path.parent / f"{path.stem}.{number}{path.suffix}" for number in count(2))
    return next(file for file in chain([path], numbered) if not file.exists())
