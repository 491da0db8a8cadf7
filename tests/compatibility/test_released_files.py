"""Files as a release wrote them must always open. Never edit or regenerate `format-1/`.

A new format gets its own directory.
"""

import hashlib
import json
import shutil
from dataclasses import fields
from pathlib import Path

import msgspec
import pytest

from advisor.actions.stack import open_stack, read_staging_flags
from advisor.actions.target import apply_profile, find_named_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.isolation.plan import get_isolation_plan
from advisor.analysis.retention.assessment import get_retention_inputs
from advisor.analysis.sizing.inputs import get_user_inputs
from advisor.models.history import COLUMN_TYPES
from advisor.procedures.document import to_document
from advisor.procedures.store import read_record
from advisor.sources.recording import Recorder, Recording
from tests.procedures.samples import CommandLine
from tests.tui.driver import run_app

SAMPLES = Path(__file__).with_name("format-1")
VERIFY_ARGS = ("--allowed-signers", "allowed_signers", "--require", 2)
RECORDING = Path("recording.n8nrec")
RELEASED_SAMPLE_NAMES = {
    "dequeued": "taken",
    "max_worker_cpu": "hottest_cpu",
    "other_workers_cpu": "others_cpu",
    "unavailable": "unseen",
    "is_first": "first",
}
"""`MetricSample` is stored by position; `recording.json` has the release's attribute names."""


@pytest.fixture(autouse=True)
def _copy_samples():
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)


@pytest.fixture
def advisor(capsys):
    return CommandLine(capsys)


def test_the_samples_are_as_they_were_released():
    content = b"".join(path.read_bytes() for path in sorted(SAMPLES.glob("[!.]*")))
    digest = "de98d145f467468f5357795de389ffff493948bcf3322c1c0825efd21997db4c"
    assert hashlib.sha256(content).hexdigest() == digest


def test_the_record_round_trips_and_its_signatures_verify(advisor):
    record, document = read_record(Path("record.toml"))
    assert to_document(record) == document
    assert get_isolation_plan(record.sections).to_section() == document["sheets"]["isolation"]
    assert get_user_inputs(record.sections) == {"growth": 1.5}
    assert (
        get_retention_inputs(record.sections).days,
        get_retention_inputs(record.sections).disk_gib,
    ) == (7, 20)
    assert advisor("checklist", "verify", "record.toml", *VERIFY_ARGS)[0] == 0
    code, output = advisor("checklist", "show", "record.toml")
    assert code == 0
    for text in ("being rotated", "Nightly import", "Charge the card", "Yes, says probes"):
        assert text in output


def test_the_record_takes_another_signature_and_keeps_the_first_two(advisor):
    assert advisor("checklist", "sign", "record.toml", "--name", "third", "--no-key")[0] == 0
    assert advisor("checklist", "verify", "record.toml", *VERIFY_ARGS)[0] == 0


def test_the_reopened_record_keeps_the_answers_of_its_placement(advisor):
    advisor("checklist", "reopen", "record.toml", "--name", "lab", "--reason", "again")
    args = ("--replay", RECORDING, "--workflow", "labCharge", "--record", "record.toml")
    assert advisor.run_json("place", *args)[1]["verdict"] == "move"


async def test_the_reopened_record_resumes_in_the_tui_and_loses_nothing(advisor):
    advisor("checklist", "reopen", "record.toml", "--name", "lab", "--reason", "again")
    before = read_record(Path("record.toml"))[0]
    async with run_app("--record", "record.toml") as ui:
        await ui.wait_for_text("Cutover ")
        await ui.navigate_to("isolation")
        await ui.navigate_to("review")
        await ui.wait_for_text("being rotated")
    after = read_record(Path("record.toml"))[0]
    assert (after.sections, after.answers, after.plan) == (
        before.sections,
        before.answers,
        before.plan,
    )
    for name, step in before.procedures["cutover"].steps.items():
        resumed = after.procedures["cutover"].steps[name]
        assert resumed.model_dump(exclude={"required"}) == step.model_dump(exclude={"required"})


