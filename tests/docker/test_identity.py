"""Two projects from one Compose file: recreating a container keeps each one's identity."""

import pytest

from advisor.analysis.identity import compare_stacks
from tests.identity_lab import identify_target
from tests.lab.process import wait_until

pytestmark = pytest.mark.docker

COMPOSE_FILE = """
services:
  redis:
    image: redis:8-alpine
  n8n:
    image: n8nio/n8n:2.41.1
    environment: {EXECUTIONS_MODE: queue, QUEUE_BULL_REDIS_HOST: redis}
"""


def test_a_recreated_or_stopped_project_is_the_same_stack(compose_project):
    (compose_project.directory / "compose.yaml").write_text(COMPOSE_FILE)

    def start_project(name):
        compose = f"docker compose -p {name}"
        compose_project.run_shell(f"{compose} create && {compose} start redis")
        wait_until(lambda: identify_target(docker=True, project=name).redis, f"{name}'s Redis")
        return identify_target(docker=True, project=name)

    production = start_project("production")
    compose_project.run_shell("docker compose -p production down")
    staging = start_project("staging")
    recreated = start_project("production")
    assert recreated.redis.address != production.redis.address
    assert compare_stacks(production, recreated).verdict == "same"
    assert compare_stacks(production, staging).verdict == "other"

    compose_project.run_shell("docker compose -p production stop")
    stopped = identify_target(docker=True, project="production")
    assert stopped.redis is None
    assert compare_stacks(recreated, stopped).verdict == "same"
    assert compare_stacks(staging, stopped).verdict == "other"
