"""Reads containers through the `docker` CLI, which has the user's context and credentials."""

import json
import subprocess
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from advisor.common.child_process import run_child
from advisor.common.errors import InputError
from advisor.models.deployment import HOST_NETWORK, ContainerUsage, Deployment, Mount, Origin
from advisor.models.settings import parse_version
from advisor.sources.deployment.container import DOCKER_GRACE_S, Container, ContainerSet, Port
from advisor.sources.deployment.entrypoint import is_official
from advisor.sources.deployment.shell import parse_http_probe
from advisor.sources.deployment.source_text import SourceText
from advisor.sources.deployment.units import parse_size, parse_uint
from advisor.sources.docker.labelled_files import get_label
from advisor.sources.errors import ProbeError
from advisor.sources.source import ReadRequest, Source

type _Inspected = Mapping[str, Any]

_TIMEOUT_S = 15


def read_docker() -> list[ContainerSet]:
    """A source for each Compose project, and one for the containers outside any."""
    ids = _run_docker("ps", "--all", "--quiet").split()
    # A container removed between the two calls makes `inspect` fail, but it shows the others.
    inspected = json.loads(_run_docker("inspect", *ids, allow_partial=True)) if ids else []
    projects: defaultdict[str, list[_Inspected]] = defaultdict(list)
    for details in sorted(inspected, key=lambda item: (not _is_running(item), item["Name"])):
        if _get_compose_label(details, "oneoff") != "True":
            projects[_get_compose_label(details, "project")].append(details)
    address = _run_docker("context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
    is_local = address.startswith(("unix:", "npipe:"))
    return [_build_source(name, members, is_local) for name, members in projects.items()]


class UsageSource(Source[tuple[ContainerUsage, ...]]):
    """The CPU and memory of a deployment's containers. A read takes about a second."""

    label = "docker stats"

    def __init__(self, deployment: Deployment) -> None:
        servers = (*deployment.redis, *deployment.postgres)
        services = (*deployment.processes, *deployment.runners, *servers)
        self._services = {name: service.name for service in services for name in service.containers}

    def read(self, request: ReadRequest) -> tuple[ContainerUsage, ...]:
        try:
            output = _run_docker("stats", "--no-stream", "--format", "{{json .}}")
        except InputError as error:
            raise ProbeError("failed", str(error)) from None
        usages = []
        for row in map(json.loads, output.splitlines()):
            if (name := row["Name"]) in self._services and row["CPUPerc"] != "--":
                used, _, limit = row["MemUsage"].partition(" / ")
                memory = parse_size(used) or 0, parse_size(limit) or 0
                cpu = float(row["CPUPerc"].rstrip("%"))
                usages.append(ContainerUsage(name, self._services[name], cpu, *memory))
        return tuple(usages)


def _run_docker(*args: str, allow_partial: bool = False) -> str:
    try:
        result = run_child(["docker", *args], timeout=_TIMEOUT_S)
    except OSError as error:
        raise InputError(f"--docker needs the docker command: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise InputError(f"docker {args[0]} gave no answer in {_TIMEOUT_S} s") from None
    if result.returncode and not (allow_partial and result.stdout.strip()):
        raise InputError(f"docker {args[0]} failed: {result.stderr.strip()[:300]}")
    return result.stdout


def _get_compose_label(inspected: _Inspected, name: str) -> str:
    return get_label(inspected["Config"].get("Labels") or {}, name)


def _is_running(inspected: _Inspected) -> bool:
    return bool(inspected.get("State", {}).get("Running", True))


def _build_source(project: str, members: Sequence[_Inspected], is_local: bool) -> ContainerSet:
    # Replicas that differ, as during an upgrade, are evaluated separately.
    by_key: dict[tuple[object, ...], Container] = {}
    for member in members:
        container, variables = _build_container(member, is_local), member["Config"].get("Env") or ()
        key = (container.name, member["Image"], *sorted(variables), *container.command)
        if first := by_key.get(key):
            first.running |= container.running
            first.stopped += container.stopped
            first.hosts += container.hosts
            first.ports += container.ports if container.running else []
            first.replicas = len(first.running)
        else:
            by_key[key] = container
    containers = list(by_key.values())
    if not project and any(member.running for member in containers if is_official(member)):
        # Outside Compose nothing associates a stopped container with the running stack.
        containers = [member for member in containers if member.running]
    return ContainerSet(
        kind="docker", name=project, files=[], containers=containers, is_local=is_local
    )


def _build_container(inspected: _Inspected, is_local: bool) -> Container:
    config, host = inspected["Config"], inspected["HostConfig"]
    name = inspected["Name"].lstrip("/")
    origin = Origin(f"container {name}")

    def make_texts(args: Sequence[str] | None) -> list[SourceText]:
        return [SourceText(arg, origin) for arg in args or ()]

    networks = (inspected["NetworkSettings"].get("Networks") or {}).values()
    address = next((item["IPAddress"] for item in networks if item.get("IPAddress")), "")
    aliases = [alias for item in networks for alias in item.get("Aliases") or ()]
    mode, is_running = host.get("NetworkMode", ""), _is_running(inspected)
    # A stopped container has only its requested port bindings.
    ports = inspected["NetworkSettings"].get("Ports") if is_running else host.get("PortBindings")
    service, labels = _get_compose_label(inspected, "service"), config.get("Labels") or {}
    is_shared = mode == HOST_NETWORK or mode.startswith("container:")
    container = Container(
        name=service or name,
        origin=origin,
        image=SourceText(config["Image"], origin),
        entrypoint=make_texts(config.get("Entrypoint")),
        command=make_texts(config.get("Cmd")),
        variables={
            key: SourceText(value, origin)
            for key, equals, value in (line.partition("=") for line in config.get("Env") or ())
            if equals
        },
        labels={key: SourceText(value, origin) for key, value in labels.items()},
        hosts=list(filter(None, (name, service, address, *aliases))),
        network=mode if is_shared else f"container:{inspected['Id']}",
        ports=[
            Port(number, parse_uint(binding["HostPort"]), binding["HostIp"])
            for port, bindings in (ports or {}).items()
            for binding in bindings or ()
            if (number := parse_uint(port.partition("/")[0]))
        ],
        memory_limit=host.get("Memory") or None,
        stop_grace_s=DOCKER_GRACE_S if (grace := config.get("StopTimeout")) is None else grace,
        replicas=int(is_running),
        running={name: address} if is_running else {},
        stopped=[] if is_running else [name],
    )
    if (grace or 0) < 0:
        container.stop_grace_s = float("inf")
    version = labels.get("org.opencontainers.image.version", "")
    is_n8n = is_official(container) or labels.get("org.opencontainers.image.title") == "n8n"
    container.version = version if is_n8n and parse_version(version) else None
    for mount in inspected.get("Mounts") or ():
        anonymous = len(mount.get("Name", "")) == len(inspected["Id"])
        container.mounts.append(Mount(mount["Source"], mount["Destination"], not anonymous))
        if is_local and mount["Source"]:
            container.binds[mount["Destination"]] = mount["Source"]
    test = make_texts((config.get("Healthcheck") or {}).get("Test"))
    container.probes = parse_http_probe(test, "health", container)
    return container
