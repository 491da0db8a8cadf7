"""The engine's OCI runtime: runc, plus the bind mounts that the container's image lists.

n8n's 2.7 GB thus reach a container without a copy, and without a mount in any Compose file.
"""

import json
import os
import sys
from pathlib import Path

MOUNTS_FILE = "etc/lab-mounts.json"


def add_image_mounts(bundle_directory):
    config_path = bundle_directory / "config.json"
    config = json.loads(config_path.read_text())
    mounts_path = bundle_directory / config["root"]["path"] / MOUNTS_FILE
    if mounts_path.exists():
        config["mounts"][:0] = json.loads(mounts_path.read_text())
        config_path.write_text(json.dumps(config))


if __name__ == "__main__":
    add_image_mounts(Path(sys.argv[sys.argv.index("--bundle") + 1]))
    os.execvp("runc", ["runc", *sys.argv[1:]])
