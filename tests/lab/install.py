"""`python -m tests.lab.install PART...` installs what the tests run against."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from tests.lab import docker_install
from tests.lab.debian_packages import APT_LOCK, find_mirror_url, unpack_packages
from tests.lab.process import CACHE, find_program

NEWEST = {"2": "2.41.1", "1": "1.123.81"}
_requested_version = os.environ.get("LAB_N8N_VERSION", "2")
VERSION = NEWEST.get(_requested_version, _requested_version)

PACKAGE_OF_PROGRAM = {
    "redis-server": "redis-server",
    "initdb": "postgresql",
    "pgbouncer": "pgbouncer",
    "docker-compose": "docker-compose",
    "openssl": "openssl",
    "ssh-keygen": "openssh-client",
    "rsvg-convert": "librsvg2-bin",
    "fc-list": "fontconfig",
}
FONT, FONT_PACKAGE = "DejaVu Sans Mono", "fonts-dejavu-core"
KUBECTL_DIRECTORY = CACHE / "kubectl"


def list_missing_packages():
    missing = [package for name, package in PACKAGE_OF_PROGRAM.items() if not find_program(name)]
    if "fontconfig" in missing or not subprocess.check_output(["fc-list", FONT]):
        missing.append(FONT_PACKAGE)
    return missing


def install_system_packages(packages):
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    if shutil.which(apt[0]):
        CACHE.mkdir(parents=True, exist_ok=True)
        with FileLock(APT_LOCK):
            subprocess.run([*apt, "update"])
            subprocess.run([*apt, "install", "--no-install-recommends", *packages])


def install_servers():
    missing = list_missing_packages()
    if missing and shutil.which("apt-get"):
        install_system_packages(missing)
        missing = list_missing_packages()
    if missing:
        raise SystemExit(
            "The tests need programs that could not be installed.\n"
            f"  Debian, Ubuntu: sudo apt-get install {' '.join(missing)}\n"
            "  macOS: brew install redis postgresql pgbouncer docker-compose librsvg "
            "fontconfig font-dejavu"
        )


def install_once(directory, populate):
    """Calls `populate(path)` unless `directory` exists. A partial result is never visible."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if not directory.exists():
            staging_directory = Path(f"{directory}.partial")
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(staging_directory)
            staging_directory.mkdir()
            populate(staging_directory)
            staging_directory.rename(directory)


def install_kubectl():
    if find_mirror_url():
        install_once(KUBECTL_DIRECTORY, lambda path: unpack_packages("trixie", ["kubectl"], path))
    elif not shutil.which("kubectl"):
        raise SystemExit("The tests need kubectl on PATH (macOS: brew install kubectl).")


def get_kubectl_path():
    """The kubectl in the cache directory or, on a system other than Debian, the one on PATH."""
    search_path = os.pathsep.join([str(KUBECTL_DIRECTORY / "usr/bin"), os.environ["PATH"]])
    if path := shutil.which("kubectl", path=search_path):
        return Path(path)
    raise RuntimeError("kubectl is not installed: run `python -m tests.lab.install kubectl`")


def install_docker():
    if os.geteuid() != 0 or not find_mirror_url():
        raise SystemExit("The container tests need root on Debian 12.")
    if missing := [name for name in docker_install.HOST_PACKAGES if not is_installed(name)]:
        install_system_packages(missing)
        if not all(map(is_installed, missing)):
            raise SystemExit(f"The Docker engine needs: apt-get install {' '.join(missing)}")
    install_once(docker_install.ENGINE_DIRECTORY, docker_install.unpack_engine)
    for root_filesystem in docker_install.ROOT_FILESYSTEMS:
        install_once(root_filesystem.directory, root_filesystem.populate)


def is_installed(package):
    command = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(command, capture_output=True, text=True).stdout == "installed"


class Installation:
    """One version of n8n, in the cache directory."""

    def __init__(self, version=VERSION):
        self.version = NEWEST.get(version, version)
        self.is_1x = self.version.startswith("1.")
        self.directory = CACHE / f"n8n-{self.version}"
        self.modules = self.directory / "node_modules"
        self._finished = self.directory / "finished"

    @property
    def node(self):
        """n8n 1.x refuses the current Node.js, so an older one is installed with it."""
        bundled = self.modules / "node/bin/node"
        return bundled if self.is_1x else Path(shutil.which("node")).resolve()

    @property
    def command(self):
        if not self._finished.exists():
            raise RuntimeError(
                f"n8n {self.version} is not installed: run "
                f"`LAB_N8N_VERSION={self.version} python -m tests.lab.install n8n`"
            )
        preload = Path(__file__).with_name("preload.cjs")
        return [self.node, "--require", preload, self.modules / "n8n/bin/n8n"]

    def install(self):
        if not shutil.which("npm"):
            raise SystemExit("The n8n tests need Node.js 26 and npm.")
        self.directory.mkdir(parents=True, exist_ok=True)
        with FileLock(self.directory / "install.lock"):
            if not self._finished.exists():
                print(f"Installing n8n {self.version} into {self.directory}; this takes minutes.")
                self._download_packages()
                self._build_sqlite()
                self._run_command(self.node, "-e", "require('sqlite3'); require('n8n/dist/config')")
                self._finished.touch()

    def _download_packages(self):
        manifest = {"private": True, "dependencies": {"n8n": self.version}}
        if self.is_1x:
            manifest["dependencies"]["node"] = "22"
            manifest["overrides"] = {"xlsx": "0.18.5"}  # 1.x pins a copy outside the registry
        shutil.rmtree(self.modules, ignore_errors=True)
        (self.directory / "package.json").write_text(json.dumps(manifest))
        self._run_command(
            "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"
        )
        if self.is_1x:
            self._run_command("npm", "rebuild", "node")

    def _build_sqlite(self):
        """Uses the local headers, which node-gyp would otherwise download. Node-API is stable."""
        prefix = Path(shutil.which("node")).resolve().parents[1]
        npm = Path(shutil.which("npm")).resolve().parents[1]
        gyp = npm / "node_modules/node-gyp/bin/node-gyp.js"
        options = [f"--nodedir={prefix}", "--directory=node_modules/sqlite3", "--jobs=max"]
        self._run_command(
            "node", gyp, "rebuild", "--silent", *options, CFLAGS="-O0 -w", CXXFLAGS="-O0 -w"
        )

    def _run_command(self, *command, **env):
        subprocess.run(command, cwd=self.directory, env={**os.environ, **env}, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["servers", "kubectl", "docker", "n8n"])
    parts = parser.parse_args().parts
    if "servers" in parts:
        install_servers()
    if "servers" in parts or "kubectl" in parts:
        install_kubectl()
    if "docker" in parts:
        install_docker()
    if "n8n" in parts:
        Installation().install()
