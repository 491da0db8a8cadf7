"""An edge value in any field of any input gives a result or an `InputError`, never a crash."""

import json
import math
import random
import tomllib
from compression import zstd
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, time
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.common.errors import InputError
from advisor.models.history import History
from advisor.models.metric_sample import MetricSample
from advisor.procedures.library import BUILTIN_DIRECTORY, load_procedures
from advisor.procedures.step_evaluation import evaluate_step
from advisor.procedures.store import read_record
from advisor.sources.recording import Recording
from advisor.sources.recording.frames import FIRST_LINE, FrameKind, pack_frame
from advisor.sources.redis.replies import (
    parse_clients,
    parse_consumer,
    parse_instance,
    parse_job,
    parse_server,
)
from tests.lab.history import fill_history
from tests.lab.tables import create_tables
from tests.procedures.samples import write_record
from tests.snapshots import make_context

RELEASED = Path(__file__).parents[1] / "compatibility/format-1"
FACTS = ("deployment", "workflows", "storage")
DELETED = object()
EDGE_VALUES = [
    *(DELETED, "", " ", "end", "\0", "~nobody-here/x", "{{", "é\n\x1b[2J", "x" * 5000),
    *(0, -1, 2**63 - 1, 1e308, -1e-320, math.nan, math.inf, True),
    *([], [[]], [""], [1, "a"], {}, {"a": {}}),
    *(date.min, time.max, datetime.max, datetime(8999, 12, 31, tzinfo=UTC)),
]


def iter_key_paths(value, keys=()):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        yield (*keys, key)
        if isinstance(item, dict | list):
            yield from iter_key_paths(item, (*keys, key))


def replace_value(value, keys, new):
    key, *rest = keys
    copy = value.copy()
    copy[key] = replace_value(value[key], rest, new) if rest else new
    if copy[key] is DELETED:
        del copy[key]
    return copy


def iter_mutants(document, count):
    """A seeded sample of `count` documents that differ from `document` in one value."""
    mutations = [(keys, value) for keys in iter_key_paths(document) for value in EDGE_VALUES]
    for keys, value in random.Random(1).sample(mutations, min(count, len(mutations))):
        yield (keys, value), replace_value(document, keys, value)


@contextmanager
def assert_no_crash(*case):
    try:
        with suppress(InputError):
            yield
    except Exception as error:
        error.add_note(f"with {case}")
        raise


def test_a_record(run):
    document = tomllib.loads((RELEASED / "record.toml").read_text())
    del document["seal"], document["signatures"]
    replay = ("--replay", RELEASED / "recording.n8nrec")
    commands = [
        ("checklist", "show", "record.toml"),
        ("checklist", "show", "record.toml", "--format", "json"),
        ("checklist", "diff", "record.toml", RELEASED / "record.toml"),
        ("checklist", "verify", "record.toml", *replay),
        ("advise", "--record", "record.toml", *replay),
        ("watch", "--record", "record.toml", *replay),
        ("checklist", "sign", "record.toml", "--name", "lab", "--no-key"),
    ]
    for case, mutant in iter_mutants(document, 40):
        write_record(mutant)
        with assert_no_crash(case):
            read_record(Path("record.toml"))
            for args in commands:
                run(*args)


def test_a_procedure():
    document = tomllib.loads((BUILTIN_DIRECTORY / "runbooks/hot-worker.toml").read_text()) | {
        "id": "ours"
    }
    for case, mutant in iter_mutants(document, 40):
        write_record(mutant, "ours.toml")
        with assert_no_crash(case):
            *_, procedure = load_procedures([Path("ours.toml")]).values()
            for step in procedure.steps:
                evaluate_step(step, make_context(), {})


