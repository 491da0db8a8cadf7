import re
from compression import zstd

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from advisor.analysis.deployment.runner import run_deployment_rules
from advisor.common.errors import InputError
from advisor.models.metric_sample import MetricSample
from advisor.models.unavailable import Unavailable
from advisor.sources.recording import Recorder, Recording
from advisor.sources.recording.frames import FIRST_LINE, FrameKind, pack_frame
from tests.deployments.build import read_deployment, write_compose
from tests.recorded import make_backlog_snapshot, write_recording
from tests.snapshots import REFUSED, make_snapshot, make_time

SNAPSHOTS = [make_backlog_snapshot(second, second) for second in range(130)]


@pytest.fixture
def path(tmp_path):
    return write_recording(tmp_path / "état du jour.n8nrec", SNAPSHOTS)


def test_it_gives_back_what_was_recorded(path):
    recording = Recording(path)
    assert recording.get_samples(1000) == tuple(SNAPSHOTS)
    assert [sample.waiting for sample in recording.iter_metric_samples()] == list(range(130))


@pytest.mark.parametrize("is_released_form", [False, True])
@pytest.mark.parametrize(
    ("worker", "fix_end"),
    [
        ({"entrypoint": ["tini", "--"], "command": "worker"}, "\nand no entrypoint"),
        ({"command": "n8n worker"}, "command: worker --concurrency=10"),
    ],
)
def test_a_recorded_deployment_gives_the_fix_for_its_entrypoint(
    path, worker, fix_end, is_released_form
):
    write_compose(worker=worker)
    data = msgspec.json.encode(read_deployment())
    if is_released_form:
        data = re.sub(rb'"needs_entrypoint":\w+,', b"", data)
    with Recorder(path) as recorder:
        recorder.write_fact("deployment", data)
    findings = run_deployment_rules(Recording(path).deployment).findings
    [fix] = [finding.fix for finding in findings if finding.rule == "wrong-command"]
    assert fix.endswith(fix_end)


def test_an_unavailable_server_keeps_its_reason(tmp_path):
    path = write_recording(tmp_path / "r", [make_snapshot(redis=REFUSED)])
    assert Recording(path).get_snapshot().redis == REFUSED


def test_a_timestamp_gives_the_snapshots_up_to_it(path):
    recording = Recording(path, make_time(61.5))
    assert recording.get_snapshot() == SNAPSHOTS[61]
    assert recording.get_samples(3) == tuple(SNAPSHOTS[58:62])
    recording.step(-100)
    assert recording.get_samples(3) == (SNAPSHOTS[0],)


@pytest.mark.parametrize("second", [-5, 4000])
def test_a_timestamp_out_of_range_is_refused(path, second):
    with pytest.raises(InputError, match="runs from 2027-01-05T03:00:00 to 2027-01-05T03:02:09"):
        Recording(path, make_time(second))


@pytest.mark.parametrize(("interval_s", "expected"), [(30, 2), (3000, 1)])
def test_a_short_window_includes_the_previous_snapshot_unless_it_is_old(
    tmp_path, interval_s, expected
):
    path = write_recording(tmp_path / "r", [make_snapshot(0), make_snapshot(interval_s)])
    assert len(Recording(path).get_samples(3)) == expected


def test_truncation_at_any_byte_keeps_every_complete_snapshot(tmp_path):
    path, ends = tmp_path / "r", []
    with Recorder(path) as recorder:
        for item in SNAPSHOTS[:3]:
            recorder.add_snapshot(item)
            ends.append(path.stat().st_size)
    content = path.read_bytes()
    for size in range(ends[0], len(content)):
        path.write_bytes(content[:size])
        count = sum(end <= size for end in ends)
        assert Recording(path).get_samples(10) == tuple(SNAPSHOTS[:count])


def test_appending_after_truncation(path):
    path.write_bytes(path.read_bytes()[:-7])
    write_recording(path, [make_snapshot(200), make_snapshot(201)])
    assert Recording(path).get_samples(1000) == (
        *SNAPSHOTS[:-1],
        make_snapshot(200),
        make_snapshot(201),
    )


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(fraction=st.floats(0, 1), junk=st.binary(max_size=20), lost=st.integers(0, 20))
def test_corruption_loses_a_range_and_changes_no_snapshot(path, fraction, junk, lost):
    content = path.read_bytes()
    offset = len(FIRST_LINE) + int(fraction * (len(content) - len(FIRST_LINE)))
    damaged = path.with_name("damaged")
    damaged.write_bytes(content[:offset] + junk + content[offset + lost :])
    snapshots = Recording(damaged).get_samples(1000)
    assert len(snapshots) >= 10
    assert all(item == SNAPSHOTS[item.queue.waiting] for item in snapshots)


def _make_frame(body, label=None):
    return FIRST_LINE + pack_frame(
        FrameKind.FIRST, label or msgspec.msgpack.encode(MetricSample(1)), body
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a recording"),
        (b"format = 1\n", "not a recording"),
        (FIRST_LINE, "ends before its first snapshot"),
        (FIRST_LINE.replace(b"\n", b"\r\n"), "copy it again as binary"),
        (b"n8n-advisor recording 2\n", "format 2.*upgrade"),
        (_make_frame(b"no zstd"), "damaged"),
        (_make_frame(zstd.compress(b'{"taken_at": 1e99}')), "damaged"),
        (_make_frame(zstd.compress(b"[" * 100_000)), "damaged"),
        (_make_frame(zstd.compress(bytes(20 << 20))), "over 16 MiB"),
        (_make_frame(b"", msgspec.msgpack.encode(MetricSample(float("nan")))), "no date"),
        (FIRST_LINE + b"\xf8n8\xa7" * 5000, "damaged in over 1,000 places"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(InputError, match=f"bad: .*{cause}"):
        Recording(tmp_path / "bad")


def test_another_kind_of_file_is_never_written_to(tmp_path):
    (tmp_path / "notes").write_text("my notes\n")
    with pytest.raises(InputError, match="not a recording"):
        Recorder(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "my notes\n"


def test_two_watches_cannot_share_a_file(path):
    with Recorder(path), pytest.raises(InputError, match="another watch"):
        Recorder(path)


def test_the_latest_fact_of_a_name_is_read(path):
    assert isinstance(Recording(path).read_fact("history"), Unavailable)
    with Recorder(path) as recorder:
        recorder.write_fact("history", b"old")
        recorder.write_fact("history", b"new")
    assert Recording(path).read_fact("history") == b"new"
