"""The queue overlay: the mode switch, the workers and the webhook processors."""

from dataclasses import dataclass
from itertools import zip_longest
from pathlib import PurePath

from advisor.analysis.install import ENCRYPTION_KEY, get_user_directory, resolve_shared_path
from advisor.analysis.limits import shutdown
from advisor.generators.base import BaseProject
from advisor.generators.binary_data import configure_storage_modes, share_stored_files
from advisor.generators.images import pin_images
from advisor.generators.labels import build_webhook_labels, has_routers
from advisor.generators.overlay import BehaviorChange, Overlay, ServiceSpec, build_healthcheck
from advisor.generators.redis_buffer import resize_existing_buffer
from advisor.generators.routes import PROXY_HOPS, PROXY_HOPS_CHANGE, get_routing
from advisor.generators.runners import RunnerBuilder, uses_external_runner
from advisor.generators.servers import add_redis, has_redis
from advisor.generators.shutdown import LongestRun, describe_timeout
from advisor.generators.yaml_text import Tagged
from advisor.models.deployment import Process
from advisor.models.generated_names import OVERLAYS, QUEUE_OVERLAY
from advisor.models.plan import Plan
from advisor.models.settings import CAP_SETTING, LOG_PATH, OFFLOAD

_USER_FOLDER = "/home/node/.n8n"


@dataclass(frozen=True, slots=True)
class QueueOptions:
    plan: Plan
    version: str | None = None
    """Pins the images whose tag floats."""
    proxy: str | None = None
    longest_run: LongestRun | None = None

    @property
    def longest_run_s(self) -> float:
        return self.longest_run.seconds if self.longest_run else 0


def build_queue_settings(plan: Plan) -> dict[str, str]:
    """The variables for every n8n process."""
    return {
        "EXECUTIONS_MODE": "queue",
        OFFLOAD: "true",
        "QUEUE_HEALTH_CHECK_ACTIVE": "true",
        "DB_POSTGRESDB_POOL_SIZE": str(plan.pool_size),
    }


def describe_queue_settings(main: Process | None, plan: Plan) -> list[BehaviorChange]:
    texts = {}
    was_queued = main is not None and main.get_value("EXECUTIONS_MODE") == "queue"
    if not was_queued:
        texts["executions-mode"] = "Executions run on workers instead of on main."
    if not (main and was_queued and main.get_value(OFFLOAD) == "true"):
        texts["manual-runs"] = f"Manual runs take a worker's slot ({OFFLOAD})."
    if main and main.get_value(CAP_SETTING) != -1 and CAP_SETTING in main.settings:
        text = f"{CAP_SETTING} no longer caps runs: each worker takes {plan.concurrency} at a time."
        texts["concurrency-limit"] = text
    if main and main.pool_size not in (None, plan.pool_size):
        text = f"Each process's Postgres pool changes from {main.pool_size} to {plan.pool_size}."
        texts["pool-size"] = text
    return [BehaviorChange(change_id, text) for change_id, text in texts.items()]


