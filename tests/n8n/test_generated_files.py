"""The settings and commands that `write` writes, on a real n8n."""

from pathlib import Path

import httpx
import pytest

from advisor.sources.compose.reader import read_compose
from tests.cli.run import run_cli
from tests.deployments.build import read_deployment, write_file
from tests.lab.n8n import ENCRYPTION_KEY, N8n
from tests.lab.redis import Redis
from tests.n8n.faults import REPLY_S

pytestmark = pytest.mark.n8n

PASSWORD = "written-redis-password"


def test_what_is_written_runs_a_job(start):
    lab = start(N8n("regular", autostart=False, redis=Redis(password=PASSWORD)))
    write_file(
        "compose.yaml",
        "services: {n8n: {image: 'n8nio/n8n:2.41.1', env_file: n8n.env, "
        "volumes: ['home:/home/node/.n8n']}}",
    )
    database = lab.database.env | {"DB_POSTGRESDB_HOST": "db"}
    write_file("n8n.env", "".join(f"{name}={value}\n" for name, value in database.items()))
    assert run_cli("write", "--workers", 2, "--concurrency", 6, "--to", ".").returncode == 0
    lines = Path("queue.env").read_text().replace("_KEY=", f"_KEY={ENCRYPTION_KEY}")
    lines = lines.replace("_TOKEN=", "_TOKEN=written-token")
    write_file(".env", lines.replace("_PASSWORD=", f"_PASSWORD={PASSWORD}"))
    services = {
        service.name: service for service in read_compose(read_deployment().files, {}).containers
    }

    def build_settings(service):
        """The generated settings, with local addresses and paths: there is no Compose here."""
        overrides = {
            "QUEUE_BULL_REDIS_HOST": lab.redis.host,
            "QUEUE_BULL_REDIS_PORT": lab.redis.port,
        }
        overrides["DB_POSTGRESDB_HOST"] = lab.database.env["DB_POSTGRESDB_HOST"]
        overrides["N8N_RUNNERS_BROKER_LISTEN_ADDRESS"] = "127.0.0.1"
        overrides["N8N_STORAGE_PATH"] = str(Path("storage").absolute())
        return dict.fromkeys(lab.env) | service.variables | overrides

    written = services["n8n-worker"]
    main = lab.start_main(build_settings(services["n8n"]), wait=False)
    worker = lab.spawn([str(arg) for arg in written.command], build_settings(written))
    main.wait_ready()

    assert lab.call("reply", REPLY_S).status_code == 200
    lab.wait_for(success=1)
    assert "Concurrency: 6" in worker.read_log()
    assert "Worker finished execution" in worker.read_log()
    assert httpx.get(worker.url + written.probes[0].path).status_code == 200
    assert "Invalid" not in main.read_log() + worker.read_log()
