import os
import random
import resource
import signal
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from advisor.actions.records import open_record
from advisor.common.errors import InputError
from advisor.procedures.document import TomlWriter, to_document
from advisor.procedures.record import RecordAnswer, TimelineEvent
from advisor.procedures.store import read_record
from advisor.procedures.tracker import get_timestamp
from tests.procedures.samples import (
    make_evidence,
    make_record,
    make_record_with_warnings,
    make_step,
)

PATH = Path("a record.toml")


def set_answer(name, value):
    return lambda record: record.answers.update(
        {name: RecordAnswer(question=name, user_value=value)}
    )


def add_event(description):
    return lambda record: record.timeline.append(
        TimelineEvent(at=get_timestamp(), by="lab", description=description)
    )


def save_answers(**answers):
    file = open_record(PATH)
    for name, value in answers.items():
        file.change(set_answer(name, value))
    return file


def read_values():
    return {name: entry.user_value for name, entry in read_record(PATH)[0].answers.items()}


def test_opening_writes_nothing_and_a_change_writes_format_1():
    file = open_record(PATH)
    file.change(lambda record: None)
    assert not any(Path().iterdir())
    file.change(set_answer("peak", 40))
    assert PATH.read_text().startswith("format = 1\n")
    assert read_values() == {"peak": 40}


TEXT = st.text(max_size=12) | st.just("\n[procedures.cutover.steps]\n")


@given(st.lists(st.tuples(TEXT | st.just("cutover"), TEXT, st.none() | TEXT), max_size=6))
def test_a_writer_that_caches_steps_gives_the_text_of_a_plain_dump(edits):
    record, writer = make_record_with_warnings(), TomlWriter()
    for procedure, name, note in [*edits, *((a, b, "again") for a, b, _ in edits[:1])]:
        steps = record.procedures.setdefault(procedure, make_record().procedures["cutover"]).steps
        if note is None:
            steps.clear()
        else:
            steps.setdefault(name, make_step(1, name)).note = record.title = note
        assert writer.dump_record(record) == tomli_w.dumps(to_document(record))


def test_a_change_deep_inside_a_step_is_saved():
    file = open_record(PATH)
    file.change(lambda record: record.procedures.update(make_record_with_warnings().procedures))
    name = next(iter(file.record.procedures["cutover"].steps))
    for change in (
        lambda entry: entry.confirmed.update(seen=True),
        lambda entry: entry.commands.append("true"),
        lambda entry: entry.observed.update(more=make_evidence("More")),
    ):
        before = PATH.read_bytes()
        file.change(lambda record, change=change: change(record.procedures["cutover"].steps[name]))
        assert PATH.read_bytes() != before
        assert read_record(PATH)[0] == file.record


def test_two_people_keep_both_changes():
    file, other = save_answers(peak=1), open_record(PATH)
    file.change(set_answer("cap", 5))
    other.change(set_answer("owner", "the platform team"))
    assert read_values() == {"peak": 1, "cap": 5, "owner": "the platform team"}


def test_two_people_who_both_start_the_file_keep_both():
    file, other = open_record(PATH), open_record(PATH, "another title")
    file.change(set_answer("cap", 5))
    other.change(set_answer("peak", 9))
    assert read_values() == {"cap": 5, "peak": 9}


def test_the_second_change_of_one_value_is_refused_and_named():
    file, other = save_answers(peak=1), open_record(PATH)
    file.change(set_answer("peak", 2))
    with pytest.raises(InputError, match=r"someone else changed answers\.peak\.typed"):
        other.change(set_answer("peak", 3))
    assert read_values() == {"peak": 2}
    other.change(set_answer("peak", 3))
    assert read_values() == {"peak": 3}


def test_many_writers_at_once_lose_no_event():
    def write_events(name):
        file = open_record(PATH)
        for number in range(10):
            file.change(add_event(f"{name}{number}"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write_events, "abcd"))
    assert len({entry.description for entry in read_record(PATH)[0].timeline}) == 40


def test_reload_reads_what_a_drill_saved():
    file = save_answers(peak=1)
    open_record(PATH).change(set_answer("cap", 5))
    file.reload()
    assert file.record.answers["cap"].user_value == 5


