"""Builds the worksheet from a record and measurements, and writes its verdict to the record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter

from advisor.analysis.engine.context import AnswerValue, Context
from advisor.analysis.worksheet.answer import SourcedAnswers
from advisor.analysis.worksheet.decide import Assessment, evaluate_answers
from advisor.analysis.worksheet.measure import apply_cap
from advisor.analysis.worksheet.next_steps import (
    EXTRA_CHECKLISTS,
    NextStep,
    list_next_steps,
    list_required_procedures,
)
from advisor.analysis.worksheet.questions import QUESTIONS
from advisor.analysis.worksheet.recommendations import Recommendation, list_recommendations
from advisor.common.errors import InputError
from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import Unavailable
from advisor.procedures.answers import (
    Answers,
    apply_restore_drill,
    apply_user_values,
    describe_setup_change,
    get_drill_answers,
    read_answers,
    refresh_answers,
    resolve_answers,
    to_values,
)
from advisor.procedures.record import Decision, Record
from advisor.procedures.tracker import get_timestamp

UNDECIDED = "undecided"
_get_summary = attrgetter("text", "requires", "open_questions")
"""Omits a decision's reasons, whose values change with every sample."""


@dataclass(frozen=True, slots=True)
class Worksheet:
    answers: Answers
    measured: SourcedAnswers
    """The current measurements, including hints that have no value."""
    evaluation: Assessment
    """Of the current answers, even while `decision` is locked."""
    decision: Decision
    lock_reason: str | None
    """The reason why `decision` is the record's verdict instead of `evaluation`'s."""
    source_errors: Sequence[str]
    """One for each provided source that could not be read."""
    at: datetime
    setup_change: str | None = None
    """The reason why the record's answers to the load questions were discarded."""
    replaces: Decision | None = None
    """The record's verdict, if its text, requirements or open questions differ."""

    @property
    def is_decided(self) -> bool:
        return not self.decision.open_questions

    @property
    def follow_ups(self) -> list[str]:
        """Unanswered questions that leave the verdict as it is, but may add to its checklists."""
        switching = "cutover" in self.decision.requires and not self.lock_reason
        return [name for name in EXTRA_CHECKLISTS if switching and name not in self.answers]

    @property
    def recommendations(self) -> list[Recommendation]:
        return [Recommendation.parse(text) for text in self.decision.recommendations]

    @property
    def next_steps(self) -> list[NextStep]:
        if not self.is_decided:
            return []
        return list_next_steps(self.decision.id, self.decision.requires, to_values(self.answers))

    def write_into(self, record: Record, by: str) -> None:
        before = record.verdict
        others = {name: answer for name, answer in record.answers.items() if name not in QUESTIONS}
        record.answers = {**self.answers, **others}
        record.verdict = self.decision
        earlier = before.id if before else UNDECIDED
        if earlier != self.decision.id or (before and before.requires != self.decision.requires):
            suffix = "" if earlier == UNDECIDED else f" It was {earlier}."
            record.add_event(get_timestamp(), by, f"Verdict: {self.decision.text}{suffix}")


def build_worksheet(
    record: Record,
    context: Context,
    measured: SourcedAnswers,
    user_values: Mapping[str, AnswerValue | None] = {},
    by: str = "",
    ignore_lock: bool = False,
) -> Worksheet:
    """`user_values` add to the record's answers. `ignore_lock` re-evaluates a locked verdict."""
    at = context.snapshot.taken_at
    measured = {**measured, **get_drill_answers(record, at)}
    try:
        saved = read_answers(record)
    except InputError as error:
        raise InputError(f"{context.record_path or 'the record'}: {error}") from None
    if not record.seal:
        saved = apply_restore_drill(saved, record, at)
    retained = apply_user_values(saved, user_values, by)
    measured = apply_cap(measured, retained["cap"].user_value if "cap" in retained else None)
    answers = apply_user_values(refresh_answers(saved, measured, at), user_values, by)
    evaluation, errors = evaluate_answers(resolve_answers(answers)), _list_source_errors(context)
    verdict = record.verdict
    if verdict and not ignore_lock and (reason := _get_lock_reason(record, verdict, measured)):
        return Worksheet(retained, measured, evaluation, verdict, reason, errors, at)
    decision = _build_decision(evaluation, answers, measured, context)
    change = describe_setup_change(saved, measured)
    replaces = verdict if verdict and _get_summary(verdict) != _get_summary(decision) else None
    return Worksheet(answers, measured, evaluation, decision, None, errors, at, change, replaces)


