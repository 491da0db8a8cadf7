"""Redaction cases that tests/n8n omits: drills, signing, crashes and unusual passwords."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.commands.placeholders import fill_template
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.missing_value import MissingValue, catch_missing
from advisor.models.unavailable import Unavailable
from tests.execution.fake_n8n import FakeN8n
from tests.execution.source import fill_source
from tests.lab.postgres import PASSWORD as LAB_PASSWORD
from tests.lab.profile import write_profile
from tests.lab.redis import Redis
from tests.lab.tables import create_tables
from tests.recorded import read_recording_text

MARKER = "MARKER7f3a"
PASSWORD = f"${MARKER} @#%:/ {MARKER}"
NAME = "[red]x[/] **b** |`id` $(touch pwned) '\"; \x1b[2J \x9b2J"
FORMATS = ("text", "json", "markdown")


def assert_sanitized(text, output_format="text"):
    assert [marker for marker in (MARKER, LAB_PASSWORD, "\x1b", "\x9b") if marker in text] == []
    assert output_format != "markdown" or "<strong>b</strong>" not in MarkdownIt().render(text)


@pytest.fixture
def unescaped_target(start, postgres_server, database):
    """URLs with unescaped passwords that contain spaces."""
    redis = start(Redis(password=PASSWORD))
    role = postgres_server.create_role()
    database.execute(f"ALTER ROLE {role} SUPERUSER PASSWORD '{PASSWORD}'")
    create_tables(database)
    return [
        *("--redis", f"redis://127.0.0.1:{redis.port}?password={PASSWORD}"),
        *("--postgres", f"postgres://{role}:{PASSWORD}@127.0.0.1:{database.port}/{database.name}"),
    ]


@pytest.mark.parametrize("output_format", FORMATS)
def test_a_command_that_repeats_the_target_has_no_password(run, unescaped_target, output_format):
    answers = "--mode queue --editor always --replies fine --memory steady --one-workflow no"
    save = ("--record", "r.toml", "--save", "--format", output_format)
    code, output = run("advise", *unescaped_target, *answers.split(), *save)
    assert (code, "n8n-advisor retention --redis" in output) == (0, True), output
    for args in (
        ("sign", "r.toml", "--name", NAME, "--no-key"),
        ("verify", "r.toml", *unescaped_target),
        ("reopen", "r.toml", "--name", "lab", "--reason", f"moved to redis://:{MARKER}@new"),
        ("diff", "r.toml", Path(__file__).parents[1] / "compatibility/format-1/record.toml"),
        ("show", "r.toml"),
    ):
        output += run("checklist", *args, "--format", output_format)[1]
    assert "[red]x" in output.replace("\\", "")
    assert_sanitized(output, output_format)
    assert MARKER not in Path("r.toml").read_text()


def test_a_recording_has_no_password(run, unescaped_target, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    _, output = run("watch", *unescaped_target, "--for", "1s", "--save", "r", "--with-history")
    recorded = read_recording_text(Path("r"))
    assert '"needs_password":true' in recorded
    assert MARKER not in output + recorded


@pytest.mark.parametrize("output_format", FORMATS)
def test_the_drills(run, start, new_database, output_format):
    source = fill_source(new_database())
    source.location.run_tool("pg_dump", "--file", "n8n.sql")
    staging = start(FakeN8n(new_database(), start(Redis(password=PASSWORD))))
    staging.profile["n8n"] = staging.url.replace("://", f"://user:{PASSWORD}@")
    for tables in (source, staging.tables):
        tables.location.execute('UPDATE workflow_entity SET name = %s, "updatedAt" = now()', [NAME])
    source.execute("UPDATE workflow_entity SET nodes = '[]'")
    production = SimpleNamespace(profile={"postgres": source.location.url})
    write_profile(Path("advisor.toml"), staging=staging, production=production)
    request_args = ("--path", f"orders?key={MARKER}", "--header", f"X-Key: {MARKER}", "--calls", 2)
    for args in (
        ("restore", "n8n.sql", "--into", new_database().url, "--stack", "production"),
        ("load", "--stack", "staging", "--yes", *request_args),
    ):
        code, output = run("drill", *args, "--record", "r.toml", "--format", output_format)
        assert (code, "$(touch pwned)" in output) == (0, True), output
        # The load drill's announcement goes to standard error, and is never Markdown.
        assert_sanitized(output)
        assert_sanitized(output.partition("To staging:")[0], output_format)
    assert MARKER not in Path("r.toml").read_text()


def test_a_crash_prints_no_password_and_no_escape():
    script = """
import sys, advisor.cli.size, advisor.cli.main
def crash(args): raise RuntimeError(f"lost {args.redis} \\x1b[2J")
advisor.cli.size.run = crash
advisor.cli.main.main()
"""
    args = ["size", "--redis", f"redis://:{MARKER}@cache"]
    result = subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True)
    assert "RuntimeError" in result.stderr
    assert "lost" not in result.stderr
    assert_sanitized(result.stderr)


def probe_redis(url):
    """The snapshot, and the commands that are offered with it."""
    request = TargetOptions(redis=url)
    with closing(open_stack(request)) as stack:
        snapshot = stack.take_snapshot()
    shell = CommandBuilder(Context((snapshot,), target=request.to_args()))
    templates = ("watch {{target}}", "{{redis_cli}}")
    return snapshot, [catch_missing(fill_template)(shell, text) for text in templates]


@pytest.mark.parametrize("other_password", [None, "stale", "hunter2"])
@pytest.mark.parametrize("server_password", ["hunter2", "another", None])
def test_a_lone_user_part_may_be_the_password(start, monkeypatch, server_password, other_password):
    if other_password:
        monkeypatch.setenv("QUEUE_BULL_REDIS_PASSWORD", other_password)
    redis = start(Redis(password=server_password))
    snapshot, commands = probe_redis(f"redis://hunter2@127.0.0.1:{redis.port}")
    is_denied = server_password == "another" or (server_password, other_password) == (None, "stale")
    assert isinstance(snapshot.redis, Unavailable) == is_denied
    assert "hunter2" not in f"{snapshot.model_dump_json()}{commands}"


def test_a_lone_user_part_is_shown_once_redis_accepts_it_as_a_user(start, monkeypatch):
    monkeypatch.setenv("QUEUE_BULL_REDIS_PASSWORD", MARKER)
    redis = start(Redis(password="other", users={"advisor": f">{MARKER} ~* &* +@all"}))
    url = f"redis://advisor@127.0.0.1:{redis.port}"
    _, (watch, client) = probe_redis(url)
    assert (watch, "--user advisor" in client) == (f"watch --redis {url}", True)
    assert redis.create_client().acl_log() == []
    redis.stop()
    assert all(isinstance(command, MissingValue) for command in probe_redis(url)[1])


@pytest.mark.parametrize(
    "suffix", [f";password={MARKER}", f"?sslmode=disable,{MARKER}", f"?keepalives={MARKER}"]
)
def test_postgres_does_not_echo_a_mistyped_url(run, database, suffix):
    code, output = run("history", "--postgres", database.url + suffix)
    assert code == 3, output
    assert_sanitized(output)


@pytest.mark.parametrize(
    "args",
    [("--redis-password", MARKER), (f"--password={MARKER}",), (f"-a{MARKER}",), (MARKER,)],
)
def test_an_unknown_argument_is_not_repeated(run, args):
    code, output = run("diagnose", *args)
    assert (code, "unrecognized arguments" in output) == (2, True)
    assert_sanitized(output)
