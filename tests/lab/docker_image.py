"""An image of two layers, a root filesystem and the lab's own files, for `docker load`."""

import hashlib
import io
import json
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.lab.docker_install import RootFilesystem
from tests.lab.runc_wrapper import MOUNTS_FILE

IMAGE_FILES = Path(__file__).with_name("image_files")
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass
class Image:
    tags: list
    root_filesystem: RootFilesystem
    account: tuple  # name, uid, gid, home directory
    config: dict  # as in the OCI image specification
    scripts: dict  # path in the image: name in IMAGE_FILES
    owned_directories: list
    environment: dict = field(default_factory=dict)
    symlinks: dict = field(default_factory=dict)
    mounts: list = field(default_factory=list)

    def load(self, docker_environment):
        """Loads the image into the engine that `docker_environment` addresses."""
        command = ["tar", "--create", "--directory", self.root_filesystem.directory, "."]
        layers = {"root.tar": subprocess.check_output(command), "lab.tar": self._build_layer()}
        digests = [f"sha256:{hashlib.sha256(layer).hexdigest()}" for layer in layers.values()]
        variables = {"PATH": DEFAULT_PATH, **self.environment}
        config = {
            "os": "linux",
            "architecture": subprocess.getoutput("dpkg --print-architecture"),
            "created": "2026-01-01T00:00:00Z",
            "config": {**self.config, "Env": list(map("=".join, variables.items()))},
            "rootfs": {"type": "layers", "diff_ids": digests},
        }
        manifest = [{"Config": "config.json", "RepoTags": self.tags, "Layers": list(layers)}]
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
            _add_entry(archive, "config.json", json.dumps(config).encode())
            _add_entry(archive, "manifest.json", json.dumps(manifest).encode())
            for name, layer in layers.items():
                _add_entry(archive, name, layer)
        subprocess.check_output(["docker", "load"], input=buffer.getvalue(), env=docker_environment)

    def _build_layer(self):
        user, uid, gid, home = self.account
        text_files = {
            "/etc/passwd": f"root:x:0:0::/root:/bin/sh\n{user}:x:{uid}:{gid}::{home}:/bin/sh\n",
            "/etc/group": f"root:x:0:\n{user}:x:{gid}:\n",
            MOUNTS_FILE: json.dumps(self.mounts),
        }
        directories = ["/home", "/run", "/var", "/var/lib", "/usr/libexec", "/usr/local"]
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
            _add_entry(archive, "/tmp", type=tarfile.DIRTYPE, mode=0o1777)
            _add_entry(archive, "/root", type=tarfile.DIRTYPE, mode=0o700)
            for path in ["/etc", "/usr", *directories, "/usr/local/bin", "/usr/local/lib"]:
                _add_entry(archive, path, type=tarfile.DIRTYPE)
            for path in self.owned_directories:
                _add_entry(archive, path, type=tarfile.DIRTYPE, uid=uid, gid=gid)
            for path, text in text_files.items():
                _add_entry(archive, path, text.encode(), mode=0o644)
            for path, name in self.scripts.items():
                _add_entry(archive, path, (IMAGE_FILES / name).read_bytes())
            for path, target in {"/var/run": "/run", **self.symlinks}.items():
                _add_entry(archive, path, type=tarfile.SYMTYPE, linkname=target)
        return buffer.getvalue()


def _add_entry(archive, path, content=b"", **attributes):
    entry = tarfile.TarInfo(path.lstrip("/"))
    for name, value in {"mode": 0o755, "size": len(content), **attributes}.items():
        setattr(entry, name, value)
    archive.addfile(entry, io.BytesIO(content))
