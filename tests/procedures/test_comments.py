"""Comments that people write in a record survive every save."""

import codecs
import random
import re
import shutil
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from advisor.actions.evidence import open_unsealed_record, save_measurements
from advisor.actions.review import reopen_record, sign_record, verify_file
from advisor.analysis.engine.check_result import CheckResult
from advisor.common.errors import InputError
from advisor.procedures.attempts import start_next_attempt
from advisor.procedures.document import TomlWriter, to_document
from advisor.procedures.record import RecordAnswer, TimelineEvent
from advisor.procedures.store import RecordFile, read_record
from tests.procedures.attempt_steps import prepare_cutover, run_procedure
from tests.procedures.samples import (
    START_TIME,
    generate_key,
    make_clean_record,
    make_record_with_warnings,
    make_step,
    write_record,
)

PATH = Path("record.toml")
BACKUP_PATH = Path(".record.toml.bak")
RELEASED_RECORD = Path(__file__).parents[1] / "compatibility/0.2.0/signed-cutover.toml"
COMMENTED = """\
# Top of the file

format = 1 # Beside a key
title = "Ticket #12, not a comment"
created_at = 2027-01-09 19:56:04+00:00

# Above a key
created_by = "lab"
timeline = [
    # Above an inline table
    { at = 2027-01-09 19:56:04+00:00, by = "lab", what = "] # {" },  # Beside an inline table
]

[window]  # Beside a table
ends_at = 2027-01-09 20:56:00+00:00  # Agreed with support
rollback_minutes = 15
# End of a table

# Above a table

[verdict]
id = "queue-mode"
text = "Switch"
because = [  # Beside an opening bracket
    "first",  # Beside an element
    # Above an element
    "second",
    # Above a closing bracket
]  # Beside a closing bracket

[answers.peak]
question = "Peak?"
typed = 12  # From Grafana
by = "lab"

# End of the file
"""


def set_title(record):
    record.title += "!"


def add_answer(name):
    return lambda record: record.answers.update({name: RecordAnswer(question=name, user_value=1)})


def add_event(description):
    return lambda record: record.timeline.append(
        TimelineEvent(at=START_TIME, by="lab", description=description)
    )


def replace_in_file(old, new):
    text = PATH.read_text()
    assert old in text
    PATH.write_text(text.replace(old, new, 1))


def save_commented(edit):
    PATH.write_text(COMMENTED)
    RecordFile(PATH).change(edit)
    return PATH.read_text()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("prefix", [b"", codecs.BOM_UTF8])
def test_a_save_changes_only_the_edited_value_in_the_file_and_its_backup(prefix, newline):
    PATH.write_bytes(prefix + COMMENTED.rstrip().replace("\n", newline).encode())
    RecordFile(PATH).change(lambda record: setattr(record.answers["peak"], "user_value", 40))
    expected = COMMENTED.replace("typed = 12", "typed = 40").encode()
    assert PATH.read_bytes() == BACKUP_PATH.read_bytes() == expected


def test_a_comment_follows_its_array_element():
    text = save_commented(lambda record: record.verdict.reasons.insert(0, "new"))
    assert '"new",\n    "first",  # Beside an element\n    # Above an element\n    "second"' in text


def test_the_comment_of_a_removed_key_stays_in_its_table():
    text = save_commented(lambda record: setattr(record.answers["peak"], "user_value", None))
    assert 'question = "Peak?"\n# From Grafana\nby = "lab"\n' in text


def test_the_comments_of_a_removed_table_stay_between_its_neighbours():
    text = save_commented(lambda record: setattr(record, "window", None))
    assert "]\n# Beside a table\n# Agreed with support\n# End of a table\n\n# Above a table" in text


def test_comments_follow_inline_tables_that_become_an_array_of_tables():
    text = save_commented(add_event("x" * 100))
    assert "\n    # Above an inline table\n[[timeline]]  # Beside an inline table\n" in text
    assert text.endswith("\n\n# End of the file\n")


