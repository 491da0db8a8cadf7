"""The load drill's guards, and its failure handling."""

import json
import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from advisor.cli.main import main
from tests.execution.fake_n8n import FakeN8n
from tests.lab.http_server import WebServer
from tests.lab.process import wait_until
from tests.lab.profile import write_profile
from tests.lab.tables import create_tables
from tests.lab.tcp_proxy import TcpProxy

PROFILE = Path("advisor.toml")


def make_stack(**table):
    return SimpleNamespace(profile=table)


@pytest.fixture
def production(new_database):
    return make_stack(postgres=create_tables(new_database()).location.url)


@pytest.fixture
def staging(start, database, redis_server, production):
    fake = start(FakeN8n(database, redis_server))
    write_profile(PROFILE, staging=fake, production=production)
    return fake


@pytest.fixture
def run_drill(capsys):
    def run_command(*args):
        default_args = ["--stack=staging", "--yes", "--format=json", "--patience=0.5"]
        code = main(["drill", "load", *default_args, *args])
        out, err = capsys.readouterr()
        result = json.loads(out) if out else {"proofs": {}}
        message = " ".join(
            f"{measurement['summary']} {measurement['fix']}"
            for measurement in result["proofs"].values()
        )
        return SimpleNamespace(code=code, message=message or err, output=out + err, **result)

    return run_command


@pytest.fixture
def get_refusal(run_drill, staging):
    def run_command(*args):
        result = run_drill(*args)
        assert (result.code, staging.calls, result.message.count("\n")) == (2, [], 1)
        return result.message

    return run_command


def test_only_a_stack_marked_staging_gets_load(staging, production, get_refusal):
    assert "'production' is not one" in get_refusal("--stack=production")
    assert "no flag that names other servers" in get_refusal("--n8n", staging.url)
    write_profile(
        PROFILE, staging=make_stack(**staging.profile, staging=False), production=production
    )
    assert "marked `staging = true`" in get_refusal()
    write_profile(PROFILE, staging=staging)
    assert "add [stacks.production]" in get_refusal()


def test_productions_servers_are_known_by_any_address(start, staging, production, get_refusal):
    database = staging.tables.location
    same_database = database.copy_with(port=start(TcpProxy(database.port)).port).url
    same_redis = staging.redis.build_url(port=start(TcpProxy(staging.redis.port)).port)
    shared = {
        "its database is production's": {"postgres": same_database},
        "its queue is production's": {"redis": same_redis},
        "still shares its queue's channels": {"redis": staging.redis.build_url(db=3)},
        "is also production's": {"n8n": staging.url},
        "production's database was not seen": {"postgres": database.copy_with(password="x").url},
    }
    for cause, table in shared.items():
        write_profile(PROFILE, staging=staging, production=make_stack(**production.profile | table))
        assert cause in get_refusal()


def test_every_other_stack_is_compared_unless_one_is_named(
    staging, production, get_refusal, run_drill
):
    write_profile(PROFILE, staging=staging, production=production, europe=staging)

    assert "europe's" in get_refusal()
    assert run_drill("--production=production", "--calls=1").counts["finished"] == 1


def test_a_stack_that_is_not_ready_gets_no_load(staging, production, get_refusal):
    with_redis = make_stack(**production.profile, redis=f"{staging.redis.url}?prefix=other")
    write_profile(PROFILE, staging=staging, production=with_redis)
    staging.tables.execute("DELETE FROM webhook_entity")
    assert "has not published the probe" in get_refusal()
    staging.client.lpush("bull:jobs:wait", 1)
    assert "let it drain" in get_refusal()
    staging.worker_pubsub.close()
    staging.worker.close()
    assert "no worker" in get_refusal()
    staging.main_pubsub.close()
    assert "no main uses its Redis" in get_refusal()


def test_a_bad_request_is_named(get_refusal):
    causes = {
        "--calls=5001": "from 1 to 5000",
        "--probe=large --mib=128 --calls=9": "over the limit of 1 GiB",
        "--factor=2": "--factor needs --busiest",
        "--path=orders --seconds=0": "--seconds does not go with",
        "--busiest": "no executions to copy",
        "--path=absent": "published no webhook at absent",
        "--path=orders/../../rest": "no . or ..",
        "--path=http://127.0.0.1/webhook/orders": "path alone",
        "--path=orders --header=Host:production": "could lead a proxy",
        "--path=orders --body=absent.json": "absent.json: No such file",
        "--record=absent/record.toml": "no folder absent",
    }
    for args, cause in causes.items():
        assert cause in get_refusal(*args.split())


def test_a_redirect_is_not_followed(start, staging, run_drill):
    other_server = start(WebServer(lambda request: (200, "")))
    staging.serve = lambda request: (307, "", {"Location": other_server.url})

    result = run_drill()

    assert (result.code, len(staging.calls), other_server.requests) == (1, 1, [])
    assert "a redirect, which is never followed" in result.message


def test_a_url_of_another_n8n_gets_one_harmless_call(staging, run_drill):
    staging.serve = lambda request: (200, "{}")

    result = run_drill("--path=orders")

    assert [call.path for call in staging.calls] == ["/webhook/n8n-advisor-sleep"]
    assert (result.code, "the URL is another n8n's" in result.message) == (1, True)


