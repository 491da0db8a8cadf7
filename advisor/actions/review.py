"""Verifies, signs and exports a record. Only `sign_record` and `reopen_record` write to it."""

from contextlib import suppress
from functools import partial
from itertools import chain, count, islice
from pathlib import Path

from advisor.common.errors import InputError
from advisor.common.toml import read_toml
from advisor.procedures import signing, ssh
from advisor.procedures.document import to_document
from advisor.procedures.record import FORMAT, Record
from advisor.procedures.store import RecordFile, read_record
from advisor.procedures.tracker import get_timestamp
from advisor.procedures.verification import CHANGED, Verification, verify_record

_MAX_SCANNED_FILES = 100


def verify_file(
    path: Path, allowed_signers: Path | None = None, min_signatures: int | None = None
) -> tuple[Record | None, Verification]:
    """The record is None if a sealed file was changed and no longer parses."""
    if min_signatures and not allowed_signers:
        allowed_signers = ssh.get_git_allowed_signers(path.parent)
    allowed = ssh.read_allowed_signers(allowed_signers) if allowed_signers else None
    try:
        record, document = read_record(path)
    except InputError:
        if _has_broken_seal(path):
            return None, Verification(CHANGED)
        raise
    return record, verify_record(record, document, allowed, min_signatures)


def verify_open_record(file: RecordFile, allowed_signers: Path | None) -> Verification:
    """Verifies the file if it is saved, since parsing can hide a change."""
    if file.path and file.path.exists() and not file.is_dirty:
        record, verification = verify_file(file.path, allowed_signers)
        if record:
            file.reload()
        return verification
    allowed = ssh.read_allowed_signers(allowed_signers) if allowed_signers else None
    return verify_record(file.record, to_document(file.record), allowed)


def get_file_version(file: RecordFile) -> tuple[int, ...]:
    with suppress(OSError):
        if file.path:
            status = file.path.stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
    return ()


def find_records(directory: Path, exclude: Path | None) -> dict[Path, Record]:
    """The records in `directory` and its direct subdirectories, the newest first."""
    records = {}
    paths = chain(directory.glob("*.toml"), directory.glob("[!.]*/*.toml"))
    for path in islice(paths, _MAX_SCANNED_FILES):
        if path.is_file() and not (exclude and path.resolve() == exclude.resolve()):
            with suppress(InputError):
                records[path] = read_record(path)[0]
    return dict(sorted(records.items(), key=lambda item: item[1].created_at, reverse=True))


def _has_broken_seal(path: Path) -> bool:
    with suppress(InputError):
        document = read_toml(path)
        version = document.get("format")
        is_newer = type(version) is int and version > FORMAT
        return "seal" in document and not is_newer and not signing.is_intact(document)
    return False


def sign_record(
    file: RecordFile,
    name: str,
    role: str = "",
    key: ssh.SigningKey | None = None,
    *,
    reviewed: Record | None = None,
    may_prompt: bool = True,
) -> None:
    """Raises `SignOffError` if the record differs from `reviewed`."""
    reviewed = reviewed or file.record
    if reviewed.seal or reviewed.signatures:
        _require_valid_seal(file)
    signer = partial(ssh.sign_message, key=key, can_prompt=may_prompt) if key else None
    # Sign before the file is locked, since ssh may prompt for a passphrase.
    signed = signing.sign_record(reviewed, name, role, get_timestamp(), signer)

    def add_signature(record: Record) -> None:
        if record != reviewed:
            raise signing.SignOffError("signed", "the record changed meanwhile; look at it again")
        record.seal, record.signatures = signed.seal, signed.signatures

    file.change(add_signature, signing=True)


def _require_valid_seal(file: RecordFile) -> None:
    """Checks the file, since a save would normalise an edit that parsing hides."""
    if file.path and file.path.exists():
        verification = verify_file(file.path)[1]
    else:
        verification = verify_record(file.record, to_document(file.record))
    if verification.content == CHANGED:
        reason = "the record has changed since it was sealed"
        raise signing.SignOffError("signed", f"{reason}; reopen it first")
    if verification.identity and verification.identity.status == "fail":
        raise signing.SignOffError("signed", f"{verification.identity.summary}; reopen it first")


def reopen_record(file: RecordFile, name: str, reason: str) -> None:
    at = get_timestamp()
    file.change(lambda record: signing.reopen_record(record, name, reason, at), signing=True)


def write_export(text: str, path: Path) -> None:
    """Never overwrites `path`."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(f"{text}\n")
    except OSError as error:
        raise InputError(f"{path}: not written: {error.strerror}") from None


def find_export_path(record_path: Path | None) -> Path:
    first = (record_path or Path("record")).with_suffix(".md")
    numbered = (first.with_stem(f"{first.stem}-{number}") for number in count(2))
    return next(path for path in chain([first], numbered) if not path.exists())
