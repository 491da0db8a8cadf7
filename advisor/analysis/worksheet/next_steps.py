"""The screens and checklists that follow from a verdict and its answers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from advisor.analysis.engine.context import AnswerValue
from advisor.analysis.worksheet import rules
from advisor.analysis.worksheet.questions import LOW_VOLUME
from advisor.analysis.worksheet.rules import Verdict

type _Answers = Mapping[str, AnswerValue]

PROCEDURE = "procedure:"
EXTRA_CHECKLISTS = {"deep-trees": "design-before-scale", "large-payloads": "binary-data"}
"""A yes to one of these questions adds that checklist to a switch."""

_LABELS = {
    "sizing": "Size the fleet",
    "review": "Review and sign",
    "diagnose": "Diagnose the waits",
    "load": "Who causes the load",
    "workflows": "Check workflows",
    "retention": "Retention",
    "procedure:cutover": "The cutover",
    "procedure:sqlite-to-postgres": "SQLite to Postgres",
    "procedure:operations": "Operations",
    "procedure:design-before-scale": "Design before scale",
    "procedure:webhook-routing": "Webhook routing",
    "procedure:multi-main": "Multi-main",
    "procedure:binary-data": "Binary data",
    "procedure:ready-for-volume": "Ready for volume",
}


@dataclass(frozen=True, slots=True)
class NextStep:
    screen_id: str
    label: str


def list_required_procedures(verdict: Verdict, answers: _Answers) -> list[str]:
    """The procedures to finish before sign-off."""
    if verdict == rules.ADD_PROCESSORS:
        return ["webhook-routing"]
    if verdict != rules.SWITCH:
        return []
    extra = [name for question, name in EXTRA_CHECKLISTS.items() if answers.get(question)]
    return ["cutover", *extra]


def list_next_steps(verdict_id: str, requires: list[str], answers: _Answers) -> list[NextStep]:
    """Most likely first. The parameters are fields of a record, so saved verdicts work too."""
    switching = "cutover" in requires
    ids = ["sizing"] if switching else []
    ids += [PROCEDURE + name for name in requires]
    ids += [*_iter_suggestions(verdict_id, switching, answers), "review"]
    return [NextStep(key, _LABELS.get(key, key)) for key in dict.fromkeys(ids)]


def _iter_suggestions(verdict_id: str, switching: bool, answers: _Answers) -> Iterator[str]:
    volume = answers.get("volume")
    match verdict_id:
        case rules.POSTGRES_FIRST.id:
            yield "procedure:sqlite-to-postgres"
        case rules.FIX_WORKFLOW.id:
            yield from ("load", "workflows", "procedure:design-before-scale")
        case rules.NOT_READY.id:
            yield from ("review", "procedure:operations")
        case rules.BIGGER_BOX.id:
            yield from ("review", "retention")
        case rules.SWITCH.id | rules.ADD_PROCESSORS.id:
            if answers.get("waits") and not switching:
                yield "diagnose"
            yield from ("sizing", "procedure:operations", "procedure:design-before-scale")
            # Payloads of unknown size may be large.
            if answers.get("large-payloads") is not False:
                yield "procedure:binary-data"
            if answers.get("ingress"):
                yield "procedure:webhook-routing"
            if answers.get("failover"):
                yield "procedure:multi-main"
        case _:
            yield "review"
    if switching or (isinstance(volume, int) and volume >= LOW_VOLUME):
        yield "procedure:ready-for-volume"
