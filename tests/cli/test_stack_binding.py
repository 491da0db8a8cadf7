"""A recording or a record stays bound to the stack on which it was created."""

import json
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from advisor.actions.binding import RecordBinding
from advisor.actions.records import open_record
from advisor.common.errors import InputError
from advisor.procedures.store import read_record
from advisor.sources.recording import Recording
from tests.bull import add_jobs
from tests.cli.run import COMMAND, run_cli
from tests.cli.test_watch import wait_for_samples
from tests.identity_lab import identify_target, retarget_proxy, start_redis_pair
from tests.lab.tables import create_tables
from tests.lab.tcp_proxy import TcpProxy

RECORDING = Path("queue.n8nrec")
RECORD = Path("cutover.toml")
RELEASED = Path(__file__).parents[1] / "compatibility/format-1"
COMPOSE = "services: {n8n: {image: 'n8nio/n8n:2.41.1'}}"


@pytest.fixture
def servers(start):
    production, staging = start_redis_pair(start)
    with production.create_client() as client:
        add_jobs(client, range(1, 6))
    return production, staging


@pytest.fixture
def start_watch(start):
    def start_process(*arguments):
        command = [COMMAND, "watch", "--every", "0.1s", "--format", "json", *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = start(subprocess.Popen(command, **options))
        processes.append(process)
        return process

    processes = []
    yield start_process
    for process in processes:
        process.kill()


def stop_watch(process):
    process.send_signal(signal.SIGTERM)
    stdout, stderr = process.communicate()
    return json.loads(stdout), stderr


def save_answers(*target, record=RECORD):
    return run_cli("advise", *target, "--record", record, "--save")


def assert_refused(result, cause):
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert cause in result.stderr


def test_a_recording_is_private_and_refuses_another_stack_unchanged(servers, start, start_watch):
    production, staging = servers
    Path("compose.yaml").write_text(COMPOSE)
    options = ("--from", "compose.yaml", "--save", RECORDING)
    run_cli("watch", "--redis", production.url, "--for", "1s", *options)
    assert RECORDING.stat().st_mode & 0o777 == 0o600
    content = RECORDING.read_bytes()

    result = run_cli("watch", "--redis", staging.url, "--for", "1h", *options)
    assert_refused(result, "queue.n8nrec belongs to another stack: Redis at")
    assert RECORDING.read_bytes() == content

    # Another port and another name are the same stack.
    url = production.build_url(port=start(TcpProxy(production.port)).port)
    Path("advisor.toml").write_text(f'[stacks.live]\nredis = "{url}"\n')
    process = start_watch("--stack", "live", "--save", RECORDING)
    wait_for_samples(RECORDING, lambda samples: sum(sample.is_first for sample in samples) == 2)
    assert "going on with queue.n8nrec" in stop_watch(process)[1]


def test_a_recording_that_ends_in_an_outage_still_knows_its_redis(servers, start, start_watch):
    production, staging = servers
    tunnel = start(TcpProxy(production.port))
    arguments = ("--redis", production.build_url(port=tunnel.port), "--save", RECORDING)
    process = start_watch(*arguments)
    wait_for_samples(RECORDING, lambda samples: samples[-1].waiting == 5)
    tunnel.drop()
    wait_for_samples(RECORDING, lambda samples: samples[-1].waiting is None)
    stop_watch(process)
    retarget_proxy(tunnel, staging)
    assert_refused(run_cli("watch", *arguments), "belongs to another stack")


def test_a_watch_resumed_in_an_outage_takes_only_its_own_redis(servers, start, start_watch):
    production, staging = servers
    tunnel = start(TcpProxy(production.port))
    arguments = ("--redis", production.build_url(port=tunnel.port), "--save", RECORDING)
    run_cli("watch", *arguments, "--for", "1s")
    tunnel.drop()
    process = start_watch(*arguments)
    wait_for_samples(RECORDING, lambda samples: samples[-1].waiting is None)
    retarget_proxy(tunnel, staging)
    wait_for_samples(
        RECORDING, lambda _: "another stack" in str(Recording(RECORDING).get_snapshot().redis)
    )
    retarget_proxy(tunnel, production)
    wait_for_samples(RECORDING, lambda samples: samples[-1].waiting == 5)
    stop_watch(process)
    assert {sample.waiting for sample in Recording(RECORDING).iter_metric_samples()} == {5, None}


def test_a_server_swapped_behind_the_tunnel_is_a_gap(servers, start, start_watch):
    production, staging = servers
    tunnel = start(TcpProxy(production.port))
    process = start_watch("--redis", production.build_url(port=tunnel.port), "--save", RECORDING)
    wait_for_samples(RECORDING, lambda samples: samples[-1].waiting == 5)
    retarget_proxy(tunnel, staging)
    wait_for_samples(
        RECORDING, lambda _: "another stack" in str(Recording(RECORDING).get_snapshot().redis)
    )
    retarget_proxy(tunnel, production)
    wait_for_samples(RECORDING, lambda samples: samples[-1].waiting == 5)
    report, stderr = stop_watch(process)
    assert {sample.waiting for sample in Recording(RECORDING).iter_metric_samples()} == {5, None}
    assert len(report["gaps"]) == 1
    assert stderr.count("belongs to another stack") == 1


def test_a_released_recording_is_identified_by_its_snapshots(database):
    shutil.copy(RELEASED / "recording.n8nrec", RECORDING)
    result = run_cli("watch", "--postgres", database.url, "--save", RECORDING)
    assert_refused(result, f"the database here is {database.name}, not n8n")
    assert RECORDING.read_bytes() == (RELEASED / "recording.n8nrec").read_bytes()


def test_a_record_refuses_another_stack_until_it_is_bound_to_it(servers):
    production, staging = (("--redis", server.url) for server in servers)
    save_answers(*production)
    content = RECORD.read_bytes()
    for command in (
        ("advise", "--save"),
        ("advise",),
        ("place",),
        ("watch", "--for", "1s", "--save", RECORDING),
    ):
        result = run_cli(*command, *staging, "--record", RECORD)
        assert_refused(result, "cutover.toml belongs to another stack")
    assert RECORD.read_bytes() == content
    assert not RECORDING.exists()

    _, *arguments = shlex.split(re.search("`(.+)`", result.stderr)[1])
    assert run_cli(*arguments, *staging).returncode == 0
    assert (
        "Confirmed that this record belongs to" in read_record(RECORD)[0].timeline[-1].description
    )
    assert save_answers(*staging).stderr == ""
    assert_refused(save_answers(*production), "belongs to another stack")
    assert save_answers().returncode != 2  # With no target, there is no stack to mismatch.
    assert read_record(RECORD)[0].identity.redis.address.endswith(str(servers[1].port))


def test_binding_needs_a_server_that_answers(redis_server):
    save_answers()
    assert_refused(run_cli("checklist", "bind", RECORD), "nothing to bind to")
    redis_server.stop()
    result = run_cli("checklist", "bind", RECORD, "--redis", redis_server.url)
    assert_refused(result, "no server of production answers")


def test_a_released_record_is_bound_with_a_notice(database):
    create_tables(database)
    shutil.copy(RELEASED / "record.toml", RECORD)
    run_cli("checklist", "reopen", RECORD, "--name", "lab", "--reason", "again")
    assert "does not identify its servers" in save_answers("--postgres", database.url).stderr
    assert read_record(RECORD)[0].identity.postgres.scope == database.name
    assert save_answers("--postgres", database.url).stderr == ""


def test_drift_fails_on_another_stack(servers):
    production, staging = (("--redis", server.url) for server in servers)
    save_answers(*production)
    finding = "the record belongs to another stack"
    assert finding not in run_cli("checklist", "verify", RECORD, *production).stdout
    report = run_cli("checklist", "verify", RECORD, *staging).stdout
    assert f"Now: fail, {finding}" in report
    assert "✗ fail    Drift: 1 of" in report


def test_a_reviewer_sees_the_stack_and_no_change_from_a_later_save(redis_server):
    save_answers("--redis", redis_server.url)
    shutil.copy(RECORD, "earlier.toml")
    with redis_server.create_client() as client:
        add_jobs(client, [1])
    run_cli("checklist", "bind", RECORD, "--redis", redis_server.url)
    assert read_record(RECORD)[0].identity != read_record(Path("earlier.toml"))[0].identity
    assert "identity" not in run_cli("checklist", "diff", "earlier.toml", RECORD).stdout.lower()
    output = run_cli("checklist", "show", "earlier.toml").stdout
    assert f"production (Redis 127.0.0.1:{redis_server.port})" in output


def test_an_export_takes_the_record_of_its_project():
    for name, record in (("live", "n8n-cutover.toml"), ("test", "n8n-cutover.2.toml")):
        Path(name).mkdir()
        Path(name, "compose.yaml").write_text(f"name: {name}\n{COMPOSE}")
        save_answers("--from", name, record=record)
    export = ("checklist", "export", "switch")
    assert "--record n8n-cutover.2.toml" in run_cli(*export, "--from", "test").stdout
    result = run_cli(*export, "--from", "test", "--record", "n8n-cutover.toml")
    assert_refused(result, "the Compose project here is test, not live")
    assert_refused(run_cli(*export), "name one with --record")


def test_two_programs_share_a_record_only_on_one_stack(servers):
    first, second, foreign = (RecordBinding(open_record(RECORD)) for _ in range(3))
    first.observe(identify_target(redis=servers[0].url))
    second.observe(identify_target(redis=f"redis://localhost:{servers[0].port}"))
    foreign.observe(identify_target(redis=servers[1].url))
    first.file.change(lambda record: record.sections.update(first={}))
    second.file.change(lambda record: record.sections.update(second={}))
    for cause in ("someone else changed its stack", "saved meanwhile for other servers"):
        with pytest.raises(InputError, match=cause):
            foreign.file.change(lambda record: record.sections.update(foreign={}))
    assert set(read_record(RECORD)[0].sections) == {"first", "second"}
