"""Maps answers to a verdict: the first rule whose condition is true decides."""

from dataclasses import dataclass

from advisor.analysis.worksheet.decision_diagram import (
    Diagram,
    all_of,
    any_of,
    build_choice,
    match_bands,
    negate,
    require_at_least,
)


@dataclass(frozen=True, slots=True)
class Verdict:
    id: str
    title: str
    short_title: str


STAY_REGULAR = Verdict("stay-regular", "Stay in regular mode", "stay regular")
SET_CAP = Verdict("cap-first", "Set a concurrency cap first", "cap first")
GUARD_CAP = Verdict("cap-first", "Stay regular, and set a concurrency cap", "cap first")
LOWER_CAP = Verdict("cap-first", "Lower the concurrency cap first", "cap first")
RAISE_CAP = Verdict("cap-first", "Raise the concurrency cap first", "cap first")
BIGGER_BOX = Verdict("bigger-box", "Get a bigger box", "bigger box")
FIX_WORKFLOW = Verdict("fix-workflow", "Fix the workflow first", "fix the workflow")
POSTGRES_FIRST = Verdict("postgres-first", "Move to Postgres first", "Postgres first")
SWITCH = Verdict("queue-mode", "Switch to queue mode", "queue mode")
STAY_QUEUE = Verdict("queue-mode", "Stay in queue mode", "queue mode")
ADD_PROCESSORS = Verdict("webhook-processors", "Add webhook processors", "webhook processors")
NOT_READY = Verdict("not-ready", "Not ready for queue mode", "not ready")
CLOUD_PLAN = Verdict("cloud-plan", "A matter of your Cloud plan", "Cloud plan")


@dataclass(frozen=True, slots=True, eq=False)
class VerdictRule:
    verdict: Verdict
    condition: Diagram
    reason: str


def _match_yes(question: str) -> Diagram:
    return match_bands(question, "yes")


_queue = match_bands("mode", "queue")
_regular = match_bands("mode", "regular")
_sqlite = match_bands("database", "sqlite")
_uncapped = match_bands("cap", "none")
_capped = negate(_uncapped)
_waits, _ingress, _restarts = map(_match_yes, ("waits", "ingress", "restarts"))
_slow_editor = match_bands("editor", "under-load")
_slow_replies = match_bands("replies", "under-load")
_saturated = any_of(match_bands("cpu", "n8n"), match_bands("memory", "with-runs"))

# The two columns of the bottleneck table: main is the limit, or something else is.
_main_bottleneck = any_of(_slow_editor, _slow_replies, _saturated)
_single_run = any_of(match_bands("replies", "always"), match_bands("memory", "one-run"))
_hot_database = match_bands("cpu", "database")
_slow_when_idle = match_bands("editor", "always")

_no_cap_fits = all_of(_regular, _capped, _match_yes("cap-starves"))
_has_symptom = any_of(_main_bottleneck, _waits, _no_cap_fits, _hot_database, _slow_when_idle)
_two_symptoms = require_at_least(2, _slow_editor, _slow_replies, _saturated, _no_cap_fits, _ingress)

# With no cap, only a blocked event loop makes a run wait.
_overloaded = any_of(_main_bottleneck, all_of(_uncapped, _waits))
_throttled = all_of(_capped, _waits)
_undersized_host = all_of(
    any_of(match_bands("cap", "low"), match_bands("peak", "few")),
    any_of(_slow_editor, all_of(_overloaded, negate(_throttled))),
)
_high_cap, _high_peak = match_bands("cap", "high"), match_bands("peak", "high")
_cap_exhausted = any_of(_no_cap_fits, all_of(_throttled, any_of(_main_bottleneck, _high_cap)))
_extreme_load = any_of(all_of(_slow_editor, _high_peak), all_of(_capped, _ingress))
_exceeds_any_cap = all_of(_two_symptoms, _extreme_load)
_needs_scaling = all_of(_match_yes("real-traffic"), any_of(_cap_exhausted, _exceeds_any_cap))
_needs_workers = all_of(_regular, any_of(_needs_scaling, _restarts))
_no_owner, _understaffed = match_bands("owner", "nobody"), match_bands("ops-hours", "hardly")
_unprepared = any_of(_match_yes("two-mains"), match_bands("restored", "no"))
_busy = any_of(match_bands("volume", "more"), match_bands("peak", "bursts", "high"))

