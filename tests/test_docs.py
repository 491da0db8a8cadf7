"""The manual's commands run, and its links resolve."""

import asyncio
import io
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomli_w

from advisor.actions.demo import get_recording_path
from advisor.cli.main import COMMANDS, build_parser, main
from advisor.procedures.library import load_procedures
from advisor.procedures.signing import compute_digest
from advisor.procedures.step_evaluation import evaluate_step
from advisor.procedures.store import read_record
from advisor.sources.recording import Recording
from tests.bull import FakeProcess, add_jobs
from tests.execution.fake_n8n import FakeN8n
from tests.execution.source import fill_source
from tests.lab.faulty_workflows import FAULTY_WORKFLOWS
from tests.lab.history import fill_history
from tests.lab.profile import write_profile
from tests.lab.redis import Redis
from tests.snapshots import make_context
from tests.tui.driver import run_app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = ROOT / "checklists/examples/cutover-signed.toml"
PROFILE = Path("advisor.toml")
TARGET_FLAG = re.compile("--(redis|postgres|sqlite|n8n|worker|from|docker|stack|replay|at)")


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def parse_commands(script):
    """The arguments of each `n8n-advisor` in a shell script."""
    for line in script.replace("\\\n", " ").splitlines():
        line = re.sub(r"\$\(n8n-advisor demo.*?\)", "recording", line)
        if match := re.search(r"(?:^|[|(&] ?|=\S* )n8n-advisor\b([^|>&)]*)", line):
            yield shlex.split(match[1], comments=True)


EXAMPLES = [
    args
    for page in PAGES
    for block in read_code_blocks(page, "sh")
    for args in parse_commands(block)
]
RESTORES = [args for args in EXAMPLES if args[:2] == ["drill", "restore"]]
LOADS = [args for args in EXAMPLES if args[:2] == ["drill", "load"]]
WATCHES = [args for args in EXAMPLES if args[:1] == ["watch"] and "--replay" not in args]
OTHERS = [args for args in EXAMPLES if args not in RESTORES + LOADS + WATCHES]


def test_the_manual_shows_every_command():
    assert {args[0] for args in EXAMPLES if args} >= set(COMMANDS)
    assert all((RESTORES, LOADS, WATCHES))


def copy_example(name):
    """Without the identity of the lab that made it, since the commands run on other servers."""
    document = read_record(EXAMPLE)[1]
    document.pop("identity", None)
    document["seal"]["digest"] = compute_digest(document)
    Path(name).write_text(tomli_w.dumps(document))


@pytest.fixture
def example_files():
    for name in ("cutover.toml", "signed.toml", "n8n-incident-2027-01-05-031200.toml"):
        copy_example(name)
    copy_example("n8n-cutover.toml")
    shutil.copytree(ROOT / "checklists", "checklists")
    for name in ("compose.yaml", "compose.prod.yaml", "docker-compose.yml"):
        Path(name).write_text("services: {n8n: {image: 'n8nio/n8n:2.41.1'}}")
    Path("workflows").mkdir()
    Path("workflows/all.json").write_text(json.dumps(FAULTY_WORKFLOWS))
    Path("ours.toml").write_text(read_code_blocks(ROOT / "docs/procedures.md", "toml")[0])
    Path("allowed_signers").touch()


def replace_target(args):
    """The same command, with a recording in place of the servers that it names."""
    retained, rest = [], iter(args)
    for arg in rest:
        if not TARGET_FLAG.fullmatch(arg):
            retained.append(arg)
        elif arg != "--docker":
            next(rest)
    return args if retained == args else [*retained, "--replay", str(get_recording_path("switch"))]


@pytest.mark.parametrize("args", OTHERS, ids=" ".join)
def test_a_command_in_the_manual_runs(args, example_files, monkeypatch, capsys):
    namespace = build_parser(args[:1]).parse_args(args)
    if getattr(namespace, "save", False) or args[:2] in (
        ["checklist", "sign"],
        ["checklist", "bind"],
    ):
        record = get_flag_value("--record", args) or args[2]
        copy_example(record)
        assert main(["checklist", "reopen", record, "--name", "lab", "--reason", "a test"]) == 0
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO(Path("compose.yaml").read_bytes()))
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setattr("advisor.tui.app.run_app", open_and_quit)
    assert main(replace_target(args)) in (0, 1, 3), capsys.readouterr().err


