"""The reports of `checklist verify`, `sign` and `reopen`: content, signers and drift."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from advisor.analysis.engine.check_result import CheckResult, get_worst_status
from advisor.common.formatting import format_count, format_timestamp
from advisor.procedures.record import VoidedSignOff
from advisor.procedures.signing import SignOffError
from advisor.procedures.verification import Signer, SignerStatus, Verification
from advisor.reports.builders import build_result_blocks, format_fix, select_fields
from advisor.reports.document import Block, Item, Mark, Report, Text

if TYPE_CHECKING:
    from advisor.procedures.drift import Drift, DriftTrend

_SIGNER_DESCRIPTIONS: Mapping[SignerStatus, str] = {
    "allowed": "with the key of {principals}",
    "not allowed": "with a key that is not among the allowed signers",
    "borrowed": "with the key of {principals}, which is not theirs",
    "unchecked": "with an SSH key",
    "invalid": "with an SSH signature that does not fit this content",
    "name only": "by name alone",
}
_TRENDS: Mapping[DriftTrend, tuple[Mark, str]] = {
    "worse": ("fail", "drifted"),
    "unseen": ("unknown", "unknown"),
    "better": ("pass", "better"),
    "changed": ("note", "changed"),
}


def build_verification_report(
    name: str, verification: Verification, drift: Drift | None = None
) -> Report:
    blocks = list(build_verification_blocks(verification))
    data, status = serialize_verification(verification), verification.status
    if drift:
        blocks += build_drift_blocks(drift)
        status = get_worst_status([status, drift.result.status])
        data["drift"] = [
            {"check": item.name, "trend": item.trend, "then": item.recorded, "now": item.current}
            for item in drift.rechecks
        ]
    return Report(name, blocks, data, status)


def build_signing_report(name: str, verification: Verification) -> Report:
    blocks = build_result_blocks("Content", verification.content)
    for signer in verification.signers:
        mark: Mark = "fail" if signer.status == "invalid" else "pass"
        blocks.append(Item(_describe_signer(signer), mark, label="signed"))
    if verification.signers and not verification.signers[-1].fingerprint:
        blocks.append(Text("A name alone does not prove who agreed; --key does.", "dim"))
    return Report(name, blocks, serialize_verification(verification), verification.status)


def build_reopening_report(name: str, voided: VoidedSignOff) -> Report:
    message = f"Reopened. The signatures of {', '.join(voided.signers)} are void."
    return Report(name, [Text(message, "strong")], {"voided": voided.model_dump()})


def build_refusal_report(name: str, refusal: SignOffError) -> Report:
    item = Item(f"{name} was not {refusal.verb}", "fail", refusal.reasons, "refused")
    return Report(name, [item], {"refused": refusal.reasons}, "fail")


def build_verification_blocks(verification: Verification) -> Iterator[Block]:
    yield from build_result_blocks("Content", verification.content)
    signers = [_describe_signer(signer) for signer in verification.signers]
    if identity := verification.identity:
        result = CheckResult(identity.status, identity.summary, tuple(signers), identity.fix)
        yield from build_result_blocks("Who agreed", result)
    elif verification.content.status == "pass":
        reason = "a digest shows change, not who agreed"
        if any(signer.fingerprint for signer in verification.signers):
            reason = "that takes --allowed-signers"
        yield Item(f"Who agreed: not checked; {reason}", "note", signers)


def serialize_verification(verification: Verification) -> dict[str, object]:
    return {
        "checked": ["digest", *(["signatures"] if verification.identity else [])],
        "content": verification.content,
        "identity": verification.identity,
        "signers": [
            {
                **signer.signature.model_dump(exclude={"signature"}),
                "standing": signer.status,
                **select_fields(signer, "fingerprint", "principals"),
            }
            for signer in verification.signers
        ],
    }


def build_drift_blocks(drift: Drift) -> Iterator[Block]:
    yield from build_result_blocks("Drift", drift.result)
    for recheck in drift.rechecks:
        if recheck.trend != "same":
            mark, label = _TRENDS[recheck.trend]
            old, new = recheck.recorded, recheck.current
            details = [f"Then: {old.status}, {old.summary}", f"Now: {new.status}, {new.summary}"]
            fix = format_fix(new.fix) if recheck.trend == "worse" else []
            yield Item(recheck.title, mark, details + fix, label)
    if same := len(drift.list_rechecks("same")):
        yield Text(f"{format_count(same, 'check reads', 'checks read')} exactly as then.", "dim")


def _describe_signer(signer: Signer) -> str:
    method = _SIGNER_DESCRIPTIONS[signer.status].format(principals=", ".join(signer.principals))
    key = f" ({signer.fingerprint})" if signer.fingerprint else ""
    return f"{signer.signature}, {format_timestamp(signer.signature.at)}, {method}{key}"