def test_a_main_on_another_queue_gets_one_call(staging, run_drill):
    staging.client.incr = lambda key: None

    assert "put no job into this Redis" in run_drill().message
    assert len(staging.calls) == 1


def test_an_error_stops_the_sending(staging, run_drill):
    staging.serve = lambda request: (
        staging.run_probe_workflow(request) if len(staging.calls) < 4 else (503, "")
    )

    result = run_drill("--calls=1000")

    assert (result.code, "got HTTP 503" in result.message) == (1, True)
    assert result.counts["sent"] == len(staging.calls) < 100


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_without_writing_the_record(staging, run_drill, number):
    def handle_call(request):
        if len(staging.calls) >= 5 and once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, number)
        return staging.run_probe_workflow(request)

    staging.serve, once = handle_call, threading.Lock()
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # Ignored under `&`.
    result = run_drill("--calls=1000", "--record=record.toml")
    signal.signal(signal.SIGINT, inherited)

    assert (result.code, result.status, result.stopped) == (128 + number, "unknown", "Ctrl-C")
    assert len(staging.calls) <= result.counts["sent"] < 100
    assert not Path("record.toml").exists()


def test_it_ends_when_calls_are_never_answered(staging, run_drill):
    finished = threading.Event()
    staging.serve = lambda call: (
        staging.run_probe_workflow(call)
        if len(staging.calls) < 2
        else (finished.wait(60) and 200, "")
    )

    result = run_drill("--calls=4", "--seconds=0")
    finished.set()

    assert (result.code, result.counts["unanswered"]) == (1, 3)


def test_a_lost_call_and_a_doubled_one_do_not_cancel_out(staging, run_drill):
    def handle_call(request):
        number = int(request.headers["user-agent"].rstrip(")").rpartition("-")[2])
        for _ in range({1: 0, 2: 2}.get(number, 1)):
            staging.run_probe_workflow(request)
        return 200, "{}"

    staging.serve = handle_call

    result = run_drill("--calls=5")

    counts = result.counts
    assert (result.code, counts["executions"], counts["lost"], counts["doubled"]) == (1, 5, 1, 1)


def test_a_run_that_starts_again_in_its_row_is_doubled(staging, run_drill):
    def handle_call(request):
        if len(staging.calls) == 1:
            return staging.run_probe_workflow(request)
        staging.run_probe_workflow(request, "running")
        polls = len(staging.requests)
        wait_until(lambda: len(staging.requests) > polls + 8, "two more polls")
        staging.tables.execute(
            "UPDATE execution_entity SET status = 'success', \"startedAt\" = now() WHERE id = 2"
        )
        return 200, "{}"

    staging.serve = handle_call

    assert run_drill("--calls=2", "--patience=30").counts["doubled"] == 1


def test_a_role_that_may_not_read_execution_data_still_counts(
    postgres_server, staging, production, run_drill
):
    role = postgres_server.create_role()
    staging.tables.execute(
        f"GRANT SELECT ON execution_entity, workflow_entity, webhook_entity TO {role}"
    )
    restricted = make_stack(
        **staging.profile | {"postgres": staging.tables.location.copy_with(user=role).url}
    )
    write_profile(PROFILE, staging=restricted, production=production)
    staging.serve = lambda request: (
        staging.run_probe_workflow(request) and staging.run_probe_workflow(request)
    )

    assert run_drill("--calls=3").counts["doubled"] == 3


def test_a_disconnected_database_is_unknown_not_a_loss(start, staging, production, run_drill):
    database = staging.tables.location
    proxy = start(TcpProxy(database.port))
    proxied = make_stack(**staging.profile | {"postgres": database.copy_with(port=proxy.port).url})
    write_profile(PROFILE, staging=proxied, production=production)
    staging.serve = lambda call: (
        (len(staging.calls) > 3 and proxy.drop()) or staging.run_probe_workflow(call)
    )

    result = run_drill("--calls=1000", "--seconds=0")

    assert (result.code, result.counts["lost"]) == (3, 0)
    assert len(staging.calls) < 500


def test_your_own_webhook_gets_its_method_body_and_headers(staging, run_drill):
    staging.publish("quotes", "POST")
    Path("body.json").write_text('{"card": "marker-1"}')
    Path("my headers").write_bytes(b"\xef\xbb\xbf# login\r\n\r\nAuthorization: Bearer marker-2")
    args = ["--body=body.json", "--header=@my headers", "--header=X-Shop:a b", "--calls=2"]

    result = run_drill("--path=/webhook/quotes?key=marker-3", *args, "--record=record.toml")

    call = staging.calls[-1]
    assert (result.counts["finished"], call.method, call.query) == (2, "POST", {"key": "marker-3"})
    assert (call.body, call.headers["x-shop"]) == (b'{"card": "marker-1"}', "a b")
    assert call.headers["authorization"] == "Bearer marker-2"
    assert "authorization" not in staging.calls[0].headers
    assert "marker" not in result.output + Path("record.toml").read_text()


def test_a_path_with_parameters_is_found_under_its_id(staging, run_drill):
    staging.publish("user/:id", webhookId="4f2a")

    run_drill("--path=4f2a/user/7", "--calls=1")

    assert staging.calls[-1].path == "/webhook/4f2a/user/7"
