"""Each server is frozen, firewalled and restarted under a running TUI."""

from datetime import UTC, datetime, timedelta

import pytest

from advisor.tui.status import format_stack_status
from tests.lab.http_server import WebServer
from tests.lab.postgres import Postgres
from tests.lab.tables import create_tables
from tests.lab.tcp_proxy import TcpProxy
from tests.tui.driver import run_app

HEALTHY = {"Redis": "Redis ✓ read", "Database": "Database ✓ read", "n8n": "n8n ✓ ready"}


@pytest.fixture(autouse=True)
def _shorten_poll_interval(monkeypatch):
    monkeypatch.setattr("advisor.actions.poller.POLL_S", 0.2)


def iter_faults(server, tunnel):
    """Yields (inject, recover). The fake n8n is not a process, so its proxy simulates a stop."""
    yield tunnel.hang, tunnel.resume
    if isinstance(server, WebServer):
        yield tunnel.drop, tunnel.resume
    else:
        yield server.stop, server.start
        yield server.freeze, server.thaw


@pytest.mark.parametrize("name", HEALTHY)
async def test_the_app_keeps_running_and_shows_no_stale_healthy_status(name, start, redis_server):
    postgres = start(Postgres())
    main = start(WebServer(lambda _: (200, '{"status":"ok"}')))
    servers = {"Redis": redis_server, "Database": postgres, "n8n": main}
    tunnels = {label: start(TcpProxy(server.port)) for label, server in servers.items()}
    database = create_tables(postgres.create_database()).location
    target = {
        "--redis": redis_server.build_url(port=tunnels["Redis"].port),
        "--postgres": database.copy_with(port=tunnels["Database"].port).url,
        "--n8n": main.url.replace(str(main.port), str(tunnels["n8n"].port)),
    }
    others = [status for label, status in HEALTHY.items() if label != name]
    async with run_app(*(arg for pair in target.items() for arg in pair)) as ui:
        await ui.wait_for_text(*HEALTHY.values())
        for inject_fault, recover in iter_faults(servers[name], tunnels[name]):
            inject_fault()
            await ui.wait_for_text(f"{name} ✗", *others)
            await ui.press("j")
            assert ui.app.screen.query_one("Menu").current_id == "sizing"
            await ui.press("k")
            recover()
            await ui.wait_for_text(*HEALTHY.values())


async def test_the_top_bar_reports_a_stale_sample(redis_server):
    async with run_app("--redis", redis_server.url) as ui:
        await ui.wait_for_text("production · live")
        later = datetime.now(UTC) + timedelta(minutes=5)
        assert "OLD: seen 5 min ago" in format_stack_status(ui.app.session, later).plain