def open_and_quit(launch):
    async def run():
        async with run_app(launch=launch) as ui:
            connection = "production · live" if launch.target.stack else "not connected"
            state = "saving" if launch.recording_path else connection
            await ui.wait_for_text("RECORDING" if launch.target.replay else state)

    asyncio.run(run())
    return 0


def get_flag_value(flag, args):
    return args[args.index(flag) + 1] if flag in args else None


def read_saved_evidence(args):
    return read_record(Path(get_flag_value("--record", args)))[0].measurements


@pytest.fixture
def production(database, redis_server):
    """The manual's `--stack production`, with a backup of it."""
    tables = fill_source(database)
    fill_history(tables, 50)
    database.run_tool("pg_dump", "-Fc", "-f", "n8n.dump")
    stack = SimpleNamespace(profile={"postgres": database.url, "redis": redis_server.url})
    write_profile(PROFILE, production=stack)
    return stack


@pytest.mark.parametrize("args", RESTORES, ids=" ".join)
def test_a_restore_in_the_manual_passes(args, production, new_database, monkeypatch, capsys):
    scratch = new_database("n8n_scratch")
    # The URL stays as it is shown: libpq's variables redirect it to the test's own server.
    assert get_flag_value("--into", args) == "postgres://postgres@localhost/n8n_scratch"
    monkeypatch.setenv("PGHOSTADDR", scratch.host)
    monkeypatch.setenv("PGPORT", str(scratch.port))
    monkeypatch.setenv("PGPASSWORD", scratch.password)
    assert main(args) == 0, capsys.readouterr()
    assert scratch.fetch_value("SELECT count(*) FROM credentials_entity") == 1
    assert "restore-drill" in read_saved_evidence(args)


@pytest.mark.parametrize("args", LOADS, ids=" ".join)
def test_a_load_in_the_manual_passes(args, production, start, new_database, monkeypatch, capsys):
    staging = start(FakeN8n(new_database(), start(Redis())))
    write_profile(PROFILE, production=production, staging=staging)
    Path("order.json").write_text('{"id": 1}')
    Path("login.txt").write_text("Authorization: Bearer lab\n")
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    shorter = ["--minutes", "0.05"] * ("--busiest" in args)
    assert main([*args, *shorter]) == 0, capsys.readouterr()
    assert len(staging.calls) >= int(get_flag_value("--calls", args) or 2)
    assert "--record" not in args or "load-drill" in read_saved_evidence(args)


@pytest.mark.parametrize("args", WATCHES, ids=" ".join)
def test_a_live_watch_in_the_manual_runs(args, production, redis_server, start, monkeypatch):
    """With --for, the stack is healthy. Without it, the watch ends because the queue is stuck."""
    if baseline := get_flag_value("--baseline", args):
        shutil.copy(get_recording_path("healthy"), baseline)
    start(FakeProcess(redis_server, "main"))
    monkeypatch.setattr("advisor.tui.app.run_app", open_and_quit)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    monkeypatch.setattr("os.get_terminal_size", lambda *_: os.terminal_size((80, 24)))
    if "--for" in args:
        start(FakeProcess(redis_server))
        assert main([*args, "--for", "1s"]) == 0
    elif {"--headless", "--record"} & set(args):
        add_jobs(redis_server.create_client(), [1, 2])
        assert main([*args, "--patience", "1s", "--every", "0.2s"]) == 1
    else:
        assert main(args) == 0
    assert "--record" not in args or read_saved_evidence(args)
    assert (
        "--save" not in args or Recording(Path(get_flag_value("--save", args))).name == "production"
    )


def test_the_commands_in_procedures_parse():
    rule_context = make_context(target=("--stack", "production"), record_path="record.toml")
    steps = (step for procedure in load_procedures().values() for step in procedure.steps)
    script = "\n".join(
        text for step in steps for _, text in evaluate_step(step, rule_context, {}).commands
    )
    commands = list(parse_commands(script))
    assert len(commands) > 10
    for args in commands:
        build_parser(args[:1]).parse_args(args)


def get_anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in get_anchors(target), f"{path}#{anchor}"


def test_the_example_record_verifies(capsys):
    assert main(["checklist", "verify", str(EXAMPLE)]) == 0
    assert "unchanged since lab sealed it" in capsys.readouterr().out


def test_the_example_procedure_loads(example_files):
    assert load_procedures([Path("ours.toml")])["cutover"].steps[-1].id == "ticket"
