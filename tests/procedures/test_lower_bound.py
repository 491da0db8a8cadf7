import shutil
from pathlib import Path

from advisor.analysis.worksheet.answer import SourcedAnswer
from advisor.procedures.answers import read_answers, refresh_answers, resolve_answers
from advisor.procedures.document import TomlWriter, to_document
from advisor.procedures.record import RecordAnswer
from advisor.procedures.signing import is_intact
from advisor.procedures.store import RecordFile, read_record

LEGACY_RECORD = Path(__file__).parents[1] / "compatibility/0.2.0/signed-cutover.toml"


def test_a_legacy_lower_bound_is_parsed_at_load_and_not_written_back():
    record, document = read_record(LEGACY_RECORD)
    assert record.answers["peak"].lower_bound_reason == "the history spans 1.6 s"
    assert resolve_answers(read_answers(record))["peak"].is_lower_bound
    assert not record.answers["mode"].is_lower_bound
    copied = record.model_copy(deep=True)
    assert to_document(copied) == document
    assert is_intact(to_document(copied))
    assert "lower_bound_reason" not in TomlWriter().dump_record(copied)


def test_a_lower_bound_is_stored_whatever_its_source_says(tmp_path):
    file = RecordFile(Path(shutil.copy(LEGACY_RECORD, tmp_path)))
    answer = RecordAnswer(
        question="Peak?", measured=4, source="history", lower_bound_reason="pruned"
    )
    file.change(lambda record: record.answers.update(peak=answer), signing=True)
    assert read_record(file.path)[0].answers["peak"].lower_bound_reason == "pruned"


def test_an_exact_measurement_replaces_a_legacy_lower_bound():
    record, _ = read_record(LEGACY_RECORD)
    answers = refresh_answers(
        read_answers(record), {"peak": SourcedAnswer(9, "history")}, record.created_at
    )
    assert not answers["peak"].is_lower_bound
