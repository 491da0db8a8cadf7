"""Measures the worksheet answers that the available sources determine."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from advisor.analysis.engine.context import AnswerValue, Context
from advisor.analysis.mode import detect_mode
from advisor.analysis.worksheet.answer import SourcedAnswer, SourcedAnswers
from advisor.analysis.worksheet.from_probes import measure_probes
from advisor.analysis.worksheet.question import NO_CAP
from advisor.analysis.worksheet.questions import QUESTIONS
from advisor.common.formatting import MIB, format_bytes, format_count
from advisor.models.deployment import Deployment
from advisor.models.settings import CAP_SETTING
from advisor.models.unavailable import get_or_none, is_pending

if TYPE_CHECKING:
    from advisor.models.history import History

_LARGE_PAYLOAD = 4 * MIB
_CLOUD_DOMAIN = ".app.n8n.cloud"
_FROM_HISTORY = ("cap", "waits", "ingress", "one-workflow", "peak", "volume", "real-traffic")
_FROM_WORKFLOWS = ("deep-trees",)

type _Evidence = Iterator[tuple[str, AnswerValue | None, str]]


def measure_answers(context: Context) -> SourcedAnswers:
    """For each question the last source wins, but a value of None never replaces an answer."""
    history, deployment = get_or_none(context.history), get_or_none(context.deployment)
    answers: dict[str, SourcedAnswer] = {}
    if history:
        from advisor.analysis.worksheet.from_history import measure_history

        answers |= measure_history(history)
    peak = answers.get("peak")
    exact_peak = int(peak.value) if peak and peak.value and not peak.is_lower_bound else None
    evidence = (
        *(_measure_deployment(deployment) if deployment else ()),
        *_measure_servers(context),
        *_measure_workflows(context, history, exact_peak is not None),
    )
    taken_at = context.snapshot.taken_at
    later = [(name, SourcedAnswer(value, source, taken_at)) for name, value, source in evidence]
    for name, answer in (*later, *measure_probes(context.samples, exact_peak).items()):
        if name == "cap":
            answers = apply_cap(answers, answer.value)
        if answer.value is not None or name not in answers:
            answers[name] = answer
    if (mode := answers.get("mode")) and mode.value == "queue":
        # In queue mode, both the setting and the measured cap describe the workers' slots.
        answers.pop("cap", None)
    return {
        name: replace(answer, at=answer.at and answer.at.replace(microsecond=0))
        for name, answer in answers.items()
    }


def apply_cap(answers: SourcedAnswers, cap: AnswerValue | None) -> dict[str, SourcedAnswer]:
    """Discards the measured waits if they occurred under a cap lower than `cap`."""
    previous, waits = answers.get("cap"), answers.get("waits")
    if not (previous and isinstance(previous.value, int) and waits and waits.value):
        return dict(answers)
    if cap != NO_CAP and not (isinstance(cap, int) and cap > previous.value):
        return dict(answers)
    source = f"{waits.source}, under a cap of {previous.value}"
    return {**answers, "waits": SourcedAnswer(None, source, waits.at)}


def list_pending_questions(context: Context) -> Collection[str]:
    """The questions that a source which is still being read may answer."""
    if is_pending(context.snapshot.database):
        return QUESTIONS
    if not get_or_none(context.snapshot.database):
        return ()
    sources = ((context.history, _FROM_HISTORY), (context.workflows, _FROM_WORKFLOWS))
    return [name for fact, names in sources if is_pending(fact) for name in names]


def _measure_servers(context: Context) -> _Evidence:
    snapshot = context.snapshot
    database, redis = get_or_none(snapshot.database), get_or_none(snapshot.redis)
    if (urlsplit(snapshot.addresses.n8n or "").hostname or "").endswith(_CLOUD_DOMAIN):
        yield "hosting", "cloud", "its address"
    elif database or redis:
        yield "hosting", "self-hosted", f"its {'database' if database else 'Redis'} is in reach"
    mode, deployment = detect_mode(context), get_or_none(context.deployment)
    if mode.is_only_configured and deployment:
        # The overlay from `write` exists before main restarts, so it does not give the mode.
        is_overlay_only = deployment.desired.base_mode not in ("", mode.name)
        yield "mode", None if is_overlay_only else mode.name, f"configured: {mode.evidence}"
    elif mode.name != "unknown":
        yield "mode", mode.name, mode.evidence
    if database:
        yield "database", database.engine, database.name
    if redis and (mains := redis.mains):
        # Several may be a licensed multi-main.
        yield "two-mains", False if mains == 1 else None, f"{format_count(mains, 'main')} in Redis"


def _measure_deployment(deployment: Deployment) -> _Evidence:
    if not deployment.mains:
        return
    main = deployment.mains[0]
    yield "hosting", "self-hosted", str(main.origin)
    if isinstance(engine := main.get_value("DB_TYPE"), str) and engine in ("sqlite", "postgresdb"):
        yield "database", engine.removesuffix("db"), str(main.locate_setting("DB_TYPE"))
    if isinstance(cap := main.get_value(CAP_SETTING), int) and cap:
        setting = main.settings.get(CAP_SETTING)
        source = str(setting.origin) if setting else f"not set in {main.origin.file}"
        yield "cap", cap if cap > 0 else NO_CAP, source
    multi_main = main.get_value("N8N_MULTI_MAIN_SETUP_ENABLED")
    if multi_main is True:
        source = f"multi-main is on, {main.locate_setting('N8N_MULTI_MAIN_SETUP_ENABLED')}"
        yield "failover", True, source
        yield "two-mains", False, source
    elif multi_main is False and (main.replicas or 0) > 1:
        yield "two-mains", True, f"{main.replicas} replicas, {main.locate_key('replicas')}"
    elif len(deployment.mains) > 1:
        yield "two-mains", None, f"mains: {', '.join(process.name for process in deployment.mains)}"
    elif main.replicas == 1 and not deployment.partial:
        yield "two-mains", False, f"one main in {main.origin.file}"


def _measure_workflows(context: Context, history: History | None, is_complete: bool) -> _Evidence:
    """`is_complete` is whether `history` is long enough to rule out a symptom."""
    responses: list[str] | None = None
    if workflows := get_or_none(context.workflows):
        from advisor.analysis.workflows.runner import list_heavy_call_trees, list_large_responses

        responses = list_large_responses(context)
        if not (trees := list_heavy_call_trees(context)):
            read = f"none in {format_count(len(workflows.workflows), 'workflow')}"
            yield "deep-trees", None if workflows.unreadable else False, read
        else:
            yield "deep-trees", True if history and history.sub_workflows else None, trees[0]
    binary = history.largest_binary_bytes if history else None
    data = history.largest_json_bytes if history else None
    if binary and binary > _LARGE_PAYLOAD:
        yield "large-payloads", True, f"one run held {format_bytes(binary)} of files"
    elif responses:
        yield "large-payloads", (data or 0) > _LARGE_PAYLOAD or None, responses[0]
    elif binary is not None and data is not None:
        small = is_complete and (data <= _LARGE_PAYLOAD or responses is not None)
        source = f"no run held over {format_bytes(binary)} of files or {format_bytes(data)} of data"
        yield "large-payloads", False if small else None, source
