import json
import os
from pathlib import Path

import pytest

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.deployment.runner import run_deployment_rules
from advisor.common.errors import InputError
from advisor.sources.deployment.endpoints import resolve_endpoints
from advisor.sources.discovery.source import read_containers
from tests.deployments.build import (
    IMAGE,
    REDIS,
    SETTINGS,
    make_workload,
    write_compose,
    write_file,
    write_manifests,
)
from tests.lab.redis import Redis


def open_discovered(*paths, docker=False):
    return open_stack(TargetOptions(from_paths=tuple(map(Path, paths)), docker=docker))


def read_endpoints(*paths, docker=False):
    return resolve_endpoints(
        read_containers(TargetOptions(from_paths=tuple(map(Path, paths)), docker=docker))
    )


def test_published_ports_connect_the_probes(start, database):
    redis, settings = start(Redis(password="p@ss#w%rd$")), dict(database.env)
    write_file(".env", "PASSWORD='p@ss#w%rd$'")
    port = settings.pop("DB_POSTGRESDB_PORT")
    write_compose(
        settings | {"DB_POSTGRESDB_HOST": "db", "QUEUE_BULL_REDIS_PASSWORD": "${PASSWORD}"},
        redis={"ports": [f"127.0.0.1:{redis.port}:6379"]},
        db={"ports": [{"target": 5432, "published": str(port)}]},
    )
    stack = open_stack(TargetOptions(from_paths=(Path(),)))
    snapshot = stack.take_snapshot()
    stack.close()
    assert snapshot.redis.db == 0
    assert snapshot.postgres.max_connections > 0
    assert "p@ss" not in repr(stack.deployment)


def test_an_unreachable_server_has_a_hint():
    unavailable = read_endpoints(write_compose()).unavailable
    assert "--docker" in unavailable["redis"].detail
    assert "--postgres" in unavailable["postgres"].detail
    assert (
        "kubectl port-forward svc/redis 6379"
        in read_endpoints(write_manifests(make_workload("a"))).unavailable["redis"].detail
    )
    unresolved = read_endpoints(write_compose({"QUEUE_BULL_REDIS_HOST": "${HOST}"}))
    assert "QUEUE_BULL_REDIS_HOST" not in unresolved.variables


def test_sqlite_in_a_mounted_directory():
    write_file("data/database.sqlite", "")
    write_compose(worker=None, main={"DB_TYPE": None, "volumes": ["./data:/home/node/.n8n"]})
    discovery = read_endpoints(".")
    assert discovery.sqlite == Path("data/database.sqlite")
    assert "DB_POSTGRESDB_HOST" not in discovery.variables


def test_one_env_file_for_each_process():
    local = SETTINGS | {"QUEUE_BULL_REDIS_HOST": "localhost", "DB_POSTGRESDB_HOST": "127.0.0.1"}
    lines = "\n".join(f"export {name}={value}" for name, value in local.items())
    write_file("main.env", f"{lines}\nN8N_PORT=7000\nN8N_VERSION=2.41.1")
    write_file("worker-1.env", f"{lines}\nQUEUE_HEALTH_CHECK_PORT=7001")
    write_file(
        "b.env", f"# n8n-advisor: command n8n worker --concurrency=7\n{lines}\nN8N_ENCRYPTION_KEY=b"
    )
    for paths in (["."], ["b.env", "main.env", "worker-1.env"]):
        deployment, urls = open_discovered(*paths).deployment, read_endpoints(*paths).urls
        assert urls["main"] == ["http://127.0.0.1:7000"]
        assert urls["worker"] == ["http://127.0.0.1:5678", "http://127.0.0.1:7001"]
        assert [worker.concurrency for worker in deployment.workers] == [7, None]
        assert [
            (finding.rule, finding.subject) for finding in run_deployment_rules(deployment).findings
        ] == [("key-differs", "b")]


def test_a_path_must_hold_one_deployment():
    with pytest.raises(InputError, match="no n8n"):
        open_discovered(".")
    write_compose(file="a/compose.yaml")
    write_compose(file="b/compose.yaml")
    with pytest.raises(InputError, match="several deployments"):
        open_discovered(".")
    write_compose()
    assert open_discovered(".").deployment.files == ("compose.yaml",)


