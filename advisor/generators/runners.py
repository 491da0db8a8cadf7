"""An external task runner for each worker. Main offloads manual runs, so it starts no broker."""

import json

from advisor.generators.overlay import Overlay, ServiceSpec
from advisor.generators.yaml_text import RESET
from advisor.models.deployment import N8nService, Process
from advisor.models.generated_names import RUNNERS_TOKEN
from advisor.models.settings import BROKER_PORT, BROKER_URI, is_1x

_MODE, _AUTH_TOKEN = "N8N_RUNNERS_MODE", "N8N_RUNNERS_AUTH_TOKEN"
_ALLOW_BUILTIN, _ALLOW_EXTERNAL = "NODE_FUNCTION_ALLOW_BUILTIN", "NODE_FUNCTION_ALLOW_EXTERNAL"
_INSECURE_MODE, _MAX_PAYLOAD = "N8N_RUNNERS_INSECURE_MODE", "N8N_RUNNERS_MAX_PAYLOAD"
_TASK_TIMEOUT, _MAX_CONCURRENCY = "N8N_RUNNERS_TASK_TIMEOUT", "N8N_RUNNERS_MAX_CONCURRENCY"
_SHUTDOWN_TIMEOUT = "N8N_RUNNERS_GRACEFUL_SHUTDOWN_TIMEOUT"
# The image's launcher configuration overrides these, or does not pass them to the runner.
_WITHHELD_SETTINGS = (_ALLOW_BUILTIN, _ALLOW_EXTERNAL, _INSECURE_MODE, _MAX_PAYLOAD)
_FIRST_IMAGE_RELEASE = (1, 111, 0)
# The launcher waits 20 s beyond the runner's shutdown timeout.
_GRACE_MARGIN_S = 25
_CONFIG_NAME = "n8n-task-runners"


def uses_external_runner(process: Process) -> bool:
    return process.get_value(_MODE) == "external"