RULES = (
    VerdictRule(
        CLOUD_PLAN,
        match_bands("hosting", "cloud"),
        "On n8n Cloud the plan sets the concurrency, and n8n runs the infrastructure.",
    ),
    VerdictRule(
        POSTGRES_FIRST,
        all_of(_queue, _sqlite),
        "Queue mode is running on SQLite, which n8n does not support.",
    ),
    VerdictRule(
        FIX_WORKFLOW,
        any_of(_single_run, all_of(_has_symptom, _match_yes("one-workflow"))),
        "Workers run more executions at once. They make none of them faster or smaller.",
    ),
    VerdictRule(
        POSTGRES_FIRST,
        all_of(_hot_database, _sqlite),
        "SQLite takes one writer at a time, and it is the limit.",
    ),
    VerdictRule(
        BIGGER_BOX,
        any_of(_hot_database, _slow_when_idle),
        "Executions on main are not the limit, so more workers would not lift it.",
    ),
    # Already in queue mode.
    VerdictRule(
        ADD_PROCESSORS,
        all_of(_queue, _ingress),
        "Workers run the workflows, but every webhook call still lands on main.",
    ),
    VerdictRule(
        FIX_WORKFLOW,
        all_of(_queue, any_of(_waits, _slow_replies), _match_yes("deep-trees")),
        "A tree of sub-workflows stays on one worker, however many there are.",
    ),
    VerdictRule(
        BIGGER_BOX,
        all_of(_queue, any_of(_slow_editor, match_bands("cpu", "n8n"))),
        "Main is strained by what stays on it: the editor, triggers and manual runs.",
    ),
    VerdictRule(
        NOT_READY,
        all_of(_queue, any_of(_no_owner, _understaffed, _unprepared)),
        "It already runs in queue mode, without what it takes to run that safely.",
    ),
    VerdictRule(
        STAY_QUEUE, _queue, "Main is not the limit. What is left is the size of the fleet."
    ),
    # In regular mode.
    VerdictRule(
        BIGGER_BOX,
        all_of(_undersized_host, _match_yes("real-traffic")),
        "It struggles with only a few executions at once, and workers would struggle too.",
    ),
    VerdictRule(
        STAY_REGULAR,
        all_of(_needs_workers, _understaffed),
        "Workers would help, but there is no time to look after them.",
    ),
    VerdictRule(
        NOT_READY,
        all_of(_needs_workers, _no_owner),
        "Workers would help, but a queue that nobody watches is worse than one process.",
    ),
    VerdictRule(
        POSTGRES_FIRST,
        all_of(_needs_workers, _sqlite),
        "Workers would help, but they need Postgres, and that is a change of its own.",
    ),
    VerdictRule(
        NOT_READY,
        all_of(_needs_workers, _unprepared),
        "Workers would help, but the stack is not yet safe to change.",
    ),
    VerdictRule(SWITCH, _needs_scaling, "The peak is more than one process carries under a cap."),
    VerdictRule(SWITCH, _restarts, "Only workers keep executions going while main restarts."),
    VerdictRule(
        STAY_REGULAR,
        all_of(_capped, match_bands("real-traffic", "no")),
        "A one-off is no reason for a fleet, and the cap will hold back the next one.",
    ),
    VerdictRule(
        RAISE_CAP,
        _throttled,
        "Executions wait only because of the cap, while main has room to spare.",
    ),
    VerdictRule(
        LOWER_CAP,
        all_of(_capped, _main_bottleneck, negate(_waits)),
        "The cap holds nothing back yet, so it has not been put to the test.",
    ),
    VerdictRule(
        SET_CAP,
        all_of(_uncapped, _overloaded),
        "A cap is one setting. It protects main, and shows whether main is the bottleneck.",
    ),
    VerdictRule(
        GUARD_CAP,
        all_of(_uncapped, _busy),
        "Main copes, but nothing stops a larger burst from swamping it.",
    ),
    VerdictRule(
        STAY_REGULAR,
        all_of(negate(_has_symptom), match_bands("restarts", "no"), any_of(_capped, negate(_busy))),
        "One process copes, so Redis and workers would only add things that can fail.",
    ),
)


def _build_verdict_diagram() -> Diagram:
    # The last rule is the default: its condition only identifies the deciding answers.
    *earlier, last = RULES
    verdicts: Diagram = last.verdict
    for rule in reversed(earlier):
        verdicts = build_choice(rule.condition, rule.verdict, verdicts)
    return verdicts


VERDICTS = _build_verdict_diagram()