def dump_recording(path):
    """Every value, defaults too: a recording leaves those out, so a new default would alter it."""
    stack = open_stack(TargetOptions(replay=path))
    history = stack.load_fact("history")
    parts = {
        "snapshots": [
            item.model_dump(mode="json", by_alias=True) for item in stack.take_samples(3600)
        ],
        "vitals": list(map(dump_sample, stack.recording.iter_metric_samples())),
        "deployment": stack.deployment,
        "workflows": stack.load_fact("workflows"),
        "storage": stack.load_fact("storage"),
        "history": {field.name: getattr(history, field.name) for field in fields(history)},
    }
    return json.loads(json.dumps(_to_builtins(parts), default=msgspec.to_builtins))


def dump_sample(sample):
    values = msgspec.structs.asdict(sample)
    return {RELEASED_SAMPLE_NAMES.get(name, name): value for name, value in values.items()}


def _to_builtins(value):
    if isinstance(value, msgspec.Struct):
        value = {
            field.encode_name: getattr(value, field.name) for field in msgspec.structs.fields(value)
        }
    elif hasattr(value, "arrived"):
        value = {name: getattr(value, name).tolist() for name in COLUMN_TYPES}
    if isinstance(value, dict):
        return {key: _to_builtins(item) for key, item in value.items()}
    if isinstance(value, frozenset | set):
        return sorted(value)
    return [_to_builtins(item) for item in value] if isinstance(value, list | tuple) else value


def drop_new_fields(actual, expected):
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {
            key: drop_new_fields(actual[key], expected[key]) for key in expected if key in actual
        }
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(drop_new_fields, actual, expected, strict=True))
    return actual


def test_the_recording_holds_all_that_the_release_read_from_it():
    expected = json.loads(Path("recording.json").read_text())
    assert drop_new_fields(dump_recording(RECORDING), expected) == expected


def test_the_recording_is_diagnosed_and_can_be_added_to(advisor):
    assert advisor.run_json("diagnose", "--replay", RECORDING)[1]["verdict"] == "postgres-blocked"
    earlier = Recording(RECORDING).get_samples(3600)
    with Recorder(RECORDING) as recorder:
        recorder.add_snapshot(earlier[-1])
    assert Recording(RECORDING).get_samples(3600) == (*earlier, earlier[-1])


def test_the_profile_names_the_same_servers(monkeypatch):
    monkeypatch.setenv("PRODUCTION_REDIS_PASSWORD", "one")
    monkeypatch.setenv("PRODUCTION_POSTGRES_PASSWORD", "two")
    connections = open_stack(TargetOptions(stack="production")).connections
    redis, database = connections.redis.address, connections.database
    assert (str(redis), redis.user, redis.prefix) == ("cache.example.com:6380/2", "advisor", "acme")
    assert (redis.tls, connections.redis.password) == (True, "one")
    assert (str(database.address), database.schema) == ("db.example.com:5433/n8n", "team")
    assert (database.parameters["sslmode"], database.parameters["password"]) == ("require", "two")
    assert [(item.role, item.url) for item in connections.endpoints] == [
        ("main", "https://n8n.example.com"),
        ("worker", "http://worker-1.example.com:5678"),
        ("worker", "http://worker-2.example.com:5678"),
        ("webhook", "http://hooks.example.com:5678"),
    ]


def test_the_profile_names_the_same_files_and_staging_stacks():
    assert read_staging_flags(TargetOptions()) == {
        "production": False,
        "staging": True,
        "rehearsal": True,
    }
    staging, rehearsal = (
        apply_profile(request, find_named_stack(request))
        for request in (TargetOptions(stack="staging"), TargetOptions(stack="rehearsal"))
    )
    assert staging.sqlite == Path("data/database.sqlite")
    assert staging.from_paths == (Path("staging/compose.yaml"),)
    assert (rehearsal.docker, rehearsal.from_paths) == (True, (Path("compose.yaml"), Path(".env")))
