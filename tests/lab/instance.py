"""One n8n process: main, a worker or a webhook processor."""

import contextlib
import os
import subprocess

import httpx

from tests.lab.process import CACHE, LOOPBACK, Process, find_free_port

OFFLINE = {
    **dict.fromkeys(
        [
            "N8N_DIAGNOSTICS_ENABLED",
            "N8N_VERSION_NOTIFICATIONS_ENABLED",
            "N8N_VERSION_NOTIFICATIONS_WHATS_NEW_ENABLED",
            "N8N_TEMPLATES_ENABLED",
            "N8N_DYNAMIC_BANNERS_ENABLED",
            "N8N_LICENSE_AUTO_RENEW_ENABLED",
            "N8N_COMMUNITY_PACKAGES_ENABLED",
            "N8N_VERIFIED_PACKAGES_ENABLED",
        ],
        "false",
    ),
    "N8N_DISABLED_MODULES": (
        "mcp-registry,community-packages,instance-ai,agents,chat-hub,workflow-builder"
    ),
    "N8N_LISTEN_ADDRESS": LOOPBACK,
    "N8N_WORKER_SERVER_ADDRESS": LOOPBACK,
}
# 1.x refuses unknown module names, and its isolate needs a native build.
FOR_1X = {"N8N_DISABLED_MODULES": "community-packages", "N8N_EXPRESSION_ENGINE": "legacy"}
READY_LINE = {
    "start": "Editor is now accessible",
    "worker": "n8n worker is now ready",
    "webhook": "Webhook listener waiting for requests",
}


def build_environment(installation, directory, settings):
    """n8n's complete environment. A value of None in `settings` leaves the variable unset."""
    variables = {
        "PATH": f"{installation.node.parent}{os.pathsep}{os.defpath}",
        "HOME": directory,
        "HOSTNAME": directory.name,
        "N8N_USER_FOLDER": directory,
        "NODE_COMPILE_CACHE": CACHE / "compiled",
        "N8N_RUNNERS_BROKER_PORT": find_free_port(),
        **OFFLINE,
        **(FOR_1X if installation.is_1x else {}),
        **settings,
    }
    return {name: str(value) for name, value in variables.items() if value is not None}


def run_command(installation, directory, settings, args):
    """Runs an n8n CLI command to completion."""
    return subprocess.run(
        [*installation.command, *map(str, args)],
        env=build_environment(installation, directory, settings),
        cwd=directory,
        capture_output=True,
        text=True,
        timeout=300,
    )


class Instance(Process):
    """`args` is n8n's command line; `settings` are its variables."""

    def __init__(self, installation, directory, args, settings, port=None):
        self.args, self.settings, self.directory = args, settings, directory
        self.port = port or find_free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        port_name = "QUEUE_HEALTH_CHECK_PORT" if args[0] == "worker" else "N8N_PORT"
        self.env = build_environment(installation, directory, {port_name: self.port, **settings})
        directory.mkdir(exist_ok=True)
        (directory / "log").unlink(missing_ok=True)
        super().__init__(
            [*installation.command, *args], directory / "log", env=self.env, cwd=directory
        )

    def wait_ready(self):
        self.wait_for(self._is_ready, f"n8n {self.args[0]} is ready", timeout=600)
        return self

    def _is_ready(self):
        if READY_LINE[self.args[0]] not in self.read_log():
            return False
        if self.args[0] == "worker" and self.env.get("QUEUE_HEALTH_CHECK_ACTIVE") != "true":
            return True
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz/readiness", verify=False).is_success
        return False
