"""Verifies a record's seal and signatures: that the content is unchanged, and who signed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from advisor.analysis.engine.check_result import CheckResult, Status, get_worst_status
from advisor.common.formatting import format_count, format_timestamp
from advisor.procedures import ssh
from advisor.procedures.document import Document
from advisor.procedures.record import Record, Signature
from advisor.procedures.signing import build_statement, get_sign_off_blockers, is_intact

type SignerStatus = Literal[
    "allowed", "not allowed", "borrowed", "unchecked", "invalid", "name only"
]

CHANGED = CheckResult(
    "fail",
    "changed since it was sealed: the digest does not match",
    fix="`checklist diff` against the signed version shows what changed",
)


@dataclass(frozen=True, slots=True)
class Signer:
    signature: Signature
    status: SignerStatus
    fingerprint: str | None = None
    principals: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Verification:
    content: CheckResult
    """The result for the digest."""
    identity: CheckResult | None = None
    """The result for the signatures. None if the signers were not checked."""
    signers: tuple[Signer, ...] = ()

    @property
    def status(self) -> Status:
        return get_worst_status(part.status for part in (self.content, self.identity) if part)


def check_seal(record: Record, document: Document) -> CheckResult:
    if record.seal is None:
        if record.signatures:
            return CheckResult("fail", "its seal has been removed")
        return CheckResult("fail", "not signed off" + (" since reopening" if record.voided else ""))
    if not is_intact(document):
        return CHANGED
    if items := get_sign_off_blockers(record):
        return CheckResult("fail", "sealed although work is open", tuple(items))
    sealed = f"unchanged since {record.seal.name} sealed it, {format_timestamp(record.seal.at)}"
    return CheckResult("pass", sealed)


def verify_record(
    record: Record,
    document: Document,
    allowed: ssh.AllowedSigners | None = None,
    require: int | None = None,
) -> Verification:
    content = check_seal(record, document)
    if content.status != "pass":
        return Verification(content)
    entries = enumerate(record.signatures)
    signers = tuple(_verify_signer(entry, document, index, allowed) for index, entry in entries)
    return Verification(content, _check_signers(signers, allowed, require), signers)


def _verify_signer(
    signature: Signature, document: Document, index: int, allowed: ssh.AllowedSigners | None
) -> Signer:
    if signature.signature is None:
        return Signer(signature, "name only")
    message, name, at = build_statement(document, index), signature.name, signature.at
    check = ssh.verify_signature(message, signature.signature, name, at, allowed)
    status: SignerStatus = "allowed" if check.principals else "not allowed"
    if check.fingerprint is None:
        status = "invalid"
    elif allowed is None:
        status = "unchecked"
    elif check.is_wrong_key:
        status = "borrowed"
    return Signer(signature, status, check.fingerprint, check.principals)


def _check_signers(
    signers: Sequence[Signer], allowed: ssh.AllowedSigners | None, require: int | None
) -> CheckResult | None:
    def format_names(*statuses: SignerStatus) -> str:
        return ", ".join(str(signer.signature) for signer in signers if signer.status in statuses)

    if names := format_names("invalid"):
        return CheckResult("fail", f"the signature of {names} does not fit this content")
    if names := format_names("borrowed"):
        return CheckResult("fail", f"signed as {names} with someone else's key")
    if allowed is None and require is None:
        return None
    needed, people = require or 1, _count_people(signers)
    key = "an allowed key" if allowed else "an SSH key"
    summary = f"{format_count(people, 'person', 'people')} signed with {key}; {needed} required"
    if people < needed:
        return CheckResult("fail", summary)
    if allowed is None:
        summary = "nothing says whose keys these are"
        return CheckResult("unknown", summary, fix="give --allowed-signers")
    if require is None and (names := format_names("not allowed")):
        return CheckResult("fail", f"the key of {names} is not among the allowed signers")
    return CheckResult("pass", summary)


def _count_people(signers: Sequence[Signer]) -> int:
    """Counts accepted signatures. Those that share a key or a principal are one person's."""
    people: list[set[str | None]] = []
    for signer in (signer for signer in signers if signer.status in ("allowed", "unchecked")):
        identifiers = {signer.fingerprint, *signer.principals}
        same = [person for person in people if person & identifiers]
        people = [person for person in people if person not in same] + [identifiers.union(*same)]
    return len(people)
