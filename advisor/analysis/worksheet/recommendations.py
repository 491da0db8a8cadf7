"""The recommended actions for a verdict, with this stack's values."""

from collections.abc import Iterator
from dataclasses import dataclass

from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.commands.placeholders import fill_template
from advisor.analysis.engine.context import AnswerValue, Context
from advisor.analysis.engine.missing_value import MaybeCommand, MissingValue, catch_missing
from advisor.analysis.worksheet import rules
from advisor.analysis.worksheet.answer import SourcedAnswers
from advisor.analysis.worksheet.next_steps import EXTRA_CHECKLISTS
from advisor.analysis.worksheet.question import NO_CAP, NOBODY
from advisor.analysis.worksheet.questions import (
    LOW_PEAK,
    MAX_PROCESS_LOAD,
    MIN_OPS_HOURS,
    QUESTIONS,
    TYPICAL_PEAK,
)
from advisor.analysis.worksheet.rules import Verdict
from advisor.common.formatting import format_duration
from advisor.models.settings import CAP_SETTING, OFFLOAD
from advisor.models.unavailable import get_or_none

type _Advice = Iterator[Recommendation | str]
"""A string is a recommendation without a command."""

_SYMPTOMS = ("editor", "replies", "cpu", "memory")
_RESTORE = (
    "{{dump_for_drill}} &&\n"
    "{{psql}} -c 'CREATE DATABASE n8n_scratch' &&\n"
    "n8n-advisor drill restore {{drill_dump}} --into {{scratch_url}} {{target}} --record {{record}}"
)


@dataclass(frozen=True, slots=True)
class Recommendation:
    text: str
    command: str = ""

    def __str__(self) -> str:
        """The stored form: the text on one line, and the command under it."""
        return f"{' '.join(self.text.split())}\n{self.command}".rstrip()

    @classmethod
    def parse(cls, saved: str) -> Recommendation:
        return cls(*saved.split("\n", 1))


@dataclass(frozen=True, slots=True)
class _Inputs:
    verdict: Verdict
    answers: SourcedAnswers
    measured: SourcedAnswers
    context: Context

    def __getitem__(self, question: str) -> AnswerValue | None:
        return answer.value if (answer := self.answers.get(question)) else None

    def get_number(self, question: str) -> int | None:
        value = self[question]
        return value if isinstance(value, int) else None

    def format_evidence(self, question: str) -> str:
        """A sentence on the measurement for `question`; empty if it was absent or False."""
        answer = self.measured.get(question)
        if answer is None or answer.value is False:
            return ""
        return f" Seen: {answer.source.removesuffix('.')}."

    @property
    def is_queue_mode(self) -> bool:
        return self["mode"] == "queue"

    @property
    def is_understaffed(self) -> bool:
        hours = self.get_number("ops-hours")
        return hours is not None and hours < MIN_OPS_HOURS


def list_recommendations(
    verdict: Verdict, answers: SourcedAnswers, measured: SourcedAnswers, context: Context
) -> list[Recommendation]:
    items = _RECOMMENDERS[verdict.id](_Inputs(verdict, answers, measured, context))
    return [Recommendation(item) if isinstance(item, str) else item for item in items]


