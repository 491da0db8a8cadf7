"""The effective answers: a record's answers, updated with current measurements."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from advisor.analysis.engine.context import AnswerValue
from advisor.analysis.worksheet.answer import SourcedAnswer, SourcedAnswers
from advisor.analysis.worksheet.questions import QUESTIONS, RESTORE_DAYS
from advisor.common.errors import InputError
from advisor.procedures.record import Record, RecordAnswer

type Answers = Mapping[str, RecordAnswer]
type UserValues = Mapping[str, AnswerValue | None]

_MAX_MEASUREMENT_AGE = timedelta(days=30)
_PEAK_ONLY_QUESTIONS = ("editor", "cpu")
_LOAD_QUESTIONS = ("editor", "replies", "cpu", "memory", "waits", "cap-starves")


def read_answers(record: Record) -> dict[str, RecordAnswer]:
    """A record can be edited by hand, so each value is parsed like user input."""
    answers = {}
    for name in QUESTIONS:
        if answer := record.answers.get(name):
            answers[name] = parsed = answer.model_copy()
            parsed.measured = _parse_value(name, "measured", answer.measured)
            parsed.user_value = _parse_value(name, "typed", answer.user_value)
    return answers


def refresh_answers(saved: Answers, measured: SourcedAnswers, now: datetime) -> Answers:
    outdated = _LOAD_QUESTIONS if describe_setup_change(saved, measured) else ()
    answers = {}
    for name, question in QUESTIONS.items():
        blank = RecordAnswer(question=question.text)
        answer = blank if name in outdated else saved.get(name, blank)
        measurement = measured.get(name)
        is_expired = answer.measured_at and now - answer.measured_at > _MAX_MEASUREMENT_AGE
        if measurement and measurement.value is not None:
            answer = _apply_measurement(answer, measurement)
        elif is_expired or (measurement and name not in _PEAK_ONLY_QUESTIONS):
            answer = _apply_measurement(answer, None)
        if answer.value is not None:
            answers[name] = answer
    return answers


def apply_user_values(answers: Answers, user_values: UserValues, by: str) -> Answers:
    """A None in `user_values` removes that user value."""
    result = {}
    for name, question in QUESTIONS.items():
        answer = answers.get(name)
        if name in user_values:
            value = user_values[name]
            update = {"user_value": value, "by": None if value is None else by}
            answer = (answer or RecordAnswer(question=question.text)).model_copy(update=update)
        if answer and answer.value is not None:
            result[name] = answer
    return result


def resolve_answers(answers: Answers) -> SourcedAnswers:
    return {name: _resolve_answer(answer) for name, answer in answers.items()}


def _resolve_answer(answer: RecordAnswer) -> SourcedAnswer:
    if answer.user_value is not None:
        return SourcedAnswer(answer.user_value, answer.user_source)
    source = answer.source or "measured"
    return SourcedAnswer(answer.measured, source, answer.measured_at, answer.lower_bound_reason)


def to_values(answers: Answers) -> dict[str, AnswerValue]:
    return {name: answer.value for name, answer in answers.items() if answer.value is not None}


def get_drill_answers(record: Record, now: datetime) -> SourcedAnswers:
    drill = record.measurements.get("restore-drill")
    if drill is None or drill.status == "unknown":
        return {}
    if now - drill.at > timedelta(days=RESTORE_DAYS):
        return {"restored": SourcedAnswer(None, f"the last drill is over {RESTORE_DAYS} days old")}
    return {"restored": SourcedAnswer(drill.status != "fail", f"drill: {drill.summary}", drill.at)}


def apply_restore_drill(answers: Answers, record: Record, now: datetime) -> dict[str, RecordAnswer]:
    """`answers` with the record's restore drill. A pass replaces an earlier user value of "no"."""
    measurement = get_drill_answers(record, now).get("restored")
    if measurement is None or measurement.value is None:
        return dict(answers)
    answer = answers.get("restored") or RecordAnswer(question=QUESTIONS["restored"].text)
    # Every save of the worksheet stores the drill, so an answer that lacks it predates it.
    is_new_drill = (answer.measured, answer.measured_at) != (measurement.value, measurement.at)
    if is_new_drill and measurement.value and answer.user_value is False:
        answer = answer.model_copy(update={"user_value": None, "by": None})
    return {**answers, "restored": _apply_measurement(answer, measurement)}


def describe_setup_change(saved: Answers, measured: SourcedAnswers) -> str | None:
    """A change of the mode or the cap invalidates the answers to `_LOAD_QUESTIONS`."""
    for name in ("mode", "cap"):
        old, new = saved.get(name), measured.get(name)
        if old and old.user_value is None and new and new.value not in (None, old.value):
            return f"The {name} has changed from {old.value} to {new.value}"
    return None


def _apply_measurement(answer: RecordAnswer, measurement: SourcedAnswer | None) -> RecordAnswer:
    return answer.model_copy(
        update={
            "measured": measurement and measurement.value,
            "source": measurement and measurement.source,
            "measured_at": measurement and measurement.at,
            "lower_bound_reason": measurement and measurement.lower_bound_reason,
        }
    )


def _parse_value(name: str, key: str, value: AnswerValue | None) -> AnswerValue | None:
    try:
        return None if value is None else QUESTIONS[name].parse(str(value))
    except InputError as error:
        raise InputError(f"answers.{name}.{key}: {error}") from None
