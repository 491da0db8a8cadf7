"""Builds a `Deployment` from containers. The result contains no secret."""

import os
import re
from collections import Counter
from dataclasses import replace
from typing import Any

from advisor.common.formatting import MIB
from advisor.models.deployment import (
    HOST_NETWORK,
    Deployment,
    HealthProbe,
    N8nService,
    Process,
    Server,
    split_image,
)
from advisor.models.generated_names import OVERLAY_SECRETS
from advisor.models.safe_options import is_image_reference
from advisor.models.safe_values import PATH
from advisor.models.settings import READ_DIRECTLY, load_specs, parse_version
from advisor.sources.deployment import entrypoint, logins, servers
from advisor.sources.deployment.container import Container, ContainerSet
from advisor.sources.deployment.entrypoint import ProcessLaunch, is_official
from advisor.sources.deployment.routes import read_routes
from advisor.sources.deployment.safe_settings import SettingsReader
from advisor.sources.deployment.servers import ServerKind
from advisor.sources.deployment.source_text import SourceText

_HEAP = re.compile(r"--max[-_]old[-_]space[-_]size=(\d{1,7})")


class Assembler:
    """Deployments from one assembler can be compared: equal secrets get equal group numbers."""

    def __init__(self) -> None:
        self._settings = SettingsReader()

    def build_deployment(self, source: ContainerSet) -> Deployment:
        containers = [*source.containers, *source.inactive]
        launches = entrypoint.detect_processes(containers)
        active = [item for item in source.containers if item in launches]
        workers = {item for item, launch in launches.items() if launch.role == "worker"}
        counts = Counter(item.network for item in source.containers if not is_runner(item))
        shared = {network for network, count in counts.items() if network and count > 1}
        processes = [self._build_process(item, launches[item], source, shared) for item in active]
        runners = [item for item in source.containers if item not in launches and is_runner(item)]
        main = next((item for item in active if launches[item].role == "main"), None)
        by_kind: dict[ServerKind, list[Server]] = {"redis": [], "postgres": [], "pgbouncer": []}
        for container in source.containers:
            if kind := servers.detect_server_kind(container):
                by_kind[kind].append(self._build_server(container, kind, main, source))
        services = {host: process.name for process in processes for host in process.hosts}
        routes = (*source.routes, *read_routes(source.containers, services))
        hosts = (host.lower() for container in containers for host in container.hosts)
        return Deployment(
            kind=source.kind,
            files=tuple(source.files),
            name=source.name,
            processes=tuple(processes),
            runners=tuple(N8nService(**self._get_n8n_fields(item, source)) for item in runners),
            redis=tuple(by_kind["redis"]),
            postgres=tuple(by_kind["postgres"]),
            poolers=tuple(by_kind["pgbouncer"]),
            routes=tuple(route for route in routes if PATH.accepts(route.prefix or "/")),
            waivers=tuple(dict.fromkeys(source.waivers)),
            hosts=tuple(hosts) if source.is_isolated else (),
            dormant_workers=tuple(item.name for item in source.inactive if item in workers),
            partial=source.platform == "host",
            options=source.options,
            configured=self.build_deployment(source.configured) if source.configured else None,
            read_files=tuple(sorted(filter(os.path.isfile, source.read_files))),
            env_file_secrets=tuple(name for name in OVERLAY_SECRETS if name in source.env_values),
            base_mode=source.base_mode,
            kustomization=source.kustomization,
            manifests=tuple(source.manifests),
            external_services=tuple(source.external_services),
            apply_error=source.apply_error,
        )

    def _build_process(
        self, container: Container, launch: ProcessLaunch, source: ContainerSet, shared: set[str]
    ) -> Process:
        heap = _HEAP.findall(container.variables.get("NODE_OPTIONS", ""))
        return Process(
            **self._get_n8n_fields(container, source),
            role=launch.role,
            role_known=launch.is_known,
            command_fault=launch.error,
            needs_entrypoint=launch.needs_entrypoint,
            meant_as=launch.intended_role,
            concurrency_flag=launch.concurrency,
            misspelt_flag=launch.typo,
            stop_grace_s=container.stop_grace_s,
            stop_delay_s=container.stop_delay_s,
            mounts=tuple(container.mounts),
            probes=tuple(map(_sanitize_probe, container.probes)),
            heap_limit=int(heap[-1]) * MIB if heap else None,
            one_only=container.scale_blocker,
            absent_files=_list_absent_files(container) if source.is_compose_files else (),
            has_neighbours=container.network in shared,
        )

    def _get_n8n_fields(self, container: Container, source: ContainerSet) -> dict[str, Any]:
        image = container.image or SourceText("", container.origin)
        version = entrypoint.get_version(container)
        if not is_image_reference(image):
            reason = image.unresolved or f"{image.origin} is not the name of an image"
            image = SourceText("", image.origin, reason)
        tag = split_image(image)[1]
        is_floating = is_official(container) or tag in ("", "latest", "stable", "next", "beta")
        return _get_service_fields(container) | {
            "image": str(image),
            "version": version,
            "floats": bool(image and is_floating and not image.unresolved)
            and not (parse_version(tag) or "@" in image),
            "image_unresolved": "" if version else image.unresolved,
            "settings": self._settings.read_variables(container, source),
            "unread": container.unread_reason,
        }

    def _build_server(
        self, container: Container, kind: ServerKind, main: Container | None, source: ContainerSet
    ) -> Server:
        options, password = servers.read_options(container, kind), logins.get_password(main, kind)
        read_option = self._settings.read_option
        public_ports, uncertainty = servers.find_public_ports(container, kind, options)
        return Server(
            **_get_service_fields(container),
            options={name: read_option(name, text) for name, text in options.values.items()},
            unread=options.unread_reason and f"{container.name}: {options.unread_reason}",
            public_ports=tuple(public_ports),
            exposure_unknown=uncertainty and f"{container.name}: {uncertainty}",
            published=bool(container.ports) or container.network == HOST_NETWORK,
            has_volume=servers.has_data_volume(container, options),
            password_variable=logins.find_password_variable(container, password),
            password_reference=logins.find_password_reference(password, source),
            superuser=logins.find_superuser(container) if kind == "postgres" else "",
            trusts_socket=kind == "postgres" and "bitnami" not in (container.image or ""),
            backend_host=logins.find_backend_host(container) if kind == "pgbouncer" else "",
        )