class RunnerBuilder:
    def __init__(self, overlay: Overlay, concurrency: int, timeout: int) -> None:
        self._overlay, self._version = overlay, overlay.version
        self._concurrency, self._timeout = concurrency, timeout
        self._main = overlay.base.main
        self._variables = overlay.base.services[self._main.name].variables
        self._template = next(iter(overlay.base.deployment.runners), None)
        self.incompatibility = "" if self._template else self._find_incompatibility()
        """Why Code nodes would break on an external runner."""

    def add_runner(self, worker_name: str, replicas: int) -> None:
        overlay, port = self._overlay, self._main.get_value(BROKER_PORT)
        shared = {}
        if not (self._template and uses_external_runner(self._main)):
            shared[_AUTH_TOKEN] = overlay.require_variable(RUNNERS_TOKEN)
        broker = {_MODE: "external", "N8N_RUNNERS_BROKER_LISTEN_ADDRESS": "0.0.0.0"}
        overlay.add_environment(worker_name, broker | shared)
        name = overlay.allocate_name(f"{worker_name}-runner")
        service = self._copy_template(self._template) if self._template else self._build_service()
        overlay.services[name] = service
        service["stop_grace_period"] = f"{self._timeout + _GRACE_MARGIN_S}s"
        uri = f"http://{worker_name}:{port if isinstance(port, int) else 5679}"
        variables = {BROKER_URI: uri, _SHUTDOWN_TIMEOUT: str(self._timeout)}
        overlay.add_environment(name, variables | shared)
        service["deploy"] = {"replicas": replicas}
        # Compose then stops the worker first, so its last jobs still have a runner.
        overlay.add_dependency(worker_name, name, "service_started")

    def describe(self) -> str:
        if reason := self.incompatibility:
            return f"Code nodes run inside each worker's container, as on main: {reason}."
        if self._template:
            return f"Each new worker has a task runner of its own, a copy of {self._template.name}."
        text = (
            f"Code nodes run in a separate container for each worker (n8nio/runners:"
            f"{self._version}), which has none of n8n's files. Main needs no runner."
        )
        if copied := [name for name in _WITHHELD_SETTINGS if name in self._variables]:
            text += f" The runners get main's {', '.join(copied)}."
        return text

    def _find_incompatibility(self) -> str:
        release = self._overlay.release
        if self._version is None:
            return "a runner's image must match n8n's version, so give --n8n-version"
        if release and release < _FIRST_IMAGE_RELEASE:
            return "the n8nio/runners image begins with n8n 1.111"
        if is_1x(release) and self._variables.get("N8N_RUNNERS_ENABLED") in (None, "false", "0"):
            return "N8N_RUNNERS_ENABLED is off, and a runner would change what they can do"
        for name in (*_WITHHELD_SETTINGS, "GENERIC_TIMEZONE"):
            if self._variables.get(name, "") is None:
                return f"main's {name} cannot be copied to a runner"
        if self._variables.get(_ALLOW_EXTERNAL, "") not in ("", "moment"):
            return (
                f"the n8nio/runners image lacks the packages that {_ALLOW_EXTERNAL} allows. To use "
                "runners, add a runner service whose image has them, and run write again"
            )
        return ""

    def _copy_template(self, template: N8nService) -> ServiceSpec:
        service = self._overlay.extend_service(template.name)
        base_service = self._overlay.base.services[template.name]
        if template.floats and self._version and not base_service.is_built:
            service["image"] = template.format_image(self._version)
        if "depends_on" in base_service.fields:
            service["depends_on"] = RESET
        return service

    def _build_service(self) -> ServiceSpec:
        names = ("GENERIC_TIMEZONE", *_WITHHELD_SETTINGS)
        environment = {name: text for name in names if (text := self._variables.get(name))}
        # The launcher's default is 60 s, and n8n's is 300 s.
        if isinstance(task_timeout := self._main.get_value(_TASK_TIMEOUT), int):
            environment[_TASK_TIMEOUT] = str(task_timeout)
        slots = self._main.get_value(_MAX_CONCURRENCY)
        concurrency = max(self._concurrency, slots if isinstance(slots, int) else 0)
        environment[_MAX_CONCURRENCY] = str(concurrency)
        if heap_size := self._variables.get("N8N_RUNNERS_MAX_OLD_SPACE_SIZE"):
            environment["NODE_OPTIONS"] = f"--max-old-space-size={heap_size}"
        service: ServiceSpec = {
            "image": f"n8nio/runners:{self._version}",
            "restart": "unless-stopped",
            "environment": environment,
            **self._overlay.get_network_fields(),
        }
        if any(name in environment for name in _WITHHELD_SETTINGS):
            self._overlay.configs[_CONFIG_NAME] = {"content": self._build_launcher_config()}
            service["configs"] = [{"source": _CONFIG_NAME, "target": "/etc/n8n-task-runners.json"}]
            # n8n's own image has no Python either.
            service["command"] = ("javascript",)
        return service

    def _build_launcher_config(self) -> str:
        flags = ["--disallow-code-generation-from-strings", "--disable-proto=delete"]
        if self._main.get_value(_INSECURE_MODE) is True:
            flags = []
        runner = {
            "runner-type": "javascript",
            "workdir": "/home/runner",
            "command": "/usr/local/bin/node",
            "args": [*flags, "/opt/runners/task-runner-javascript/dist/start.js"],
            "health-check-server-port": "5681",
            "allowed-env": [
                *("PATH", "HOME", "GENERIC_TIMEZONE", "NODE_OPTIONS", "NODE_PATH"),
                *("N8N_RUNNERS_AUTO_SHUTDOWN_TIMEOUT", _SHUTDOWN_TIMEOUT, _TASK_TIMEOUT),
                *(_MAX_CONCURRENCY, *_WITHHELD_SETTINGS),
            ],
            "env-overrides": {},
        }
        return json.dumps({"task-runners": [runner]}, indent=2) + "\n"