def build_container(
    number, service, image, command=(), env=None, project="flows", version="2.41.1"
):
    labels = {"com.docker.compose.project": project, "com.docker.compose.service": service}
    return {
        "Id": f"{number:064}",
        "Name": f"/{project}-{service}-{number}",
        "Image": f"sha256:{image}{version}",
        "Config": {
            "Image": image,
            "Entrypoint": ["tini", "--", "/docker-entrypoint.sh"] if env else None,
            "Cmd": list(command) or None,
            "Env": [f"{name}={value}" for name, value in (env or {}).items()],
            "Labels": labels | {"org.opencontainers.image.version": version},
            "StopTimeout": 45,
        },
        "HostConfig": {"NetworkMode": "flows_default", "Memory": 0},
        "NetworkSettings": {"Networks": {"net": {"IPAddress": f"192.0.2.{number}"}}, "Ports": {}},
        "Mounts": [{"Name": "data", "Source": f"/volumes/{number}", "Destination": "/data"}],
    }


STACK = [
    build_container(1, "n8n", IMAGE, env=SETTINGS),
    build_container(2, "worker", IMAGE, ["worker"], SETTINGS),
    build_container(3, "worker", IMAGE, ["worker"], SETTINGS),
    build_container(4, "redis", "redis:8", REDIS.split()),
    build_container(5, "db", "postgres:17"),
]


@pytest.fixture
def docker(monkeypatch, tmp_path):
    """A fake `docker` command, which prints canned output in the real format."""
    script = write_file("bin/docker", f'#!/bin/sh\ncat "{tmp_path}/$1.txt"\n')
    Path(script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def set_containers(containers, engine="unix:///engine.sock"):
        write_file("ps.txt", "\n".join(container["Id"] for container in containers))
        write_file("inspect.txt", json.dumps(containers))
        write_file("context.txt", engine)

    return set_containers


def test_running_containers(docker):
    docker(STACK)
    stack, discovery = open_discovered(docker=True), read_endpoints(docker=True)
    assert discovery.variables["QUEUE_BULL_REDIS_HOST"] == "192.0.2.4"
    assert discovery.variables["DB_POSTGRESDB_HOST"] == "192.0.2.5"
    assert discovery.urls["worker"] == ["http://192.0.2.2:5678", "http://192.0.2.3:5678"]
    assert (
        stack.deployment.workers[0].replicas,
        run_deployment_rules(stack.deployment).findings,
    ) == (2, ())
    row = {"Name": "flows-worker-2", "CPUPerc": "150.5%", "MemUsage": "1.5GiB / 2GiB"}
    write_file("stats.txt", json.dumps(row))
    (usage,) = stack.load_fact("usage")
    assert (usage.service, usage.cpu_percent, usage.memory_bytes) == ("worker", 150.5, 3 * 2**29)


def test_a_replica_on_an_older_version(docker):
    docker([*STACK, build_container(6, "worker", IMAGE, ["worker"], SETTINGS, version="2.40.0")])
    (finding,) = run_deployment_rules(open_discovered(docker=True).deployment).findings
    assert (finding.rule, finding.file) == ("version-differs", "container flows-worker-6")


def test_a_remote_engine_gives_no_addresses(docker):
    docker(STACK, engine="ssh://host.example")
    discovery = read_endpoints(docker=True)
    assert (discovery.urls["main"], set(discovery.unavailable)) == ([], {"redis", "postgres"})


def test_several_projects_or_none(docker, monkeypatch):
    docker([])
    with pytest.raises(InputError, match="no running container"):
        open_discovered(docker=True)
    docker([*STACK, build_container(7, "n8n", IMAGE, env=SETTINGS, project="test")])
    with pytest.raises(InputError, match="flows, test"):
        open_discovered(docker=True)
    monkeypatch.setenv("COMPOSE_PROJECT_NAME", "test")
    assert open_discovered(docker=True).deployment.name == "test"