def test_a_profile(monkeypatch):
    """Opening a stack contacts nothing."""
    for name in ("PRODUCTION_REDIS_PASSWORD", "PRODUCTION_POSTGRES_PASSWORD"):
        monkeypatch.setenv(name, "x")
    stacks = tomllib.loads((RELEASED / "advisor.toml").read_text())["stacks"]
    files = {"sqlite": str(create_tables(Path("n8n.sqlite")).location), "from": ["main.env"]}
    Path("main.env").write_text("N8N_PORT=5678\n")
    for stack in (stacks["production"], files):
        for case, mutant in iter_mutants(stack, 1000):
            write_record({"stacks": {"a": mutant}}, "advisor.toml")
            with assert_no_crash(case):
                assert open_stack(TargetOptions(stack="a")).connections.addresses


@pytest.mark.parametrize("column", ["createdAt", "stoppedAt", "mode", "jsonSizeBytes"])
def test_the_rows_of_a_sqlite_file(run, column):
    """SQLite lets any column hold any type, and people repair n8n's tables by hand."""
    for number, value in enumerate(["'soon'", "1.7e12", "x'ff'", "'0001-01-01'"]):
        tables = create_tables(Path(f"{number}.sqlite"))
        fill_history(tables, 20)
        tables.execute(f'UPDATE execution_entity SET "{column}" = {value} WHERE id IN (1, 7, 20)')
        for command in ("history", "retention", "advise"):
            with assert_no_crash(value, command):
                run(command, *tables.target)


def read_recorded_parts():
    recording = Recording(RELEASED / "recording.n8nrec")
    facts = {name: json.loads(recording.read_fact(name)) for name in FACTS}
    return {"snapshot": recording.get_snapshot().model_dump(mode="json"), **facts}


def replay_all(run, parts):
    """Checksums catch random corruption, so this writes valid frames with invalid content."""
    bodies = {
        name: zstd.compress(json.dumps(part, default=str).encode()) for name, part in parts.items()
    }
    frames = [
        pack_frame(FrameKind.FACT, name.encode(), bodies[name]) for name in FACTS if name in bodies
    ]
    frames += [
        pack_frame(
            FrameKind.FIRST, msgspec.msgpack.encode(MetricSample(1)), bodies.get("snapshot", b"")
        )
    ]
    Path("r").write_bytes(FIRST_LINE + b"".join(frames))
    commands = ("diagnose", "watch", "check", "retention", "advise", "size")
    return "".join(run(command, "--replay", "r")[1] for command in commands)


def test_a_recording(run):
    assert "damaged" not in replay_all(run, read_recorded_parts())
    for case, mutant in iter_mutants(read_recorded_parts(), 30):
        with assert_no_crash(case):
            replay_all(run, mutant)


@pytest.mark.parametrize("keys", [("snapshot", "redis", "now"), ("storage", "read_at")])
def test_a_recorded_time_with_no_zone_is_corrupt(run, keys):
    assert "damaged" in replay_all(
        run, replace_value(read_recorded_parts(), keys, "2027-01-05T03:00:00")
    )


@given(st.data())
def test_a_recorded_history(data):
    history = History.from_bytes(Recording(RELEASED / "recording.n8nrec").read_fact("history"))
    content = bytearray(history.to_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    with suppress(InputError):
        assert len(History.from_bytes(bytes(content)).runs) == len(history.runs)


REPLY = st.lists(
    st.sampled_from(
        [
            *("redis_version", "maxmemory", "errorstat_OOM", "count", "name", "db", "idle", "bull"),
            *("am9icw==", '{"executionId":', "}", "[", "9" * 30, "-1", "²", *":=, \n"),
        ]
    ),
    max_size=12,
).map("".join)


@given(REPLY)
def test_replies_from_redis(text):
    assert parse_server(text, []).product == "Redis"
    assert parse_job("1", [text] * 4, text, 5).id == "1"
    assert parse_instance(text, 5) is None
    for client in parse_clients(text):
        consumer = parse_consumer(client, None)
        assert consumer is None or consumer.queue == "jobs"
