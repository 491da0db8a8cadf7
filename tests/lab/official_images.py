"""Substitutes for the official images: the same names, users, entrypoints and paths."""

from tests.lab.docker_image import DEFAULT_PATH, Image
from tests.lab.docker_install import (
    DOCKER_CACHE,
    NODE_ROOT,
    POSTGRES_ROOT,
    REDIS_7_ROOT,
    REDIS_8_ROOT,
)
from tests.lab.install import Installation
from tests.lab.instance import OFFLINE

COMPILE_CACHE = DOCKER_CACHE / "compile-cache"
_NODE_ENVIRONMENT = {"NODE_ENV": "production", "N8N_RELEASE_TYPE": "stable", "SHELL": "/bin/sh"}
_NODE_SCRIPTS = {"/usr/local/lib/flush-compile-cache.cjs": "flush-compile-cache.cjs"}


def define_images():
    installation = Installation("2")
    mounts = _prepare_node_mounts(installation)
    return [
        _define_postgres_image(),
        _define_redis_image("redis:7", REDIS_7_ROOT, gid=999, volumes={"/data": {}}),
        _define_redis_image("redis:8-alpine", REDIS_8_ROOT, gid=1000, volumes=None),
        _define_n8n_image(installation.version, mounts),
        _define_runners_image(installation.version, mounts),
    ]


def _prepare_node_mounts(installation):
    node = installation.command[0]  # Raises if n8n is not installed.
    COMPILE_CACHE.mkdir(exist_ok=True)
    COMPILE_CACHE.chmod(0o1777)
    return [
        {"type": "bind", "source": str(source), "destination": path, "options": ["bind", access]}
        for source, path, access in [
            (node, "/usr/local/bin/node", "ro"),
            (installation.modules, "/usr/local/lib/node_modules", "ro"),
            (COMPILE_CACHE, "/var/cache/node", "rw"),
        ]
    ]


def _build_labels(title, version):
    return {"org.opencontainers.image.title": title, "org.opencontainers.image.version": version}


def _define_n8n_image(version, mounts):
    repositories = ["n8nio/n8n", "docker.n8n.io/n8nio/n8n"]
    offline = {name: value for name, value in OFFLINE.items() if not name.endswith("_ADDRESS")}
    return Image(
        [f"{repository}:{tag}" for repository in repositories for tag in (version, "latest")],
        NODE_ROOT,
        account=("node", 1000, 1000, "/home/node"),
        config={
            "Entrypoint": ["tini", "--", "/docker-entrypoint.sh"],
            "User": "node",
            "WorkingDir": "/home/node",
            "ExposedPorts": {"5678/tcp": {}},
            "Labels": _build_labels("n8n", version),
        },
        scripts={
            "/docker-entrypoint.sh": "n8n-entrypoint.sh",
            "/usr/local/bin/n8n": "n8n.sh",
            "/usr/local/bin/printenv": "printenv.sh",
            **_NODE_SCRIPTS,
        },
        owned_directories=["/home/node", "/home/node/.n8n"],
        environment=_NODE_ENVIRONMENT | offline,
        mounts=mounts,
    )


def _define_runners_image(version, mounts):
    launcher = "/usr/local/bin/task-runner-launcher"
    return Image(
        [f"n8nio/runners:{tag}" for tag in (version, "latest")],
        NODE_ROOT,
        account=("runner", 1000, 1000, "/home/runner"),
        config={
            "Entrypoint": ["tini", "--", launcher],
            "Cmd": ["javascript", "python"],
            "User": "runner",
            "WorkingDir": "/home/runner",
            "ExposedPorts": {"5680/tcp": {}},
            "Labels": _build_labels("n8n task runners", version),
        },
        scripts={launcher: "task-runner-launcher.cjs", **_NODE_SCRIPTS},
        owned_directories=["/home/runner"],
        environment=_NODE_ENVIRONMENT,
        mounts=mounts,
    )


def _define_postgres_image():
    data_directory = "/var/lib/postgresql/data"
    return Image(
        ["postgres:17", "pgvector/pgvector:pg17"],
        POSTGRES_ROOT,
        account=("postgres", 999, 999, "/var/lib/postgresql"),
        config={
            "Entrypoint": ["docker-entrypoint.sh"],
            "Cmd": ["postgres"],
            "Volumes": {data_directory: {}},
            "ExposedPorts": {"5432/tcp": {}},
            "StopSignal": "SIGINT",
        },
        scripts={"/usr/local/bin/docker-entrypoint.sh": "postgres-entrypoint.sh"},
        owned_directories=["/var/lib/postgresql", data_directory, "/run/postgresql"],
        environment={
            "PATH": f"{DEFAULT_PATH}:/usr/lib/postgresql/17/bin",
            "LANG": "en_US.utf8",
            "PG_MAJOR": "17",
            "PGDATA": data_directory,
        },
    )


def _define_redis_image(tag, root_filesystem, gid, volumes):
    return Image(
        [tag],
        root_filesystem,
        account=("redis", 999, gid, "/home/redis"),
        config={
            "Entrypoint": ["docker-entrypoint.sh"],
            "Cmd": ["redis-server"],
            "WorkingDir": "/data",
            "Volumes": volumes,
            "ExposedPorts": {"6379/tcp": {}},
        },
        scripts={
            "/usr/local/bin/docker-entrypoint.sh": "redis-entrypoint.sh",
            "/usr/local/bin/redis-server": "redis-server.sh",
        },
        owned_directories=["/data"],
        # Debian ships one binary, which selects its role by the name that it is called with.
        symlinks={"/usr/libexec/redis-server": "/usr/bin/redis-check-rdb"},
    )