def record_restore_drill(record: Record, by: str) -> None:
    """Answer the restore question from the record's drill, and update the verdict to match."""
    at = get_timestamp()
    try:
        before = read_answers(record)
    except InputError:
        return  # The worksheet reports an invalid answer; the drill's result is saved regardless.
    answers = apply_restore_drill(before, record, at)
    if record.verdict is None or answers == before:
        return
    record.answers["restored"] = answers["restored"]
    evaluation = evaluate_answers(resolve_answers(answers))
    is_same_answer = "restored" in before and before["restored"].value == answers["restored"].value
    if is_same_answer or evaluation == evaluate_answers(resolve_answers(before)):
        return
    if not answers["restored"].value and _get_lock_reason(record, record.verdict, {}):
        return  # One failed drill does not rewrite a cutover's verdict; it blocks the sign-off.
    decision = _build_decision(evaluation, answers, {}, Context((Snapshot(taken_at=at),)))
    Worksheet(answers, {}, evaluation, decision, None, (), at).write_into(record, by)


def _get_lock_reason(record: Record, verdict: Decision, measured: SourcedAnswers) -> str | None:
    if record.seal:
        return "the record is signed off"
    if verdict.open_questions:
        return None
    if started := next(filter(record.has_started, ("cutover", *verdict.requires)), None):
        return f'"{record.procedures[started].title}" has begun'
    mode = measured.get("mode")
    if "cutover" in verdict.requires and mode and mode.value == "queue":
        recorded = record.answers.get("mode")
        return None if recorded and recorded.measured == "queue" else "the stack has switched since"
    return None


def _build_decision(
    evaluation: Assessment, answers: Answers, measured: SourcedAnswers, context: Context
) -> Decision:
    if (verdict := evaluation.verdict) is None:
        questions = [QUESTIONS[name].text for name in evaluation.open_questions]
        return Decision(id=UNDECIDED, text="Not decided yet.", open_questions=questions)
    reasons, resolved = [], resolve_answers(answers)
    for name in evaluation.deciding:
        answer = resolved[name]
        assert answer.value is not None
        claim = QUESTIONS[name].format_claim(answer.value, answer.is_lower_bound)
        reasons.append(f"{claim[0].upper()}{claim[1:]} ({answer.source}).")
    return Decision(
        id=verdict.id,
        text=f"{verdict.title}. {evaluation.reason}",
        recommendations=list(map(str, list_recommendations(verdict, resolved, measured, context))),
        reasons=reasons,
        would_change=list(evaluation.would_change),
        requires=list_required_procedures(verdict, to_values(answers)),
    )


def _list_source_errors(context: Context) -> list[str]:
    snapshot = context.snapshot
    sources: dict[str, object] = {"The database": snapshot.database}
    if not isinstance(snapshot.database, Unavailable):
        sources |= {"The history": context.history, "The workflows": context.workflows}
    main = snapshot.main
    sources |= {
        "Redis": snapshot.redis,
        "Main": main if isinstance(main, Unavailable) else main.health,
        "The deployment": context.deployment,
    }
    # A recording lacks the facts that were not recorded.
    expected = ("not configured", "not yet", *(["missing"] if "--replay" in context.target else []))
    return [
        f"{name} could not be read: {fact}"
        for name, fact in sources.items()
        if isinstance(fact, Unavailable) and fact.unseen not in expected
    ]
