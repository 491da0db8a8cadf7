"""Lists the files under the input paths. Cheap to import, for checks of workflows only."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from advisor.common.formatting import MIB

STDIN = "<stdin>"
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_SKIPPED_DIRECTORY = re.compile(r"\.|(node_modules|__pycache__|site-packages)\Z")
_DEPLOYMENT_MARKER = re.compile(
    rb"(?i:n8n|compose|kustomization|postgresdb)|apiVersion|services:|EXECUTIONS_|QUEUE_BULL_"
)
_SAMPLE = re.compile(r"example|sample|template|\.dist$|\.bak$")


@dataclass
class InputPaths:
    json: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    explicit: set[str] = field(default_factory=set)
    """The files that were passed as arguments, not found in a directory."""
    missing: dict[str, str] = field(default_factory=dict)
    """The error message for each path that cannot be read."""

    def add_json_deployments(self, json: Iterable[str]) -> None:
        """JSON is valid YAML. Of the files found in a directory, adds only Kubernetes objects."""
        for file in json:
            if file in self.explicit or _is_manifest(_read_head(file) or b""):
                self.others.append(file)

    def may_be_deployment(self, file: str) -> bool:
        """For a YAML or env file that could not be decoded."""
        text = os.fsencode(Path(file).name) + (_read_head(file) or b"")
        return file in self.explicit or bool(_DEPLOYMENT_MARKER.search(text))


def is_env_file(name: str) -> bool:
    return name.lower().endswith(".env") or name.startswith(".env.")


def may_concern_n8n(file: str) -> bool:
    """For JSON that could not be parsed. True if `file` is unreadable."""
    if (head := _read_head(file)) is None:
        return True
    return b'"nodes"' in head or b"n8n-nodes" in head or (_is_manifest(head) and b"n8n" in head)


def _read_head(file: str) -> bytes | None:
    try:
        if not Path(file).is_file():
            return b""
        with Path(file).open("rb") as stream:
            return stream.read(MIB).replace(b"\0", b"")
    except OSError:
        return None


def _is_manifest(head: bytes) -> bool:
    return all(key in head for key in (b'"apiVersion"', b'"kind"', b'"metadata"'))


def scan_paths(inputs: Iterable[str]) -> InputPaths:
    paths = InputPaths()

    def record_error(error: OSError) -> None:
        paths.missing[error.filename] = f"{error.filename}: {error.strerror}"

    for path in dict.fromkeys(map(os.path.normpath, inputs)):
        if not Path(path).exists():
            paths.missing[path] = f"{path}: no such file or folder"
        elif not Path(path).is_dir():
            paths.explicit.add(path)
            (paths.json if path.lower().endswith(".json") else paths.others).append(path)
        else:
            for directory, subdirectories, names in os.walk(path, onerror=record_error):
                subdirectories[:] = sorted(filterfalse(_SKIPPED_DIRECTORY.match, subdirectories))
                prefix = f"{directory}{os.sep}".removeprefix(f".{os.sep}")
                for name in sorted(names):
                    if name.lower().endswith(".json"):
                        paths.json.append(prefix + name)
                    elif _is_deployment_name(name):
                        paths.others.append(prefix + name)
    paths.others = list(dict.fromkeys(paths.others))
    return paths


def _is_deployment_name(name: str) -> bool:
    is_yaml = name.lower().endswith((".yaml", ".yml")) or name in KUSTOMIZATIONS
    return is_yaml or (is_env_file(name) and not _SAMPLE.search(name))
