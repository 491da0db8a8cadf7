import pytest
import redis

pytestmark = pytest.mark.docker

COMPOSE_FILE = """
services:
  redis:
    image: redis:8-alpine
    ports: ["127.0.0.1:16379:6379"]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 200ms}
  n8n:
    image: n8nio/n8n:2.41.1
    profiles: [manual]
"""


def test_containers_are_reachable_and_have_only_their_own_programs(compose_project):
    (compose_project.directory / "compose.yaml").write_text(COMPOSE_FILE)
    compose_project.run_shell("docker compose up --detach --wait")

    address = compose_project.get_container_address("redis")
    for host, port in [(address, 6379), ("127.0.0.1", 16379)]:
        with redis.Redis(host, port) as client:
            assert client.ping()

    script = "n8n --version; whoami; echo PING | nc -w 1 redis 6379; which bash curl psql redis-cli"
    command = "docker compose run --rm -T --entrypoint sh n8n"
    result = compose_project.run_shell(command, stdin=script, check=False)
    assert result.stdout.split() == ["2.41.1", "node", "+PONG"]