def _recommend_cap(inputs: _Inputs) -> _Advice:
    cap, peak = inputs.get_number("cap"), inputs.get_number("peak")
    default_reason = "a usual load for a process"
    if inputs.verdict == rules.RAISE_CAP:
        value = min(max(2 * (cap or 0), LOW_PEAK), MAX_PROCESS_LOAD)
        reason = "a step up from today's"
    elif inputs.verdict == rules.GUARD_CAP:
        is_exact = peak is not None and not inputs.answers["peak"].is_lower_bound
        value = max(peak or 0, TYPICAL_PEAK if is_exact else MAX_PROCESS_LOAD)
        reason = "the most that it is known to bear" if value == peak else default_reason
    else:
        current = min(filter(None, (cap, peak)), default=2 * TYPICAL_PEAK)
        value = max(current // 2, 2)
        reason = "half of what runs at once today" if cap or peak else default_reason
    command, deployment = f"{CAP_SETTING}={value}", get_or_none(inputs.context.deployment)
    if deployment and deployment.mains:
        command = f"# in {deployment.mains[0].locate_setting(CAP_SETTING)}\n{command}"
    text = f"Set the cap to {value} on main, {reason}.{_describe_waits(inputs, value)}"
    yield Recommendation(text, command)
    text = "Restart main. Past the cap runs wait their turn, and so do their webhook callers."
    yield _attach_command(text, CommandBuilder(inputs.context).control("restart", "main"))
    if inputs.verdict != rules.GUARD_CAP:
        yield (
            "Answer again after the next peak. If the editor recovers but executions wait, and a "
            "higher cap starves it again, you need workers."
        )


def _describe_waits(inputs: _Inputs, cap: int) -> str:
    if not (history := get_or_none(inputs.context.history)):
        return ""
    from advisor.analysis.worksheet.from_history import replay_peak_waits

    if not (waits := replay_peak_waits(history, cap)):
        return ""
    if not waits.max:
        return " No run would have waited for it at your peak."
    p95, longest = format_duration(waits.p95), format_duration(waits.max)
    return f" Replayed, the hour of your peak waits {p95} at p95 and {longest} at most."


def _recommend_regular_mode(inputs: _Inputs) -> _Advice:
    yield "Keep one process. It is a sound way to run n8n for good."
    if inputs.is_understaffed:
        yield "For more capacity without the upkeep, use n8n Cloud or pay someone to run it."
    if inputs["cap"] == NO_CAP and inputs.is_understaffed and inputs["editor"] == "under-load":
        yield from list(_recommend_cap(inputs))[:2]
    if inputs["restarts"]:
        yield "Raise N8N_GRACEFUL_SHUTDOWN_TIMEOUT, and the stop grace, past your longest run."
    if inputs["one-workflow"]:
        evidence = inputs.format_evidence("one-workflow")
        yield f"Profile the slow workflow: it would be just as slow on a worker.{evidence}"


def _recommend_hardware(inputs: _Inputs) -> _Advice:
    if inputs["cpu"] == "database":
        yield (
            "Give the hot server, Postgres or Redis, more CPU and faster disks, or a machine of "
            "its own. More workers would only add to its load."
        )
    if inputs["editor"] == "always":
        yield "Look for swapping, a throttled CPU or a slow disk while n8n is idle."
    if inputs["cpu"] == "database" or inputs["editor"] == "always":
        command = _fill_command(inputs, "n8n-advisor retention {{target}}")
        yield _attach_command("See that old executions are pruned.", command)
    elif inputs.is_queue_mode:
        text = "Move manual runs to the workers. The value must be exactly true."
        yield Recommendation(text, f"{OFFLOAD}=true")
        yield "Give main a faster core that no worker shares, and poll less often."
    else:
        yield (
            "Give n8n at least 2 dedicated vCPUs and 4 GB, or double what it has. One process "
            "runs JavaScript on one core, so choose faster cores over more of them."
        )
        yield "If it still struggles, the cause is in a workflow. Do not cluster that."


def _recommend_workflow_fixes(inputs: _Inputs) -> _Advice:
    evidence = inputs.format_evidence("one-workflow")
    if inputs["one-workflow"]:
        yield (
            "Profile the heavy workflow: page its API calls, use batch endpoints, remove nested "
            f"loops from Code nodes, and split it if it does several jobs.{evidence}"
        )
        evidence = ""
    if inputs["replies"] == "always":
        yield f"Have the slow webhook answer at once, and do its bulk work afterwards.{evidence}"
    if inputs["memory"] == "one-run":
        yield "Have the large run work in batches, and keep its files out of memory."
    if inputs["deep-trees"]:
        yield _recommend_flattening(inputs)


def _recommend_flattening(inputs: _Inputs) -> str:
    return (
        "Flatten the call trees, or start the children by webhook so that each is a job of its "
        f"own, with an idempotency key.{inputs.format_evidence('deep-trees')}"
    )


def _recommend_postgres(inputs: _Inputs) -> _Advice:
    yield (
        "Move the data to Postgres 17 or later with n8n's export:entities and import:entities. "
        "A copy of the SQLite file will not do."
    )
    if not inputs.is_queue_mode:
        yield (
            "Run there in regular mode for a week, then answer again. Two migrations in one "
            "window leave two suspects for every fault."
        )


def _recommend_queue_mode(inputs: _Inputs) -> _Advice:
    if inputs.verdict == rules.SWITCH:
        yield "Size the fleet, two workers or more. Rehearse on staging, then cut over."
        is_healthy = all(inputs[name] == QUESTIONS[name].healthy_band for name in _SYMPTOMS)
        if is_healthy and inputs["waits"] and not (inputs["cap-starves"] or inputs["restarts"]):
            yield (
                "Main shows no strain under today's cap. If you have not tried a higher one, on a "
                "bigger box if need be, that is the cheaper test."
            )
    elif inputs["waits"]:
        yield _attach_command(
            "Executions wait. Add a worker only if all are busy: idle workers and a growing "
            "queue point to a fault, which `n8n-advisor diagnose` names.",
            _fill_command(inputs, "n8n-advisor diagnose {{target}}"),
        )
    else:
        yield "Keep the fleet. If the queue never leaves zero, it may be larger than needed."
    if inputs["memory"] == "with-runs" and inputs.is_queue_mode:
        yield "Lower each worker's concurrency until its runs fit its memory."
    if inputs["deep-trees"]:
        yield _recommend_flattening(inputs)
    if inputs["large-payloads"]:
        yield (
            "Plan a binary store that all processes share, and Redis memory for webhook "
            f"responses.{inputs.format_evidence('large-payloads')}"
        )
    topics = [QUESTIONS[name].topic.lower() for name in EXTRA_CHECKLISTS if inputs[name] is None]
    if topics and inputs.verdict == rules.SWITCH:
        yield f"Still unknown, and a yes adds a checklist: {', '.join(topics)}."
    if inputs["restarts"]:
        yield (
            "A worker that is stopped ends its runs after N8N_GRACEFUL_SHUTDOWN_TIMEOUT (30 s). "
            "Raise it past your longest run."
        )
    if inputs["ingress"]:
        yield "Add webhook processors once the workers are proven."


def _recommend_processors(inputs: _Inputs) -> _Advice:
    if (deployment := get_or_none(inputs.context.deployment)) and deployment.webhooks:
        yield (
            f"Processors exist ({deployment.webhooks[0].origin}). See that the calls reach them "
            "before you add more."
        )
    else:
        text = "Start two processors, with the workers' settings and key."
        yield Recommendation(text, "n8n webhook")
    yield (
        "Route /webhook, /webhook-waiting, /form, /form-waiting and /mcp to them. Keep the editor "
        "and the test paths on main, and main out of their pool."
    )


def _recommend_preparation(inputs: _Inputs) -> _Advice:
    instead = "" if inputs.is_queue_mode else " Until then a bigger box, or n8n Cloud, is safer."
    if inputs["owner"] == NOBODY:
        yield f"Name who is paged when the queue grows for 15 minutes.{instead}"
    if inputs.is_understaffed:
        yield (
            f"Set aside at least {MIN_OPS_HOURS} h a month for Redis and workers, or hand the "
            "stack to someone who can."
        )
    if inputs["two-mains"]:
        yield "Stop the second main. Failover takes multi-main and an Enterprise licence."
    if inputs["restored"] is False:
        text = "Restore a backup into a scratch database, with `n8n-advisor drill restore`."
        yield _attach_command(text, _fill_command(inputs, _RESTORE))


def _recommend_cloud_plan(inputs: _Inputs) -> _Advice:
    yield (
        "Compare your peak with the plan's concurrency limit, shown on the Executions tab. If "
        "nothing waits, change nothing."
    )
    yield (
        "If executions wait, shorten the heaviest workflows or take a larger plan. Queue mode "
        "comes only with Enterprise, by asking n8n."
    )


def _fill_command(inputs: _Inputs, template: str) -> MaybeCommand:
    return catch_missing(fill_template)(CommandBuilder(inputs.context), template)


def _attach_command(text: str, command: MaybeCommand) -> Recommendation:
    if isinstance(command, MissingValue):
        return Recommendation(f"{text} Its command needs {command.reason}.")
    return Recommendation(text, command)


_RECOMMENDERS = {
    rules.STAY_REGULAR.id: _recommend_regular_mode,
    rules.SET_CAP.id: _recommend_cap,
    rules.BIGGER_BOX.id: _recommend_hardware,
    rules.FIX_WORKFLOW.id: _recommend_workflow_fixes,
    rules.POSTGRES_FIRST.id: _recommend_postgres,
    rules.SWITCH.id: _recommend_queue_mode,
    rules.ADD_PROCESSORS.id: _recommend_processors,
    rules.NOT_READY.id: _recommend_preparation,
    rules.CLOUD_PLAN.id: _recommend_cloud_plan,
}
