import json
import signal
import subprocess
import tomllib

import pytest

from advisor.actions.demo import get_recording_path
from advisor.common.errors import InputError
from advisor.sources.recording import Recording
from tests.cli.run import COMMAND, run_cli, run_cli_json
from tests.lab.history import fill_history
from tests.lab.postgres import PASSWORD
from tests.lab.process import wait_until
from tests.lab.redis import Redis
from tests.lab.tables import create_tables
from tests.recorded import make_backlog_snapshot, read_recording_text, write_recording


@pytest.fixture
def start_watch():
    started = []

    def start(*args):
        command = [COMMAND, "watch", "--every", "0.1s", "--format", "json", *map(str, args)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def wait_for_samples(path, condition):
    def is_satisfied():
        try:
            return condition(list(Recording(path).iter_metric_samples()))
        except InputError:
            return False

    wait_until(is_satisfied, "the recording to show it")


def test_it_fails_on_a_real_queue_that_is_stuck(redis_server):
    with redis_server.create_client() as redis:
        redis.set("bull:jobs:id", 3)
        redis.lpush("bull:jobs:wait", 1, 2, 3)
    args = ["--redis", redis_server.url, "--every", "0.1s", "--patience", "1s"]
    code, report = run_cli_json("watch", *args)
    assert (code, report["measures"][0]["shape"]) == (1, "stuck")


def test_it_survives_a_server_restart_and_resumes_after_sigkill(
    redis_server, start_watch, tmp_path
):
    path = tmp_path / "after.n8nrec"
    args = ["--redis", redis_server.url, "--for", "48h", "--save", path, "--record", "r.toml"]
    first = start_watch(*args)
    wait_for_samples(path, lambda samples: len(samples) > 3)
    redis_server.stop()
    wait_for_samples(path, lambda samples: samples[-1].waiting is None)
    redis_server.start()
    wait_for_samples(path, lambda samples: samples[-1].waiting == 0)
    first.kill()
    assert b"Redis does not answer; still watching" in first.communicate()[1]

    second = start_watch(*args)
    wait_for_samples(path, lambda samples: sum(sample.is_first for sample in samples[:-2]) == 2)
    second.send_signal(signal.SIGTERM)
    report = json.loads(second.communicate()[0])
    causes = [gap["cause"] for gap in report["gaps"]]
    assert causes == ["Redis did not answer", "the watch was not running"]
    evidence = tomllib.loads((tmp_path / "r.toml").read_text())["proofs"]["watch-after-cutover"]
    assert evidence["status"] != "pass"
    assert "2 gaps" in evidence["summary"]


def test_a_recording_serves_other_commands_and_holds_no_password(start, database, tmp_path):
    redis = start(Redis(password="Marker-redis-77"))
    fill_history(create_tables(database), 500)
    target = ["--redis", redis.url, "--postgres", database.url]
    result = run_cli("watch", *target, "--for", "1s", "--save", "r", "--with-history")
    assert result.returncode == 0, result.stderr
    assert run_cli_json("size", "--replay", "r")[1]["history"]["executions"] == 500

    text = result.stdout + result.stderr + read_recording_text(tmp_path / "r")
    assert database.name in text
    assert "Marker-redis-77" not in text and PASSWORD not in text

    again = run_cli("watch", *target, "--for", "1s", "--save", "r")
    assert again.returncode == 2
    assert "read it with --replay" in again.stderr


def test_a_replay_is_evaluated_up_to_the_at_flag(tmp_path):
    snapshots = (make_backlog_snapshot(now, now // 10, dequeued=now) for now in range(0, 1200, 10))
    write_recording(tmp_path / "r", snapshots)
    code, report = run_cli_json("watch", "--replay", "r")
    assert code == 1
    assert "the queue climbed for" in report["summary"]
    code, report = run_cli_json("watch", "--replay", "r", "--at", "2027-01-05T03:10")
    assert (code, report["status"], report["end"]) == (0, "warn", "2027-01-05T03:10:00Z")
    assert run_cli_json("watch", "--replay", "r", "--at", "2027/1/5 4:10am +01:00")[1] == report


def test_a_cause_that_leaves_the_metrics_normal_is_the_headline():
    _, report = run_cli_json("watch", "--replay", get_recording_path("postgres-blocked"))
    assert report["status"] == "fail"
    assert "holds a lock" in report["summary"]


def test_a_stack_that_never_answers_is_unknown(redis_server):
    redis_server.stop()
    assert run_cli("watch", "--redis", redis_server.url, "--for", "1s").returncode == 3


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "nothing to watch"),
        (["--for", "48"], "with its unit"),
        (["--replay", "r", "--for", "1h"], "--for is for live servers"),
        (["--replay", "r", "--save", "r"], "a recording already"),
        (["--replay", "r", "--baseline", "absent"], "absent: No such file"),
    ],
)
def test_bad_input_is_refused_in_one_line(tmp_path, args, cause):
    write_recording(tmp_path / "r", [make_backlog_snapshot(0, 0)])
    result = run_cli("watch", *args)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
