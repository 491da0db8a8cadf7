from pathlib import Path

import pytest

from advisor.models.plan import Plan
from advisor.procedures.drift import detect_drift
from advisor.procedures.record import Waiver
from tests import snapshots
from tests.lab.history import make_history, store_history
from tests.lab.process import find_free_port
from tests.lab.tables import create_tables
from tests.procedures.samples import (
    CommandLine,
    make_evidence,
    make_record,
    make_step,
    seal_record,
    write_record,
)


@pytest.fixture
def verify(capsys):
    return CommandLine(capsys, "checklist", "verify")


def write_signed_record(name="operations", plan=None, **results):
    by_check = {check.replace("_", "-"): item for check, item in results.items()}
    record = make_record(name, redis=make_step(1, "Redis", evidence=by_check))
    record.plan = plan
    return write_record(seal_record(record))


def get_trends(data):
    return {item["check"]: item["trend"] for item in data["records"][0]["drift"]}


def test_a_setting_that_changed_since_sign_off_has_drifted(verify, redis_server):
    path = write_signed_record(redis_keeps_keys=make_evidence("Redis never evicts jobs"))
    assert verify(path, "--redis", redis_server.url)[0] == 0
    with redis_server.create_client() as redis:
        redis.config_set("maxmemory", "100mb")
        redis.config_set("maxmemory-policy", "allkeys-lru")
    code, text = verify(path, "--redis", redis_server.url)
    assert code == 1
    assert "✓ pass    Content: unchanged" in text
    assert "✗ drifted Redis never evicts jobs" in text
    assert "allkeys-lru" in text


def test_variables_in_the_shell_probe_nothing_unless_asked(verify, redis_server, monkeypatch):
    path = write_signed_record(redis_password=make_evidence("Redis asks for a password"))
    monkeypatch.setenv("QUEUE_BULL_REDIS_HOST", redis_server.host)
    monkeypatch.setenv("QUEUE_BULL_REDIS_PORT", str(redis_server.port))
    assert verify(path)[0] == 0
    assert get_trends(verify.run_json(path, "--drift")[1]) == {"redis-password": "worse"}


def test_a_server_that_does_not_answer_is_not_free_of_drift(verify):
    path = write_signed_record(redis_keeps_keys=make_evidence("Redis never evicts jobs"))
    code, data = verify.run_json(path, "--redis", f"redis://127.0.0.1:{find_free_port()}")
    assert (code, get_trends(data)) == (3, {"redis-keeps-keys": "unseen"})


def test_transient_checks_and_other_stacks_are_not_repeated(verify, redis_server):
    path = write_signed_record(
        redis_keeps_keys=make_evidence("Redis never evicts jobs", "warn"),
        runs_finished=make_evidence("No execution is under way"),
        redis_password=make_evidence("Redis asks for a password", stack="staging"),
    )
    code, data = verify.run_json(path, "--redis", redis_server.url)
    assert (code, get_trends(data)) == (0, {"redis-keeps-keys": "better"})


def test_fewer_workers_than_were_agreed_is_drift(verify, redis_server):
    recorded = make_evidence("The workers are on the queue")
    path = write_signed_record(
        "cutover", Plan(workers=2, concurrency=5), workers_connected=recorded
    )
    code, data = verify.run_json(path, "--redis", redis_server.url)
    assert (code, get_trends(data)) == (1, {"workers-connected": "worse", "plan-workers": "worse"})


def test_a_record_with_nothing_to_repeat_is_inconclusive(verify, redis_server):
    assert verify(write_signed_record(), "--redis", redis_server.url)[0] == 3


def test_it_asks_which_stack_is_meant(verify, redis_server):
    path = write_signed_record(
        one=make_evidence("One", stack="eu"), other=make_evidence("Other", stack="eu-test")
    )
    code, text = verify(path, "--redis", redis_server.url)
    assert (code, "--stack: eu, eu-test" in text) == (2, True)


def test_what_a_rollback_undid_is_no_drift(verify, redis_server):
    record = make_record(
        main=make_step(1, "Main", evidence={"queue-mode": make_evidence("Queue mode")})
    )
    retained = {"redis-usable": make_evidence("Redis answers")}
    rollback = make_record("rollback", "runbook", back=make_step(2, "Back", evidence=retained))
    record.procedures |= rollback.procedures
    code, data = verify.run_json(write_record(seal_record(record)), "--redis", redis_server.url)
    assert (code, list(get_trends(data))) == (0, ["redis-usable"])


def test_a_verdict_to_stay_drifts_when_the_load_outgrows_it(verify, capsys):
    command, tables = CommandLine(capsys), create_tables(Path("n8n.sqlite"))
    store_history(tables, make_history(range(0, 20 * 86_400, 3000), 1))
    answers = "--editor=fine --replies=fine --cpu=none --memory=steady --restarts=no --cap=none"
    command("advise", *tables.target, *answers.split(), "--record=stay.toml", "--save")
    code, text = command("checklist", "sign", "stay.toml", "--name=lab", "--no-key")
    assert code == 0, text
    assert verify("stay.toml", *tables.target)[0] == 0
    store_history(tables, make_history([0] * 3000, 60, waited_s=range(3000)))
    code, data = verify.run_json("stay.toml", *tables.target)
    assert (code, get_trends(data)) == (1, {"verdict": "worse"})


@pytest.mark.parametrize(("status", "code"), [("pass", 1), ("fail", 0), ("unknown", 0)])
def test_a_check_that_was_waived_or_unknown_cannot_drift(verify, redis_server, status, code):
    recorded = make_evidence("Redis asks for a password", status)
    waivers = {"redis-password": Waiver(by="lab", at=recorded.at, reason="loopback only")}
    redis = make_step(1, "Redis", evidence={"redis-password": recorded}, waivers=waivers)
    path = write_record(seal_record(make_record("operations", redis=redis)))
    assert verify(path, "--redis", redis_server.url)[0] == code


@pytest.mark.parametrize(
    ("name", "kind", "step_id", "check", "is_queue_expected"),
    [
        ("cutover", "checklist", "production", "queue-mode", True),
        ("rollback", "runbook", "main", "regular-mode", False),
    ],
)
@pytest.mark.parametrize("is_queue_running", [True, False])
def test_the_outcome_gives_the_expected_mode(
    name, kind, step_id, check, is_queue_expected, is_queue_running
):
    record = make_record(name, kind, **{step_id: make_step(1, "Main")})
    snapshot = (
        snapshots.make_snapshot()
        if is_queue_running
        else snapshots.make_regular_snapshot(sqlite=True)
    )
    (recheck,) = detect_drift(record, snapshots.make_context(snapshot)).rechecks
    expected_trend = "same" if is_queue_running == is_queue_expected else "worse"
    assert (recheck.name, recheck.trend) == (check, expected_trend)
