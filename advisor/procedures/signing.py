"""Sign-off: a digest of a record's content, and its signatures."""

import hashlib
import json
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from advisor.analysis.isolation.plan import get_isolation_plan
from advisor.analysis.isolation.validation import describe_overflow
from advisor.common.errors import InputError
from advisor.common.redaction import redact
from advisor.models.unavailable import get_or_none
from advisor.procedures.document import Document, to_document
from advisor.procedures.progress import list_open_items
from advisor.procedures.record import MAX_SIGNATURES, Record, Seal, Signature, VoidedSignOff
from advisor.procedures.verdict_check import find_verdict_mismatch

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class SignOffError(InputError):
    """The request is valid, but the record's state does not allow it."""

    def __init__(self, verb: str, *reasons: str) -> None:
        super().__init__(f"not {verb}: {'; '.join(reasons)}")
        self.verb, self.reasons = verb, reasons


def compute_digest(document: Document) -> str:
    """Of every value but the digest itself. docs/record-format.md gives the encoding."""
    if isinstance(seal := document.get("seal"), dict):
        document = document | {"seal": _omit_key(seal, "digest")}
    text = json.dumps(_tag_types(document), sort_keys=True, separators=(",", ":"))
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _tag_types(value: Any) -> Any:
    """JSON has no dates, and a date must not hash like its string representation."""
    match value:
        case str():
            return f"s:{value}"
        case dict():
            return {key: _tag_types(item) for key, item in value.items()}
        case list():
            return [_tag_types(item) for item in value]
        case datetime() if value.tzinfo:
            return f"t:{(value - _EPOCH) // timedelta(microseconds=1)}"
        case date() | time():
            return f"l:{value.isoformat()}"
    return value


def _omit_key(table: Document, key: str) -> Document:
    return {name: value for name, value in table.items() if name != key}


def is_intact(document: Document) -> bool:
    """Whether it is sealed, and unchanged since."""
    seal = document.get("seal")
    return isinstance(seal, dict) and seal.get("digest") == compute_digest(document)


def build_statement(document: Document, index: int) -> bytes:
    """The digest that signer `index` signs: the record, earlier signatures and their own entry."""
    *earlier, entry = document["signatures"][: index + 1]
    signatures = [*earlier, _omit_key(entry, "signature")]
    return compute_digest(document | {"signatures": signatures}).encode()


def sign_record(
    record: Record, name: str, role: str, at: datetime, key: Callable[[bytes], str] | None = None
) -> Record:
    """A copy with one more signer; the first one seals it. `key` makes the SSH signature."""
    name, role = name.strip(), role.strip()
    if not name:
        raise InputError("sign-off takes a name")
    if (record.seal or record.signatures) and not is_intact(to_document(record)):
        raise SignOffError("signed", "the record has changed since it was sealed; reopen it first")
    if items := list_signing_blockers(record, at):
        raise SignOffError("signed", *items)
    if len(record.signatures) >= MAX_SIGNATURES:
        raise SignOffError("signed", f"a record holds at most {MAX_SIGNATURES} signatures")
    for earlier in record.signatures:
        is_same_signer = (earlier.name.casefold(), earlier.role) == (name.casefold(), role)
        if is_same_signer and (earlier.signature or not key):
            raise SignOffError("signed", f"{earlier} has already signed")
    result = record.model_copy(deep=True)
    result.seal = result.seal or Seal(name=name, at=at, digest="")
    result.signatures.append(Signature(name=name, role=role, at=at))
    if key:
        message = build_statement(to_document(result), len(record.signatures))
        result.signatures[-1].signature = key(message)
    result.seal.digest = compute_digest(to_document(result))
    return result


def get_sign_off_blockers(record: Record) -> list[str]:
    isolation, items = get_or_none(get_isolation_plan(record.sections)), list_open_items(record)
    if isolation and (excess := describe_overflow(isolation, record.plan)):
        items.append(f"the isolation plan is too large: {excess}")
    return items


def list_signing_blockers(record: Record, now: datetime) -> list[str]:
    """Add a new condition here: `get_sign_off_blockers` also decides whether old seals verify."""
    mismatch = find_verdict_mismatch(record, now)
    return ([mismatch] if mismatch else []) + get_sign_off_blockers(record)


def reopen_record(record: Record, name: str, reason: str, at: datetime) -> None:
    """Voids the seal and every signature, and records the signers in `record.voided`."""
    name, reason = name.strip(), redact(reason.strip())
    if not (name and reason):
        raise InputError("reopening takes a name and a reason")
    if not (record.seal or record.signatures):
        raise SignOffError("reopened", "the record is not signed")
    signers = [str(signature) for signature in record.signatures]
    if record.seal and not signers:
        signers = [record.seal.name]
    digest = record.seal.digest if record.seal else ""
    record.voided += [VoidedSignOff(at=at, by=name, reason=reason, digest=digest, signers=signers)]
    record.add_event(at, name, f"Reopened the record: {reason}")
    record.seal, record.signatures = None, []