def test_comments_follow_their_keys_out_of_another_layout():
    PATH.write_text(
        "created_by = '''\nlab # not a comment'''  # 1\n'format'=1#2\n"
        'title = "t"\ncreated_at = 2027-01-09T19:56:04Z\n'
        "# 3\nplan = { workers = 2, concurrency = 4 }\n"
        "verdict.id = 'a' # 4\nverdict . \"text\" = 'b'\n"
        "verdict.because = ['x',\n'y' # 5\n, # 6\n]\n"
        "# 7\n[answers]\n[ answers . 'a.b' ] # 8\nquestion = 'q'\n"
    )
    RecordFile(PATH).change(set_title)
    text = PATH.read_text()
    assert 'created_by = "lab # not a comment"  # 1\n' in text
    assert "format = 1#2\n" in text
    assert "# 3\n[plan]\n" in text
    assert 'id = "a" # 4\n' in text
    assert '"y", # 5\n # 6\n]\n' in text
    assert '# 7\n[answers."a.b"] # 8\n' in text


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_a_comment_can_be_added_and_deleted_while_the_record_is_open(is_reloaded):
    file = RecordFile(write_record(make_clean_record()))
    for old, new in (("[plan]", "[plan] # Approved"), (" # Approved", "")):
        replace_in_file(old, new)
        if is_reloaded:
            file.reload()
        file.change(set_title)
        file.change(set_title)
        assert PATH.read_text().count("# Approved") == new.count("# Approved")


def test_a_merge_and_a_conflict_keep_the_comments():
    write_record(make_clean_record())
    first, second = RecordFile(PATH), RecordFile(PATH)
    replace_in_file("[plan]", "[plan] # Approved")
    first.change(add_answer("cap"))
    replace_in_file("[answers.cap]", "# Estimated\n[answers.cap]")
    second.change(add_answer("owner"))
    first.change(lambda record: setattr(record.answers["cap"], "user_value", 2))
    replace_in_file("[answers.owner]", "[answers.owner] # On call")
    with pytest.raises(InputError, match="someone else changed answers"):
        second.change(lambda record: setattr(record.answers["cap"], "user_value", 3))
    second.change(set_title)
    assert "[plan] # Approved" in PATH.read_text()
    assert re.findall(r"# .*", PATH.read_text()) == ["# Approved", "# Estimated", "# On call"]


def test_a_drill_keeps_the_comments():
    PATH.write_text(COMMENTED)
    save_measurements(
        open_unsealed_record(PATH), {"restore-drill": CheckResult("pass", "ok")}, "production"
    )
    assert "restore-drill" in read_record(PATH)[0].measurements
    pattern = re.compile(r"# [A-Z].*")
    assert sorted(pattern.findall(PATH.read_text())) == sorted(pattern.findall(COMMENTED))


def test_comments_survive_signing_and_reopening_and_are_outside_the_seal():
    file = RecordFile(write_record(make_clean_record()))
    replace_in_file("[plan]", "# Before signing\n[plan]")
    sign_record(file, "operator")
    replace_in_file("[seal]", "[seal] # On the seal")
    replace_in_file("signatures = [", "signatures = [ # On the signatures")
    assert verify_file(PATH)[1].status == "pass"
    sign_record(file, "reviewer", key=generate_key("reviewer"))
    assert verify_file(PATH)[1].status == "pass"
    assert "# On the signatures\n[[signatures]]" in PATH.read_text()
    reopen_record(file, "operator", "a third worker")
    expected = ["# Before signing", "# On the seal", "# On the signatures"]
    assert re.findall(r"# .*", PATH.read_text()) == expected


def test_a_released_record_verifies_after_a_comment_and_another_signature():
    shutil.copy(RELEASED_RECORD, PATH)
    replace_in_file("[plan]", "[plan] # Approved")
    sign_record(RecordFile(PATH), "second reviewer")
    assert verify_file(PATH)[1].status == "pass"
    assert "[plan] # Approved" in PATH.read_text()


