"""A record on disk: saved atomically, and merged with concurrent changes."""

import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from advisor.common.errors import InputError
from advisor.common.files import decode_text, read_bytes
from advisor.common.toml import MAX_BYTES, parse_toml, validate_document
from advisor.procedures.document import Document, TomlWriter, to_document
from advisor.procedures.merge import MergeConflict, align_attempts, merge_values
from advisor.procedures.record import FORMAT, Record

_LOCK_TIMEOUT_S = 5


def read_record(path: Path) -> tuple[Record, Document]:
    """The record, and the TOML that it was parsed from."""
    return _load_record(path)[:2]


def _load_record(path: Path) -> tuple[Record, Document, bytes]:
    try:
        content = read_bytes(path, MAX_BYTES)
        document = parse_toml(decode_text(content, path), path)
        version = document.get("format")
        if type(version) is not int:
            raise InputError(f"{path}: not a record: it has no `format = {FORMAT}` line")
        if version <= FORMAT:
            return validate_document(Record, document, path), document, content
    except InputError as error:
        if (backup := _get_sidecar_path(path, "bak")).exists():
            raise InputError(f"{error}. The last good copy is {backup}") from None
        raise
    cause = f"format {version} is newer than this n8n-advisor reads ({FORMAT})"
    raise InputError(f"{path}: {cause}; upgrade it")


class RecordFile:
    """With no path the record lives in memory. A new file appears with the first change."""

    def __init__(self, path: Path | None, new: Record | None = None) -> None:
        self.path, self._name = path, str(path or "the record")
        self.is_dirty = False
        """Whether a save failed. The change is retained, and written by the next save."""
        self.before_save: Callable[[Record], None] = lambda record: None
        """Called with each changed record, except when signing. It may edit it, or raise."""
        self._lock = threading.RLock()
        self._written: bytes | None = None
        """The file's last saved or read content. An unchanged file is not parsed again."""
        self._writer = TomlWriter()
        if path and (new is None or path.exists()):
            new = self._read(path)
        if new is None:
            raise ValueError("RecordFile requires `path` or `new`")
        self.record = self._synced = new

    @property
    def exists(self) -> bool:
        return self.path is not None and self.path.exists()

    def change(self, edit: Callable[[Record], object], *, signing: bool = False) -> None:
        """Apply `edit` to a copy and save it.

        `signing` is for signing and reopening: it may change a sealed record, but never merges, so
        the user signs exactly the content that was displayed.
        """
        with self._lock:
            if self.record.seal and not signing:
                raise InputError(f"{self._name} is signed off; reopen it to change it")
            edited = self.record.model_copy(deep=True)
            edit(edited)
            if edited == self.record and not self.is_dirty:
                return
            if not signing:
                self.before_save(edited)
            before, self.record = self.record, edited
            try:
                self._save(signing)
            except InputError:
                if signing and self.record is edited:
                    self.record, self.is_dirty = before, before != self._synced
                raise

    def reload(self) -> None:
        """Loads changes that other processes, such as a drill, have saved."""
        with self._lock:
            path = self.path
            if path and not self.is_dirty and path.exists() and path.read_bytes() != self._written:
                self.record = self._synced = self._read(path)

    def _read(self, path: Path) -> Record:
        record, _, self._written = _load_record(path)
        self._writer.load_comments(decode_text(self._written, path))
        self._writer.dump_record(record)  # Warms the cache for the first save.
        return record

    def _save(self, signing: bool) -> None:
        if self.path is None:
            self._synced = self.record
            return
        from filelock import FileLock

        self.is_dirty = True
        target = self.path.resolve()
        try:
            with FileLock(_get_sidecar_path(target, "lock"), timeout=_LOCK_TIMEOUT_S, mode=0o666):
                if target.exists() and target.read_bytes() != self._written:
                    theirs, _, content = _load_record(self.path)
                    self._writer.load_comments(decode_text(content, self.path))
                    self._merge_external(theirs, signing)
                content = self._writer.dump_record(self.record).encode()
                if len(content) > MAX_BYTES:
                    raise InputError(f"{self.path}: not saved: too large to be read back")
                _write_atomically(target, content, record_path=target)
                with suppress(OSError):
                    _write_atomically(_get_sidecar_path(target, "bak"), content, record_path=target)
        except OSError as error:
            cause = error.strerror or "another program holds its lock"
            raise InputError(f"{self.path}: not saved: {cause}. The file is as it was") from None
        self._synced, self._written, self.is_dirty = self.record, content, False

    def _merge_external(self, theirs: Record, signing: bool) -> None:
        self._written = None
        if theirs == self._synced:
            return
        try:
            if signing or theirs.seal:
                raise MergeConflict("it")
            # These differ when two users both create the file.
            origin = theirs.model_dump(include={"title", "created_at", "created_by"})
            aligned = align_attempts(self._synced, self.record, theirs)
            base, ours, other = (to_document(item) | origin for item in (self._synced, *aligned))
            self.record = Record.model_validate(merge_values(base, ours, other))
            self._synced = theirs
        except MergeConflict as conflict:
            self.record = self._synced = theirs
            self.is_dirty = False
            raise InputError(
                f"{self._name}: someone else changed {conflict} meanwhile, and theirs is kept. "
                "Look at it, then make your change again"
            ) from None


def _get_sidecar_path(path: Path, suffix: str) -> Path:
    return path.parent / f".{path.name}.{suffix}"


def _write_atomically(path: Path, content: bytes, record_path: Path) -> None:
    # A fixed name is safe under the lock, and killed saves do not accumulate files.
    temp_path = _get_sidecar_path(record_path, "tmp")
    try:
        temp_path.unlink(missing_ok=True)
        with temp_path.open("xb") as file:
            if record_path.exists():
                shutil.copymode(record_path, temp_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)
