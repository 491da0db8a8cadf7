import subprocess

import pytest

from tests.bull import FakeProcess, add_jobs
from tests.cli.run import run_cli, run_cli_json
from tests.lab.process import find_free_port
from tests.lab.tcp_proxy import TcpProxy


def test_a_paused_queue_and_the_command_that_resumes_it(redis_server, start):
    client = redis_server.create_client()
    start(FakeProcess(redis_server, "main"))
    start(FakeProcess(redis_server))
    add_jobs(client, [1, 2, 3], state="paused")
    client.set("bull:jobs:meta-paused", 1)
    code, result = run_cli_json("diagnose", "--redis", redis_server.url)
    [cause] = result["causes"]
    assert (code, result["verdict"], cause["id"]) == (1, "queue-paused", "queue-paused")
    assert "3 jobs waiting" in cause["evidence"][1]
    assert "no-worker" in result["ruled_out"]
    assert {"id": "lost-jobs", "why": "give --postgres or --sqlite"} in result["unchecked"]

    for _ in range(2):  # Running it twice loses nothing.
        subprocess.run(cause["steps"][0]["command"], shell=True, check=True, capture_output=True)
    assert (client.lrange("bull:jobs:active", 0, -1), client.lrange("bull:jobs:wait", 0, -1)) == (
        ["1"],
        ["3", "2"],
    )
    assert not client.exists("bull:jobs:meta-paused")


def test_with_no_target_it_says_what_to_give():
    result = run_cli("diagnose")
    assert (result.returncode, result.stdout.count("\n")) == (3, 1)
    assert "give --redis, --postgres or --sqlite" in result.stdout


def test_each_server_that_cannot_be_read_gets_one_line(database, start):
    result = run_cli(
        "diagnose",
        *("--redis", f"redis://:hunter2@127.0.0.1:{start(TcpProxy()).port}"),
        *("--postgres", database.copy_with(password="hunter2").url),
        *("--n8n", f"http://127.0.0.1:{find_free_port()}"),
    )
    causes = ["did not answer", "rejected the user or password", "refused the connection"]
    lines = result.stdout.splitlines()
    assert [cause in line for cause, line in zip(causes, lines, strict=True)] == [True] * 3
    assert (result.returncode, result.stderr, "hunter2" in result.stdout) == (3, "", False)


@pytest.mark.parametrize(
    "args", [["--redis", "http://:hunter2@cache"], ["--seconds", "-1"], ["--sqlite", "gone"]]
)
def test_bad_input(args):
    result = run_cli("diagnose", *args)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "hunter2" not in result.stderr
