"""The Docker engine, Compose and the images' root filesystems, in the cache directory."""

import hashlib
import os
import shutil
import subprocess
from typing import NamedTuple

from tests.lab.debian_packages import unpack_packages
from tests.lab.process import CACHE

DOCKER_CACHE = CACHE / "docker"
ENGINE_DIRECTORY = DOCKER_CACHE / "engine"
HOST_PACKAGES = ["iptables", "libdevmapper1.02.1", "libseccomp2", "libsystemd0"]

_DEBIAN_BASE = ("bash", "coreutils", "dash", "findutils", "grep", "gzip", "hostname", "libc-bin")
_DEBIAN_BASE += ("mawk", "sed", "tar", "util-linux")


class RootFilesystem(NamedTuple):
    """`programs`, if set, are all that remain beside BusyBox, as in an Alpine image."""

    name: str
    suite: str
    packages: tuple
    programs: tuple = ()

    @property
    def directory(self):
        digest = hashlib.sha256(repr(self).encode()).hexdigest()[:8]
        return DOCKER_CACHE / f"{self.name}-{digest}"

    def populate(self, root):
        # LLVM is half of Postgres's size, and serves only JIT compilation.
        excluded = ["libllvm", "libz3"]
        unpack_packages(self.suite, self.packages, root, with_dependencies=True, excluded=excluded)
        for pattern in ("usr/share/locale", "usr/share/man", "usr/lib/postgresql/*/lib/bitcode"):
            for path in root.glob(pattern):
                shutil.rmtree(path)
        for path in root.glob("usr/lib/postgresql/*/lib/llvmjit*"):
            path.unlink()
        if self.programs:
            _reduce_to_busybox(root, self.programs)
        else:
            (root / "usr/bin/awk").symlink_to("mawk")
        if (root / "usr/share/i18n/locales/en_US").exists():
            (root / "usr/lib/locale").mkdir(exist_ok=True)
            _run_in_root(root, "/usr/bin/localedef", "-i", "en_US", "-f", "UTF-8", "en_US.UTF-8")
            shutil.rmtree(root / "usr/share/i18n")


NODE_ROOT = RootFilesystem(
    "node",
    "trixie",
    ("busybox", "libatomic1", "libstdc++6", "openssl", "tini"),
    ("openssl", "tini"),
)
POSTGRES_ROOT = RootFilesystem(
    "postgres", "trixie", (*_DEBIAN_BASE, "locales", "postgresql-17", "postgresql-17-pgvector")
)
REDIS_7_ROOT = RootFilesystem("redis-7", "bookworm", (*_DEBIAN_BASE, "redis-tools"))
REDIS_8_ROOT = RootFilesystem(
    "redis-8",
    "trixie",
    ("busybox", "redis-tools", "util-linux"),
    ("redis-benchmark", "redis-check-aof", "redis-check-rdb", "redis-cli", "setpriv"),
)
ROOT_FILESYSTEMS = [NODE_ROOT, POSTGRES_ROOT, REDIS_7_ROOT, REDIS_8_ROOT]


def unpack_engine(output_directory):
    """Unpacked, not installed: no system service exists, and PATH has no `docker`."""
    unpack_packages("bookworm", ["docker.io", "containerd", "runc", "tini"], output_directory)
    unpack_packages("trixie", ["docker-compose"], output_directory)
    docker_init = output_directory / "usr/bin/docker-init"
    docker_init.unlink(missing_ok=True)
    docker_init.symlink_to("tini-static")


def _reduce_to_busybox(root, programs):
    for path in [*root.glob("usr/bin/*"), *root.glob("usr/sbin/*")]:
        if path.name not in ("busybox", *programs):
            path.unlink()
    for applet in _run_in_root(root, "/usr/bin/busybox", "--list").split():
        if not os.path.lexists(root / "usr/bin" / applet):
            (root / "usr/bin" / applet).symlink_to("busybox")


def _run_in_root(root, *command):
    chroot = shutil.which("chroot", path="/usr/sbin:/usr/bin")
    return subprocess.check_output([chroot, root, *command], env={"PATH": "/usr/bin"}, text=True)
