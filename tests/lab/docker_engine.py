"""A private Docker engine. `python -m tests.lab.docker_engine -- COMMAND` runs COMMAND with one."""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab import runc_wrapper
from tests.lab.docker_install import DOCKER_CACHE, ENGINE_DIRECTORY, POSTGRES_ROOT, ROOT_FILESYSTEMS
from tests.lab.lock import hold_lab_lock
from tests.lab.network import isolate_network
from tests.lab.nxdomain_server import NxdomainServer
from tests.lab.official_images import define_images
from tests.lab.process import Process

# One fixed path, which `hold_lab_lock` guards, so a start removes what a killed engine left.
STATE_DIRECTORY = DOCKER_CACHE / "state"
BRIDGE_ADDRESS = "172.17.0.1"  # Containers reach servers of the test process here.
CGROUP_NAME = "n8n-advisor-lab"
_BIN_DIRECTORY = STATE_DIRECTORY / "bin"


class DockerEngine:
    """`with DockerEngine() as engine` has the lab's images. `engine.environment` addresses it."""

    def __init__(self):
        search_path = [_BIN_DIRECTORY, Path(sys.executable).parent, os.environ["PATH"]]
        self.environment = {
            "DOCKER_HOST": f"unix://{STATE_DIRECTORY}/docker.sock",
            "DOCKER_CONFIG": str(STATE_DIRECTORY / "client"),
            "PATH": os.pathsep.join(map(str, search_path)),
        }

    def __enter__(self):
        _check_prerequisites()
        with contextlib.ExitStack() as stack:
            stack.enter_context(hold_lab_lock())
            _remove_state()
            stack.callback(_remove_state)
            _write_client_files()
            self.process = self._start_daemon()
            stack.callback(self.process.stop)
            self.process.wait_for(self._is_ready, "dockerd answers")
            stack.enter_context(NxdomainServer(BRIDGE_ADDRESS))
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda image: image.load(self.environment), define_images()))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start_daemon(self):
        runtime = STATE_DIRECTORY / "runtime"
        wrapper = shlex.join([sys.executable, "-IS", runc_wrapper.__file__])
        _write_script(
            runtime, f'case " $* " in *" --bundle "*) exec {wrapper} "$@" ;; esac\nexec runc "$@"'
        )
        configuration = {
            "hosts": [self.environment["DOCKER_HOST"]],
            "group": "root",
            "data-root": str(STATE_DIRECTORY / "data"),
            "deprecated-key-path": str(STATE_DIRECTORY / "key.json"),
            "cgroup-parent": f"/{CGROUP_NAME}",
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "runtimes": {"lab": {"path": str(runtime)}},
            "default-runtime": "lab",
            "bip": f"{BRIDGE_ADDRESS}/16",
            "dns": [BRIDGE_ADDRESS],
        }
        configuration_path = STATE_DIRECTORY / "daemon.json"
        configuration_path.write_text(json.dumps(configuration))
        # The kernel removes all containers and mounts when PID 1 of these namespaces exits.
        # A private /run hides the sockets of any system dockerd or containerd.
        unshare = ["unshare", "--pid", "--mount-proc", "--fork", "--kill-child"]
        script = 'mount -t tmpfs tmpfs /run && exec tini -- dockerd --config-file "$0"'
        search_path = f"{ENGINE_DIRECTORY}/usr/sbin:{ENGINE_DIRECTORY}/usr/bin:/usr/sbin:/usr/bin"
        return _Daemon(
            [*unshare, "sh", "-c", script, configuration_path],
            STATE_DIRECTORY / "dockerd.log",
            env={"PATH": search_path},
        )

    def _is_ready(self):
        result = subprocess.run(["docker", "version"], env=self.environment, capture_output=True)
        return result.returncode == 0


class _Daemon(Process):
    def stop(self):
        """Kills PID 1. `unshare` exits after it, when no process remains in the namespace."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if self.is_alive:
                for pid in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split():
                    os.kill(int(pid), signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(60)
        self.kill()


def _check_prerequisites():
    directories = [ENGINE_DIRECTORY, *(root.directory for root in ROOT_FILESYSTEMS)]
    if not all(directory.exists() for directory in directories):
        raise RuntimeError("Docker is not installed: run `python -m tests.lab.install docker`")
    if Path("/proc/thread-self/net/route").read_text().splitlines()[1:]:
        raise RuntimeError(
            "The engine needs a network namespace without routes: run `pytest -m docker` as root"
        )


def _write_client_files():
    plugin_directory = STATE_DIRECTORY / "client/cli-plugins"
    plugin_directory.mkdir(parents=True)
    compose = ENGINE_DIRECTORY / "usr/libexec/docker/cli-plugins/docker-compose"
    (plugin_directory / "docker-compose").symlink_to(compose)
    _BIN_DIRECTORY.mkdir()
    (_BIN_DIRECTORY / "docker").symlink_to(ENGINE_DIRECTORY / "usr/bin/docker")
    # The host's older client cannot read the containers' dumps. These need the image's libc.
    root = POSTGRES_ROOT.directory
    loader = next(root.glob("usr/lib/*/ld-linux-*"))
    for name in ("pg_dump", "pg_restore", "psql"):
        command = [
            loader,
            "--library-path",
            loader.parent,
            root / "usr/lib/postgresql/17/bin" / name,
        ]
        _write_script(_BIN_DIRECTORY / name, f'exec {shlex.join(map(str, command))} "$@"')


def _write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def _remove_state():
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(STATE_DIRECTORY)
    cgroup_root = Path("/sys/fs/cgroup")
    for cgroup in [cgroup_root / CGROUP_NAME, *cgroup_root.glob(f"*/{CGROUP_NAME}")]:
        for directory, _, _ in cgroup.walk(top_down=False):
            with contextlib.suppress(OSError):
                directory.rmdir()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="+")
    command = parser.parse_args().command
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    isolate_network()
    with DockerEngine() as engine:
        return subprocess.run(command, env=os.environ | engine.environment).returncode


if __name__ == "__main__":
    sys.exit(main())
