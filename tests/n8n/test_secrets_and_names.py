"""Every command and screen, on a stack whose secrets are markers and whose names are hostile."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest
from markdown_it import MarkdownIt

from advisor.procedures.step_evaluation import evaluate_step
from advisor.sources.recording import Recording
from advisor.tui.screen_registry import SCREENS
from tests.cli.run import run_cli
from tests.lab.n8n import ENCRYPTION_KEY, N8n
from tests.lab.redis import Redis
from tests.lab.workflows import CALL_URL, build_chain, make_node, make_webhook
from tests.tui.driver import run_app

pytestmark = pytest.mark.n8n

MARKER = "MARKER7f3a"
PASSWORD = f"{MARKER}@#$%:/{MARKER}"
MARKUP = "[red]x[/]"
NAME = f"{MARKUP} **b** |`id` $(touch pwned) '\"; \x1b[2J"
COMPOSE = f"""
services:
  n8n:
    image: n8nio/n8n:2.41.1
    environment:
      EXECUTIONS_MODE: queue
      N8N_ENCRYPTION_KEY: {MARKER}-one
      N8N_ENCRYPTON_KEY: {MARKER}-misspelt
      N8N_RUNNERS_AUTH_TOKEN: {MARKER}
      DB_TYPE: postgresdb
      DB_POSTGRESDB_PASSWORD: ${{UNSET:-{MARKER}}}
      QUEUE_BULL_REDIS_HOST: redis
      QUEUE_BULL_REDIS_PASSWORD: {MARKER}-a
      WEBHOOK_URL: https://user:{MARKER}@n8n.example.com/
  worker:
    image: n8nio/n8n:2.41.1
    command: worker
    environment: [N8N_ENCRYPTION_KEY={MARKER}-other, QUEUE_BULL_REDIS_PASSWORD={MARKER}-b]
  redis:
    image: redis:7
    command: redis-server --requirepass {MARKER}-c
"""


@pytest.fixture(scope="module")
def stuck():
    """One slot, held by the hostile workflow, with more of it waiting."""
    with N8n(workers=1, concurrency=1, redis=Redis(password=PASSWORD)) as lab:
        header = {"parameters": [{"name": "Authorization", "value": MARKER}]}
        charge = make_node(
            NAME, "httpRequest", 4.2, method="POST", sendHeaders=True, headerParameters=header
        )
        charge["parameters"]["url"] = f"{lab.delay_server.url}/v1/charges?seconds=0&key={MARKER}"
        charge |= {"retryOnFail": True, "onError": "continueRegularOutput"}
        lab.publish(build_chain("hostile", "Hostile", make_webhook("hostile"), CALL_URL, charge))
        rename = "UPDATE workflow_entity SET name = %s WHERE id = 'hostile'"
        lab.database.execute(rename, [NAME])
        lab.call_concurrently(3, kind="hostile", token=MARKER)
        lab.drain()
        lab.call_concurrently(4, 600, kind="hostile", token=MARKER)
        lab.wait_for(running=1, new=3)
        yield lab


@pytest.fixture
def target(stuck):
    Path("compose.yaml").write_text(COMPOSE)
    guarded = stuck.url.replace("://", f"://user:{quote(PASSWORD, safe='')}@")
    return ["--redis", stuck.redis.url, "--postgres", stuck.database.url, "--n8n", guarded]


def assert_harmless(text, lab):
    for secret in (MARKER, ENCRYPTION_KEY, lab.database.password):
        assert secret not in text, re.search(f".*{re.escape(secret)}.*", text)[0]
    assert "\x1b" not in text
    assert not re.search("Traceback|a fault in n8n-advisor", text), text


def test_no_command_leaks_a_secret_or_lets_a_name_act(stuck, target):
    both = [*target, "--from", "compose.yaml"]
    wrong = [
        f"--redis=redis://:{MARKER}@127.0.0.1:{stuck.redis.port}",
        f"--postgres=postgres://x:{MARKER}@",
    ]
    save = ["--record", "record.toml"]
    first = [
        ["advise", *both, *save, "--save"],
        ["watch", *both, *save, "--for", "3s", "--with-history", "--save", "seen.n8nrec"],
    ]
    printing = [
        *([command, *target] for command in ("advise", "size", "history", "diagnose", "workflows")),
        *([command, "--replay", "seen.n8nrec"] for command in ("diagnose", "watch", "check")),
        ["retention", *target],
        ["place", *target, "--workflow", "hostile"],
        ["check", "compose.yaml", *target],
        ["write", "--from", "compose.yaml", "--workers", 2, "--concurrency", 10],
        ["checklist", "export", "cutover", *both],
        ["checklist", "show", "record.toml"],
        ["checklist", "verify", "record.toml", *both],
    ]
    refused = [
        ["diagnose", wrong[0]],
        ["size", wrong[1] + f"127.0.0.1:{stuck.postgres.port}/n8n"],
        ["size", wrong[1] + "[bad"],
        ["drill", "load", *target, "--yes"],
        ["drill", "restore", "compose.yaml", "--into", stuck.database.url, *target],
        ["check", "compose.yaml", "--format", "sarif"],
    ]
    formats = ("text", "json", "markdown")
    runs = [*([*args, "--format", form] for args in printing for form in formats), *refused]
    with ThreadPoolExecutor(3) as pool:
        results = [run_cli(*args) for args in first]
        results += pool.map(lambda args: run_cli(*args), runs)

    named = set()
    for args, result in zip([*first, *runs], results, strict=True):
        assert result.stdout or args in refused, (args, result.stderr)
        assert_harmless(result.stdout + result.stderr, stuck)
        if args[-1] == "markdown":
            assert "<strong>b</strong>" not in MarkdownIt().render(result.stdout)
        elif MARKUP in result.stdout:
            named.add(args[0])
    assert named >= {"diagnose", "history", "check", "workflows", "place"}

    recording = Recording(Path("seen.n8nrec"))
    carried = [
        recording.get_samples(60),
        recording.deployment,
        recording.read_fact("history"),
        recording.read_fact("workflows"),
    ]
    assert_harmless(repr(carried) + Path("record.toml").read_text(), stuck)


async def test_no_screen_leaks_a_secret_or_lets_a_name_act(stuck, target):
    screens, commands = {}, []
    async with run_app(*target, "--from", "compose.yaml", size=(200, 100)) as ui:
        session = ui.app.session
        session.poller.request_facts("history", "workflows", "storage")
        await ui.wait_until(lambda: not session.poller.progress and len(session.poller.samples) > 2)
        for screen_id in [*SCREENS, "procedure:rollback", "procedure:stuck-in-queued"]:
            await ui.navigate_to(screen_id)
            screens[screen_id] = ui.text
            commands += [command.text for command in ui.app.screen.list_commands()]
            await ui.press("escape")
        for procedure in session.procedures.values():
            for step in procedure.steps:
                evaluation = evaluate_step(step, session.get_context(), {})
                screens[f"{procedure.id}/{step.id}"] = repr(evaluation.evidence)
                commands += [text for _, text in evaluation.commands]
                suggested = [
                    command for result in evaluation.results.values() for command in result.commands
                ]
                commands += map(str, suggested)

    records = [path.read_text() for path in Path().glob("n8n-*.toml")]
    assert records
    for text in (*screens.values(), *commands, *records):
        assert_harmless(text, stuck)
    named = {screen_id for screen_id, text in screens.items() if MARKUP in text}
    assert named >= {"diagnose", "load", "workflows", "placement", "isolation"}
    for command in commands:
        assert "$(touch" not in re.sub("'[^']*'", "", command), command
