"""The base class of platforms, which covers host processes and containers outside Compose."""

import shlex
from functools import cached_property
from typing import Literal

from advisor.analysis.engine.context import CommandForm
from advisor.analysis.engine.missing_value import MissingValueError, NotApplicableError
from advisor.analysis.install import list_installs
from advisor.common.formatting import format_count
from advisor.models.deployment import Deployment, Process, Role, Server, Service

type ControlVerb = Literal["start", "resume", "stop", "restart"]
"""`start` and `restart` apply changed settings; `resume` starts existing containers unchanged."""

NO_DEPLOYMENT = "the deployment: give --docker or --from"
ROLE_NAMES: dict[Role, str] = {"main": "main", "worker": "worker", "webhook": "webhook processor"}


def select_processes(deployment: Deployment, role: Role) -> list[Process]:
    """A worker whose command makes it a main is still the service to restart as a worker."""
    processes = deployment.processes
    return [process for process in processes if (process.meant_as or process.role) == role]


class Platform:
    """Each method returns a complete command, quoted for a POSIX shell, or raises."""

    form: CommandForm = "plain"

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment

    @cached_property
    def _mains_of_installs(self) -> list[str]:
        desired = self.deployment.desired
        if len(desired.mains) < 2:
            return []
        return [install.mains[0].name for install in list_installs([desired]) if install.mains]

    def require_one_install(self) -> None:
        if len(names := self._mains_of_installs) > 1:
            raise MissingValueError(
                f"which n8n is meant: {', '.join(names)} each have their own database"
            )

    def get_processes(self, role: Role) -> list[Process]:
        """One per service: its definition in the files, or else that of its container."""
        deployment = self.deployment
        if not deployment.processes:
            raise MissingValueError(NO_DEPLOYMENT)
        self.require_one_install()
        by_name: dict[str, Process] = {}
        for source in (deployment.desired, deployment):
            for process in select_processes(source, role):
                by_name.setdefault(process.name, process)
        if by_name:
            return list(by_name.values())
        if role == "webhook" and not deployment.partial:
            raise NotApplicableError("the deployment has no webhook processor")
        reason = f"the name of the {ROLE_NAMES[role]}: the deployment has none"
        if role == "worker" and deployment.desired.dormant_workers:
            names = ", ".join(deployment.desired.dormant_workers)
            reason = f"the profile of {names}: set COMPOSE_PROFILES"
        elif role == "worker" and self.form == "compose":
            reason += ". `n8n-advisor write` adds workers from a plan"
        raise MissingValueError(reason)

    def get_containers(self, name: str) -> list[str]:
        """The running containers of the service `name`, then the stopped ones."""
        return self._containers_by_service.get(name, [])

    @cached_property
    def _containers_by_service(self) -> dict[str, list[str]]:
        deployment = self.deployment
        services = (*deployment.processes, *deployment.runners, *deployment.servers)
        containers: dict[str, list[str]] = {}
        for service in services:
            containers.setdefault(service.name, []).extend(service.containers)
        for service in services:
            containers[service.name].extend(service.stopped_containers)
        return containers

    def control(self, verb: ControlVerb, role: Role) -> str:
        containers = self._require_containers(role)
        if verb == "restart":
            raise MissingValueError(
                f"the `docker run` command of {containers[0]}: a restart keeps the old settings"
            )
        return shlex.join(["docker", "stop" if verb == "stop" else "start", *containers])

    def scale_workers(self, total: int, *, recreate: bool = False) -> str:
        raise MissingValueError(
            f"a Compose project or manifests, to run {format_count(total, 'worker')} in all: "
            "give --docker or --from"
        )

    def read_logs(self, role: Role) -> str:
        containers = self._require_containers(role)
        return "; ".join(shlex.join(["docker", "logs", "--tail=100", name]) for name in containers)

    def execute(self, service: Service, *args: str, stdin: bool = False) -> str:
        """Runs `args` where `service` runs. Outside a container, that is its own host."""
        containers = self.get_containers(service.name)
        prefix = ["docker", "exec", *["-i"] * stdin, containers[0]] if containers else []
        return shlex.join([*prefix, *args])

    def start_server(self, server: Server) -> str:
        if containers := self.get_containers(server.name):
            return shlex.join(["docker", "start", *containers])
        raise NotApplicableError(f"{server.name} is not a container")

    def _require_containers(self, role: Role) -> list[str]:
        names = [process.name for process in self.get_processes(role)]
        if containers := [container for name in names for container in self.get_containers(name)]:
            return containers
        raise MissingValueError(
            f"what runs the {ROLE_NAMES[role]}, such as a systemd unit: "
            "a .env file does not name it"
        )
