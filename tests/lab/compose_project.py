"""A Compose project in a directory, on the engine of the `docker_engine` fixture."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import httpx

from tests.lab.docker_engine import STATE_DIRECTORY
from tests.lab.instance import READY_LINE
from tests.lab.process import wait_until

_LABEL = "com.docker.compose"


def run_docker(*arguments):
    """The output of `docker`, which is the lab's own and never the developer's."""
    if str(STATE_DIRECTORY) not in os.environ.get("DOCKER_HOST", ""):
        raise RuntimeError("DOCKER_HOST is not the lab's engine: use the docker_engine fixture")
    result = subprocess.run(["docker", *arguments], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, f"docker {' '.join(arguments)}: {result.stderr}"
    return result.stdout


class ComposeProject:
    """`with ComposeProject(directory)` removes its containers, networks and volumes on exit.

    It owns every project that Compose runs from `directory` or below, whatever the project name.
    """

    def __init__(self, directory):
        self.directory = Path(directory).resolve()
        self._earlier_projects = _list_project_names("network") | _list_project_names("volume")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()

    def run_shell(self, command, stdin=None, check=True, timeout=300):
        """Runs `command` verbatim in bash, without a terminal. Returns a CompletedProcess."""
        with subprocess.Popen(
            ["bash", "-c", command],
            cwd=self.directory,
            stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as shell:
            try:
                stdout, stderr = shell.communicate(stdin, timeout)
            except BaseException as error:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
                if isinstance(error, subprocess.TimeoutExpired):
                    error.add_note(f"stdout: {error.stdout!r}\nstderr: {error.stderr!r}")
                raise
        if check and shell.returncode:
            raise AssertionError(f"exit status {shell.returncode}: {command}\n{stdout}{stderr}")
        return subprocess.CompletedProcess(command, shell.returncode, stdout, stderr)

    def inspect_service(self, service):
        """`docker inspect` of each container of `service`, stopped ones included, by name."""
        filters = [f"{_LABEL}.service={service}", f"{_LABEL}.oneoff=False"]
        ids = self._list_containers(*filters)
        containers = json.loads(run_docker("inspect", *ids)) if ids else []
        return sorted(containers, key=lambda container: container["Name"])

    def get_container_address(self, service, index=0):
        """The IP address of a replica. A restart can change it."""
        containers = self.inspect_service(service)
        if index >= len(containers) or not (address := _get_address(containers[index])):
            raise LookupError(f"service {service} has no running container at index {index}")
        return address

    def read_logs(self, service):
        return "".join(
            self.run_shell(f"docker logs {container['Id']} 2>&1").stdout
            for container in self.inspect_service(service)
        )

    def wait_until_ready(self, service, timeout=180):
        """Waits for every replica of an n8n service: main, a worker or a webhook processor."""

        def is_service_ready():
            containers = self.inspect_service(service)
            if not containers:
                raise LookupError(f"service {service} has no container")
            if any(container["State"]["Status"] == "exited" for container in containers):
                raise RuntimeError(f"service {service} exited")
            return all(map(_is_n8n_ready, containers))

        try:
            wait_until(is_service_ready, f"service {service} to be ready", timeout, interval=0.5)
        except (RuntimeError, TimeoutError) as error:
            error.add_note(self.read_logs(service)[-3000:])
            raise

    def remove(self):
        if ids := self._list_containers():
            run_docker("rm", "--force", "--volumes", *ids)
        # Volumes and networks have no directory label, and `down` leaves no container with one.
        other_projects = self._earlier_projects | _list_project_names("container", "--all")
        for kind in ("network", "volume"):
            for project_name in _list_project_names(kind) - other_projects:
                label_filter = f"--filter=label={_LABEL}.project={project_name}"
                run_docker(kind, "prune", "--force", label_filter)

    def _list_containers(self, *labels):
        template = f'{{{{.ID}}}}\t{{{{.Label "{_LABEL}.project.working_dir"}}}}'
        filters = [f"--filter=label={label}" for label in labels]
        listing = run_docker("ps", "--all", "--format", template, *filters)
        rows = [line.split("\t") for line in listing.splitlines()]
        return [row[0] for row in rows if Path(row[1]).is_relative_to(self.directory)]


def _list_project_names(kind, *options):
    template = f'{{{{.Label "{_LABEL}.project"}}}}'
    return set(run_docker(kind, "ls", *options, "--format", template).split())


def _get_address(container):
    networks = container["NetworkSettings"]["Networks"].values()
    return next((network["IPAddress"] for network in networks if network["IPAddress"]), None)


def _is_n8n_ready(container):
    """The log line follows webhook registration, and a worker need not serve /healthz."""
    if container["State"]["Status"] != "running":
        return False
    log = run_docker("logs", "--since", container["State"]["StartedAt"], container["Id"])
    if READY_LINE["worker"] in log:
        return True
    if not any(line in log for line in READY_LINE.values()):
        return False
    variables = dict(entry.partition("=")[::2] for entry in container["Config"]["Env"])
    url = f"http://{_get_address(container)}:{variables.get('N8N_PORT') or 5678}/healthz/readiness"
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False, verify=False).is_success
    return False
