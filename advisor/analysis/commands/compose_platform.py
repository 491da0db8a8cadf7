"""Builds the commands that control the services of a Compose project."""

import shlex
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import override

from advisor.analysis.commands.compose import build_compose_command
from advisor.analysis.commands.platform import ControlVerb, Platform, select_processes
from advisor.analysis.engine.missing_value import MissingValueError
from advisor.analysis.install import ENCRYPTION_KEY, LOOPBACK, get_user_directory, is_reachable_at
from advisor.models.deployment import N8nService, Process, Role, Server, Service, is_under

_UP_FLAGS = {"start": (), "resume": ("--no-recreate",), "restart": ("--force-recreate",)}


class ComposePlatform(Platform):
    form = "compose"

    def build(self, *args: str, files: Sequence[str] | None = None) -> str:
        """Builds a command that needs the Compose files."""
        deployment = self.deployment
        if deployment.is_live and deployment.configured is None:
            errors = (service.interpolation_error for service in deployment.processes)
            raise MissingValueError(next(filter(None, errors), "the project's Compose files"))
        return build_compose_command(deployment, *args, files=files)

    @override
    def control(self, verb: ControlVerb, role: Role) -> str:
        processes = self.get_processes(role)
        names = [service.name for service in self._add_runners(processes)]
        if verb == "stop":
            return self._build_for_containers(names, "stop", *names)
        if verb == "resume" and all(map(self.get_containers, names)):
            return self._build_for_containers(names, "start", *names)
        if verb == "restart" and role == "main":
            # The Postgres overlay is written before the data is migrated.
            current, desired = (
                [main.get_value("DB_TYPE") for main in select_processes(deployment, "main")]
                for deployment in (self.deployment, self.deployment.desired)
            )
            if "sqlite" in current and "postgresdb" in desired:
                raise MissingValueError(
                    "n8n's data in Postgres: main's container uses SQLite, and the files name "
                    'Postgres. Finish "SQLite to Postgres" first'
                )
        return self._start_processes(processes, verb, {}, keep_scale=True)

    def _start_processes(
        self, processes: list[Process], verb: str, replicas: Mapping[str, int], keep_scale: bool
    ) -> str:
        """`up` resets the count of a service that is not in `replicas`, unless `keep_scale`."""
        services = self._add_runners(processes)
        self.require_creatable(services)
        parts = [self.build("up", "-d", "--no-deps", *_UP_FLAGS[verb])]
        for process in processes:
            count = replicas.get(process.name) or (keep_scale and self._build_count(process))
            if count:
                parts.append(f"--scale {shlex.quote(process.name)}={count}")
        return " ".join([*parts, shlex.join(service.name for service in services)])

    @override
    def scale_workers(self, total: int, *, recreate: bool = False) -> str:
        """The first scalable service gets `total` minus the replicas of the others."""
        workers, replicas = self.get_processes("worker"), {}
        counts = {worker.name: worker.replicas or 0 for worker in workers}
        if not recreate:
            counts = {name: len(self.get_containers(name)) or counts[name] for name in counts}
        shortfall = total - sum(counts.values())
        if scalable := next(filter(self._is_scalable, workers), None):
            replicas[scalable.name] = max(1, counts[scalable.name] + shortfall)
        elif shortfall > 0:
            obstacle = workers[0].one_only or "a task runner of its own"
            raise MissingValueError(
                f"services for {total} workers: {workers[0].name} has {obstacle}, so it cannot be "
                f"scaled. `n8n-advisor write --workers {total}` adds them"
            )
        verb = "start" if recreate else "resume"
        return self._start_processes(workers, verb, replicas, keep_scale=not recreate)

    @override
    def read_logs(self, role: Role) -> str:
        names = [service.name for service in self.get_processes(role)]
        return self._build_for_containers(names, "logs", "--tail=100", *names)

    @override
    def execute(self, service: Service, *args: str, stdin: bool = False, variable: str = "") -> str:
        """`variable` is passed in from the project's env file. `-T` keeps stdin open."""
        options = ["-T", "-e", variable] if variable else ["-T"]
        return self._build_for_containers([service.name], "exec", *options, service.name, *args)

    @override
    def start_server(self, server: Server) -> str:
        if self.get_containers(server.name):
            return self._build_for_containers([server.name], "start", server.name)
        self.require_creatable([server])
        return self.build("up", "-d", "--no-deps", "--no-recreate", server.name)

    def require_creatable(self, services: Sequence[Service]) -> None:
        """Raises if a new container would lack a setting or the state of the old one."""
        for service in services:
            if service.interpolation_error:
                raise MissingValueError(f"{service.interpolation_error}. Give --env-file")
            if service.name not in self._names_in_files:
                raise MissingValueError(f"the Compose file that defines {service.name}")
            if isinstance(service, Process) and service.is_true_main:
                _require_persistent_state(service)

    @cached_property
    def _names_in_files(self) -> set[str]:
        desired = self.deployment.desired
        services = (*desired.processes, *desired.runners, *desired.servers)
        return {service.name for service in services if desired.is_compose_files}

    def _build_for_containers(self, names: Sequence[str], *args: str) -> str:
        """Compose finds containers by their labels, so this works when the files are gone."""
        if self._names_in_files.issuperset(names) or not self.deployment.is_live:
            return self.build(*args)
        return shlex.join(["docker", "compose", "-p", self.deployment.name, *args])

    def _build_count(self, process: Process) -> str:
        """The value for --scale, or empty if the count in the files is correct."""
        if self.deployment.is_live:
            count = len(self.get_containers(process.name))
            return "" if count in (0, process.replicas) else str(count)
        if process.is_true_main or process.replicas == 0 or not self._is_scalable(process):
            return ""
        listing = self.build("ps", "-aq", process.name)
        return f"$({listing} | awk 'END {{print NR ? NR : {process.replicas or 1}}}')"

    def _is_scalable(self, process: Process) -> bool:
        return not (process.one_only or self._get_runners(process))

    @cached_property
    def _runners_by_broker_host(self) -> dict[str, list[N8nService]]:
        runners: dict[str, list[N8nService]] = {}
        for runner in self.deployment.desired.runners:
            uri = str(runner.get_value("N8N_RUNNERS_TASK_BROKER_URI"))
            host = uri.rpartition("//")[2].partition("/")[0].partition(":")[0]
            runners.setdefault(host.lower(), []).append(runner)
        return runners

    def _get_runners(self, process: Process) -> list[N8nService]:
        return [
            runner
            for host in dict.fromkeys((*map(str.lower, process.hosts), *LOOPBACK))
            for runner in self._runners_by_broker_host.get(host, ())
            if is_reachable_at(process, host, runner)
        ]

    def _add_runners(self, processes: Sequence[Process]) -> list[N8nService]:
        runners = {runner.name: runner for runner in chain(*map(self._get_runners, processes))}
        return [*processes, *runners.values()]


def _require_persistent_state(main: Process) -> None:
    directory = get_user_directory(main)
    has_state = main.get_value("DB_TYPE") == "sqlite" or main.get_value(ENCRYPTION_KEY) == ""
    is_mounted = any(is_under(f"{directory}/config", mount.target) for mount in main.mounts)
    if has_state and not is_mounted:
        raise MissingValueError(
            f"a volume for {directory} of {main.name}: a new container would lose its key or "
            "SQLite file. Copy that folder out with `docker cp`, and mount the copy"
        )