class QueueOverlay(Overlay):
    def __init__(self, base: BaseProject, options: QueueOptions) -> None:
        super().__init__(base, options.version)
        main, plan = base.main, options.plan
        self._plan = plan
        self.workers: list[str] = []
        self.webhooks: list[str] = []
        self._variables = build_queue_settings(plan)
        self.changes += describe_queue_settings(main, plan)

        current = list(base.deployment.processes)
        if base.previous.main and options.longest_run is None:
            current.append(base.previous.main)
        self._timeout = shutdown.compute_timeout(options.longest_run_s, current)
        self.changes.append(describe_timeout(self._timeout, options.longest_run))

        self._variables |= configure_storage_modes(self)
        if main.get_value(ENCRYPTION_KEY) == "":
            self._variables[ENCRYPTION_KEY] = self.require_key()
        redis = base.previous.redis
        if (redis and redis.overlay == QUEUE_OVERLAY) or not has_redis(main):
            self._variables |= add_redis(self)
        else:
            resize_existing_buffer(self)
        has_routes = base.deployment.routes or has_routers(base.services[main.name].labels)
        needs_proxy = options.proxy or plan.webhook_processors
        if (has_routes or needs_proxy) and main.get_value(PROXY_HOPS) == 0:
            self._variables[PROXY_HOPS] = "1"
            self.changes.append(PROXY_HOPS_CHANGE)

        self._configure_process(main.name, main)
        self._add_workers()
        self._add_webhook_processors()
        self.uses_labels = options.proxy in (None, "traefik") and self._add_labels()
        share_stored_files(self, [*self.workers, *self.webhooks])
        pin_images(self)

    def _configure_process(self, name: str, template: Process) -> None:
        grace_s = max(shutdown.compute_grace_period(self._timeout), int(template.stop_grace_s or 0))
        self.services.setdefault(name, {})["stop_grace_period"] = f"{grace_s}s"
        timeouts = {shutdown.SHUTDOWN_TIMEOUT: str(self._timeout)}
        if shutdown.DEPRECATED_TIMEOUT in template.settings:
            timeouts[shutdown.DEPRECATED_TIMEOUT] = str(self._timeout)
        self.add_environment(name, self._variables | timeouts)

    def _configure_role(self, name: str, role: str, template: Process, replicas: int) -> None:
        self._configure_process(name, template)
        service, base_service = self.services[name], self.base.services[template.name]
        is_worker = role == "worker"
        if is_worker and CAP_SETTING in template.settings:
            self.add_environment(name, {CAP_SETTING: "-1"})
        if "entrypoint" in base_service.fields:
            service["entrypoint"] = ("n8n",)
        flags = [f"--concurrency={self._plan.concurrency}"] if is_worker else []
        service["command"] = (role, *flags)
        port = template.get_value("QUEUE_HEALTH_CHECK_PORT" if is_worker else "N8N_PORT")
        path = template.require_path("N8N_ENDPOINT_HEALTH").strip("/")
        url = f"http://127.0.0.1:{port if isinstance(port, int) else 5678}/{path}/readiness"
        test = ("CMD", "wget", "--spider", "-q", url)
        service["healthcheck"] = build_healthcheck(*test, start_period="2m")
        service["deploy"] = {"replicas": replicas}
        if name == template.name and "scale" in base_service.fields:
            # Compose refuses a `scale` that differs.
            service["scale"] = replicas
        for server in self.base.deployment.servers:
            if PurePath(server.origin.file).name in OVERLAYS:
                # Compose then refuses a command without that overlay, instead of starting main
                # on another database or queue than its workers.
                self.add_dependency(name, server.name, "service_started")
        if replicas:
            (self.workers if is_worker else self.webhooks).append(name)

    def _scale_existing(self, role: str, total: int, existing: tuple[Process, ...]) -> int:
        """Returns how many of `total` are left for new services."""
        for process in existing:
            is_fixed = (
                (role == "worker" and uses_external_runner(process))
                or process.one_only
                or resolve_shared_path(process, get_user_directory(process))
            )
            replicas = min(total, process.replicas or 1)
            if process is existing[-1] and not is_fixed:
                replicas = total
            self._configure_role(process.name, role, process, replicas)
            total -= replicas
        return total

    def _add_workers(self) -> None:
        existing = self.base.deployment.workers
        count = self._scale_existing("worker", self._plan.workers, existing)
        runners = RunnerBuilder(self, self._plan.concurrency, self._timeout)
        # A runner connects to one broker, so replicas cannot share a service.
        replica_counts = [count] if runners.incompatibility and count else [1] * count
        for name, replicas in self._add_services("worker", replica_counts).items():
            if not runners.incompatibility:
                runners.add_runner(name, replicas)
            elif uses_external_runner(self.base.main):
                self.add_environment(name, {"N8N_RUNNERS_MODE": "internal"})
        if count:
            self.add_change("task-runners", runners.describe())
            text = (
                "Each new worker has an .n8n folder of its own, and installs community nodes there "
                "at start. A file that a workflow writes outside a volume stays on that worker."
            )
            self.add_change("user-folder", text)
        if internal := [process.name for process in existing if not uses_external_runner(process)]:
            text = f"Your own worker services keep their internal runners: {', '.join(internal)}."
            self.add_change("existing-workers", text)

    def _add_webhook_processors(self) -> None:
        existing = self.base.deployment.webhooks
        total = self._plan.webhook_processors or sum(process.replicas or 1 for process in existing)
        count = self._scale_existing("webhook", total, existing)
        self._add_services("webhook", [count] if count else [])

    def _add_services(self, role: str, replica_counts: list[int]) -> dict[str, int]:
        """Reuses previous names. A surplus service stays at 0 replicas, so that `up` stops it."""
        previous_names = self.base.previous.services.get(role, ())
        added = {}
        for name, replicas in zip_longest(previous_names, replica_counts):
            name = name or self.allocate_name(f"n8n-{role}")
            added[name] = replicas or 0
            self.services[name] = self._copy_main()
            self._configure_role(name, role, self.base.main, added[name])
        return added

    def _copy_main(self) -> ServiceSpec:
        main = self.base.main
        service = self.extend_service(main.name)
        if not self.base.services[main.name].is_built and not main.image_unresolved:
            if main.floats and self.version:
                service["image"] = main.format_image(self.version)
            elif main.version:
                service["image"] = main.image
        # Main migrates the database, so it must connect to a new one first.
        condition = "service_healthy" if main.probes else "service_started"
        service["depends_on"] = {main.name: {"condition": condition}}
        service["restart"] = "unless-stopped"
        # Processes that share a user folder would all write one event log.
        directory = get_user_directory(main)
        if any(mount.target == _USER_FOLDER == directory for mount in main.mounts):
            service["volumes"] = [_USER_FOLDER]
        elif resolve_shared_path(main, directory):
            service["environment"]["N8N_USER_FOLDER"] = "/tmp/n8n"
        if LOG_PATH in main.settings:
            service["environment"][LOG_PATH] = ""
        service["environment"]["N8N_REINSTALL_MISSING_PACKAGES"] = "true"
        return service

    def _add_labels(self) -> bool:
        """Returns whether Traefik's labels route the webhook processors."""
        main, existing = self.base.main, self.base.services
        main_labels = existing[main.name].labels
        if not has_routers(main_labels):
            return False
        routing, base_path = get_routing(main, self.webhooks), main.require_path("N8N_PATH")
        if any(name in existing and has_routers(existing[name].labels) for name in self.webhooks):
            return True
        labels = build_webhook_labels(main_labels, routing.paths, routing.port, base_path)
        # The list form, since Compose does not interpolate the keys of a mapping.
        items = [f"{name}={value}" for name, value in labels.items()]
        override = Tagged("!override", items)
        for name in self.webhooks:
            self.services[name]["labels"] = items if name in existing else override
        if self.webhooks:
            text = "Traefik sends production webhooks, forms and MCP to the webhook processors."
            self.add_change("routes", text)
        return True
