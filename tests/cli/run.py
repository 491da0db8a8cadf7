"""Runs the command line as a shell would."""

import json
import os
import subprocess
import sys
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("n8n-advisor"))


def run_cli(*args, stdin="", env=None, timeout=120):
    return subprocess.run(
        [COMMAND, *map(str, args)],
        input=stdin,
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        timeout=timeout,
    )


def run_cli_json(*args, **options):
    """The exit code and the parsed output."""
    result = run_cli(*args, "--format", "json", **options)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)
