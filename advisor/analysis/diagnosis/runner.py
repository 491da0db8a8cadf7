"""Evaluates every cause, and concludes why executions are stuck."""

from advisor.analysis.diagnosis import unexplained_symptoms as symptoms
from advisor.analysis.diagnosis.causes import CAUSES, RuledOut
from advisor.analysis.diagnosis.context import DiagnosisContext
from advisor.analysis.diagnosis.result import Diagnosis
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.finding import Finding
from advisor.analysis.engine.inconclusive import InconclusiveError
from advisor.analysis.fleet import list_queues
from advisor.models.unavailable import get_or_none


def diagnose(facts: Context) -> Diagnosis:
    context = DiagnosisContext(facts)
    findings: dict[str, Finding] = {}
    ruled_out: dict[str, str] = {}
    unchecked: dict[str, str] = {}
    suspicions: list[str] = []
    unused: dict[str, str] = {}
    if context.mode.name == "regular":
        unused["queue"] = "this is regular mode"
    if (database := get_or_none(context.snapshot.database)) and database.engine == "sqlite":
        unused["postgres"] = "the database is SQLite"
    for name, rule in CAUSES.rules.items():
        if rule.component in unused:
            ruled_out[name] = unused[rule.component]
            continue
        mask = next((other for other in rule.masked_by if other in findings), None)
        masked = f"{mask} looks the same: fix that first"
        try:
            result = rule.evaluate(context)
        except InconclusiveError as error:
            unchecked[name] = masked if error.suspect and mask else error.reason
            if error.suspect:
                suspicions.append(error.reason)
            continue
        if isinstance(result, RuledOut):
            ruled_out[name] = result.reason
        elif mask:
            unchecked[name] = masked
        else:
            findings[name] = result._replace(rule=name)

    order, has_backlog = list(findings), any(queue.waiting for queue in list_queues(facts.snapshot))
    if {"no-worker", "stalled-jobs"} <= findings.keys() and not has_backlog:
        # Only the dead worker's own jobs are stuck, so they are the root cause.
        order.remove("stalled-jobs")
        order.insert(order.index("no-worker"), "stalled-jobs")
    causes = tuple(findings[name] for name in order)
    reported = {line for cause in causes for line in cause.evidence}
    unknowns = [line for line in symptoms.list_unreadable_sources(context) if line not in reported]
    if causes:
        verdict, summary = causes[0].rule, causes[0].message
    elif unknowns := [*symptoms.iter_unexplained(context), *unknowns, *dict.fromkeys(suspicions)]:
        verdict, summary = "unknown", unknowns.pop(0)
    else:
        verdict, summary = "healthy", symptoms.format_healthy_summary(context)
    return Diagnosis(
        verdict=verdict,
        summary=summary,
        mode="unknown" if context.mode.is_only_configured else context.mode.name,
        main_mode=context.mode,
        span_s=context.span_s,
        causes=causes,
        ruled_out=ruled_out,
        unchecked=unchecked,
        unknowns=tuple(unknowns),
        notes=tuple(symptoms.iter_notes(context)),
    )