def _sanitize_probe(probe: HealthProbe) -> HealthProbe:
    path = (probe.path or "").partition("?")[0]
    return replace(probe, path=path if PATH.accepts(path) else None)


def _list_absent_files(container: Container) -> tuple[str, ...]:
    is_unmodified = is_official(container) and not container.is_built
    if not is_unmodified or container.unread_reason or container.entrypoint is not None:
        return ()
    return tuple(
        name
        for variable, path in container.variables.items()
        if (name := variable.removesuffix("_FILE")) in load_specs()
        if name not in container.variables and name not in READ_DIRECTLY
        if path.startswith("/") and not path.unresolved and not container.is_mounted(path)
    )


def is_runner(container: Container) -> bool:
    has_broker = "N8N_RUNNERS_TASK_BROKER_URI" in container.variables and "runner" in container.name
    has_image = entrypoint.get_image_name(container) == "runners"
    return has_broker or (has_image and "n8n" in (container.image or ""))


def _get_service_fields(container: Container) -> dict[str, Any]:
    has_networks = container.fields and "network_mode" not in container.fields
    return {
        "name": container.name,
        "origin": container.origin,
        "hosts": tuple(container.hosts),
        "network": container.network,
        "networks": tuple(container.networks or ["default"]) if has_networks else (),
        "replicas": container.replicas,
        "most_replicas": container.max_replicas,
        "memory_limit": container.memory_limit,
        "lines": container.lines,
        "containers": tuple(container.running),
        "stopped_containers": tuple(container.stopped),
        "workload": container.workload,
        "pod_container": container.pod_container,
        "keda_scaler": container.keda_scaler,
        "selector_overlap": container.selector_overlap,
        "interpolation_error": container.interpolation_error,
    }