def test_comments_move_into_the_attempt_with_their_steps():
    file = RecordFile(PATH, make_clean_record().model_copy(update={"procedures": {}}))
    prepare_cutover(file)
    for index in range(2):
        run_procedure(file, "switch", until="prove")
        run_procedure(file, "rollback")
        tables = ["procedures.switch.steps.prove", "procedures.rollback"]
        for table in tables:
            replace_in_file(f"[{table}]", f"[{table}] # Attempt {index}")
        replace_in_file("[procedures.cutover]", f"# Cutover {index}\n[procedures.cutover]")
        file.change(lambda record: start_next_attempt(record, "lab", START_TIME))
        text = PATH.read_text()
        latest_attempt = text.rpartition("[[attempts]]")[2]
        assert text.count(f"# Attempt {index}") == len(tables)
        assert all(f"[attempts.{table}] # Attempt {index}" in latest_attempt for table in tables)
        assert f"# Cutover {index}\n[procedures.cutover]" in text


EDITS = [
    set_title,
    add_answer("cap"),
    add_event("short"),
    add_event("long " * 30),
    lambda record: record.timeline.clear(),
    lambda record: record.answers.clear(),
    lambda record: record.sections.clear(),
    lambda record: record.verdict.reasons.reverse(),
    lambda record: record.verdict.reasons.clear(),
    lambda record: setattr(record, "window", None),
    lambda record: record.procedures["cutover"].steps.pop("key"),
    lambda record: record.procedures["cutover"].steps.pop("disk"),
    lambda record: record.procedures["cutover"].steps.update(added=make_step(9, "# [x]")),
]


def insert_comment(text, comment, generator):
    """At a random offset at which tomllib confirms that it changes no value."""
    expected = tomllib.loads(text)
    offsets = [0, len(text), *(match.start() for match in re.finditer(r"[][,\n]", text))]
    while True:
        offset = generator.choice(offsets)
        before = generator.choice(["", " ", "\n", "\n\n"])
        candidate = f"{text[:offset]}{before}{comment}\n{text[offset:]}"
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(candidate) == expected:
                return candidate


@pytest.mark.parametrize("seed", range(25))
def test_random_comments_survive_random_edits_exactly_once(seed):
    generator = random.Random(seed)
    record = make_record_with_warnings()
    record.verdict.reasons += ["same", "same", 'a "#" b']
    PATH.write_text(tomli_w.dumps(to_document(record), multiline_strings=seed % 2 == 1))
    file, comments = RecordFile(PATH), []
    for edit in generator.sample(EDITS, 6):
        text = PATH.read_text()
        for _ in range(generator.choice([0, 10])):
            suffix = generator.choice(["", " it's", ' """', " ] = {", " é\u2028"])
            comments.append(f"# <{len(comments)}>{suffix};")
            text = insert_comment(text, comments[-1], generator)
        PATH.write_text(text, newline=generator.choice(["\n", "\r\n"]) if seed % 2 == 0 else "\n")
        file.change(edit)
        file.change(set_title)
        assert read_record(PATH)[0] == file.record
        assert sorted(re.findall(r"# <\d+>.*?;", PATH.read_text())) == sorted(comments)


STRINGS = st.text("a0.#\"'\\[]{},= \n", max_size=5)
VALUES = st.recursive(
    STRINGS | st.integers(0, 1) | st.booleans() | st.dates() | st.just("long " * 25),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(STRINGS, values, max_size=3),
    max_leaves=12,
)


@settings(max_examples=150)
@given(st.dictionaries(STRINGS, VALUES, max_size=3))
def test_a_comment_on_every_line_stays_on_its_line(section):
    record, writer = make_clean_record(), TomlWriter()
    record.sections["any"] = section
    lines = enumerate(tomli_w.dumps(to_document(record)).splitlines())
    text = "".join(f"{line} # {index}\n" if line else "\n" for index, line in lines)
    writer.load_comments(text)
    assert writer.dump_record(record) == text