def test_a_write_that_the_disk_refuses_keeps_the_file_and_the_change():
    file = save_answers(peak=1)
    before, limits = PATH.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        with pytest.raises(InputError, match=r"not saved: .* The file is as it was"):
            file.change(set_answer("cap", 5))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert PATH.read_bytes() == before
    assert file.is_dirty
    file.change(set_answer("owner", "ops"))
    assert read_values() == {"peak": 1, "cap": 5, "owner": "ops"}


def test_a_broken_file_is_not_overwritten_and_the_last_good_copy_is_named():
    file = save_answers(peak=1)
    broken = PATH.read_text() + "<<<<<<< HEAD\n"
    PATH.write_text(broken)
    line = broken.count("\n")
    with pytest.raises(InputError, match=rf"a record.toml:{line}: not valid TOML.*last good copy"):
        file.change(set_answer("cap", 5))
    assert PATH.read_text() == broken
    assert read_record(Path(".a record.toml.bak"))[0].answers["peak"].user_value == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a record"),
        (b"format = 2\n", "format 2 is newer"),
        (b"format = 1\n", "title: missing"),
        ("format = 1\n".encode("utf-16"), ":1: not UTF-8"),
        (b"a = " + b"[" * 5000, "nest"),
        (b"format = 1\n" + b"a.'b' . " * 3000 + b"c = 1", "nest"),
        (b"#" * (9 << 20), "larger than the limit of 8 MiB"),
    ],
    ids=["empty", "newer", "partial", "utf-16", "deep", "dotted", "large"],
)
def test_what_is_no_record_is_refused_untouched(content, message):
    PATH.write_bytes(content)
    with pytest.raises(InputError, match=message):
        open_record(PATH)
    assert PATH.read_bytes() == content


def test_a_symbolic_link_and_the_permissions_survive():
    file = save_answers(peak=1)
    PATH.rename("real.toml")
    PATH.symlink_to("real.toml")
    PATH.chmod(0o600)
    file.change(set_answer("cap", 5))
    assert PATH.is_symlink()
    assert PATH.stat().st_mode & 0o777 == 0o600
    assert read_values() == {"peak": 1, "cap": 5}


def _save_repeatedly(write_fd):
    file = open_record(PATH)
    while True:
        file.change(add_event(str(len(file.record.timeline))))
        file.change(lambda record: setattr(record, "title", str(len(record.timeline))))
        os.write(write_fd, f"{len(file.record.timeline)}\n".encode())


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_200_kills_while_saving_lose_and_corrupt_nothing():
    generator = random.Random(1)
    save_answers(peak=1)
    for _ in range(200):
        read_fd, write_fd = os.pipe()
        if (child := os.fork()) == 0:
            try:
                _save_repeatedly(write_fd)
            finally:
                os._exit(1)
        os.close(write_fd)
        with os.fdopen(read_fd) as reports:
            first = reports.readline()
            time.sleep(generator.uniform(0, 0.008))
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            confirmed = int([first, *reports][-1])
        document = tomllib.loads(PATH.read_text())
        assert len(document["timeline"]) >= confirmed
        assert [entry["what"] for entry in document["timeline"]] == [
            str(number) for number in range(len(document["timeline"]))
        ]
        open_record(PATH).change(lambda record: record.timeline.clear())


def test_a_run_with_no_steps_is_read_back():
    run = make_record().procedures["cutover"].model_copy(update={"steps": {}})
    path = Path("record.toml")
    open_record(path).change(lambda record: record.procedures.update(cutover=run))
    assert read_record(path)[0].procedures["cutover"] == run


@pytest.mark.parametrize(
    ("key", "attribute"),
    [
        ("typed", "user_value"),
        ("why", "rationale"),
        ("what", "description"),
        ("because", "reasons"),
    ],
)
def test_an_attribute_name_is_refused_as_a_key(key, attribute):
    text = tomli_w.dumps(to_document(make_record_with_warnings()))
    PATH.write_text(text.replace(f"{key} = ", f"{attribute} = "))
    with pytest.raises(InputError, match=rf"\.{attribute}: no such key|\.{key}: missing"):
        read_record(PATH)
