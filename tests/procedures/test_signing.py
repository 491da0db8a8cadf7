import copy
import hashlib
import random
import tomllib
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from advisor.actions.review import sign_record, verify_file
from advisor.common.errors import InputError
from advisor.procedures.document import to_document
from advisor.procedures.record import Decision
from advisor.procedures.review_warnings import list_warnings
from advisor.procedures.signing import SignOffError, compute_digest, reopen_record
from advisor.procedures.store import RecordFile
from tests.procedures.samples import (
    START_TIME,
    make_clean_record,
    make_record,
    make_record_with_warnings,
    make_step,
    seal_record,
    write_record,
)

SIGNED = to_document(seal_record(make_record_with_warnings()))


def iter_paths(value, keys=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*keys, key)
            yield from iter_paths(item, (*keys, key))


def get_parent(document, keys):
    for key in keys[:-1]:
        document = document[key]
    return document


def is_verified(document):
    try:
        return verify_file(write_record(document))[1].status == "pass"
    except InputError:
        return False


def mutate_value(value):
    match value:
        case bool():
            return not value
        case int() | float():
            return value + 1
        case datetime():
            return value + timedelta(microseconds=1)
        case str():
            return value + " "
        case list():
            return [*value, value[0]]
    return value | {"added": 1}


def test_a_signed_record_verifies():
    assert is_verified(SIGNED)


def test_the_smallest_change_to_any_value_fails_and_so_does_its_removal():
    for keys in iter_paths(SIGNED):
        changed, removed = copy.deepcopy(SIGNED), copy.deepcopy(SIGNED)
        get_parent(changed, keys)[keys[-1]] = mutate_value(get_parent(changed, keys)[keys[-1]])
        del get_parent(removed, keys)[keys[-1]]
        assert not is_verified(changed), keys
        assert not is_verified(removed), keys


VALUES = st.one_of(
    st.booleans(),
    st.integers(-9, 99),
    st.floats(),
    st.text(),
    st.datetimes(),
    st.dates(),
    st.times(),
)


@settings(max_examples=150)
@given(st.sampled_from(list(iter_paths(SIGNED))), VALUES | st.lists(VALUES, max_size=2))
def test_any_other_value_at_any_path_fails(keys, value):
    changed = copy.deepcopy(SIGNED)
    old, get_parent(changed, keys)[keys[-1]] = get_parent(changed, keys)[keys[-1]], value
    assert is_verified(changed) == (type(old) is type(value) and old == value)


@pytest.mark.parametrize(
    ("first", "other"),
    [
        (1, 1.0),
        (1, True),
        (1, "1"),
        pytest.param(START_TIME, START_TIME.isoformat(), id="time"),
        ([], {}),
    ],
)
def test_a_value_does_not_pass_for_one_of_another_type(first, other):
    assert compute_digest({"value": first}) != compute_digest({"value": other})


def test_the_digest_is_the_documented_one():
    document = tomllib.loads('b = ["é", 1.5]\na = 1970-01-01T01:00:01+01:00\n[seal]\ndigest = ""')
    text = b'{"a":"t:1000000","b":["s:\\u00e9",1.5],"seal":{}}'
    assert compute_digest(document) == f"sha256:{hashlib.sha256(text).hexdigest()}"


def test_key_order_and_time_zone_are_no_content():
    def reorder_value(value):
        if isinstance(value, dict):
            keys = random.Random(1).sample(list(value), len(value))
            return {key: reorder_value(value[key]) for key in keys}
        if isinstance(value, datetime):
            return value.astimezone(timezone(timedelta(hours=-5)))
        return list(map(reorder_value, value)) if isinstance(value, list) else value

    assert is_verified(reorder_value(SIGNED))


def test_a_record_that_changed_on_disk_after_loading_is_not_signed():
    path = write_record(make_clean_record())
    file = RecordFile(path)
    RecordFile(path).change(lambda record: setattr(record.verdict, "text", "Stay regular"))
    with pytest.raises(InputError, match="someone else changed it"):
        sign_record(file, "lab")
    assert RecordFile(path).record.seal is None


def test_an_isolation_plan_larger_than_the_fleet_blocks_sign_off():
    record = make_record_with_warnings()
    record.plan = record.plan.model_copy(update={"concurrency": 3})
    with pytest.raises(SignOffError, match=r"2 \+ 1 \+ 5 = 8 > 6 slots"):
        seal_record(record)


def test_a_seal_made_by_hand_over_open_work_does_not_verify():
    document = copy.deepcopy(SIGNED)
    document["procedures"]["cutover"]["steps"]["redis"]["state"] = "open"
    document["seal"]["digest"] = compute_digest(document)
    assert verify_file(write_record(document))[1].content.summary == "sealed although work is open"


def test_a_reason_for_reopening_keeps_no_password():
    record = seal_record(make_clean_record())
    reopen_record(record, "lab", "moved to postgres://n8n:hunter2@db/n8n", START_TIME)
    assert "hunter2" not in str(to_document(record))


@pytest.mark.parametrize(("verdict", "flagged"), [("not-ready", 1), ("queue-mode", 0)])
def test_a_switch_against_the_verdict_is_shown_to_the_reviewer(verdict, flagged):
    record = make_record("switch", backup=make_step(1, "Back up"))
    record.verdict = Decision(id=verdict, text="As it may be")
    assert [warning.subject for warning in list_warnings(record, START_TIME)] == [
        "The verdict"
    ] * flagged
