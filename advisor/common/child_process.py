"""Runs a program so that it does not outlive this process, even from a daemon thread."""

import atexit
import subprocess
from collections.abc import Sequence
from typing import Any

_TERMINATE_TIMEOUT_S = 1

_children: set[subprocess.Popen[str]] = set()


def run_child(
    command: Sequence[str],
    stdin_text: str | None = "",
    timeout: float | None = None,
    **options: Any,
) -> subprocess.CompletedProcess[str]:
    """Like `subprocess.run`, with captured output. With `stdin_text` None, stdin is inherited."""
    with subprocess.Popen(
        command,
        stdin=None if stdin_text is None else subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        **options,
    ) as child:
        _children.add(child)
        try:
            stdout, stderr = child.communicate(stdin_text, timeout)
        finally:
            _stop_child(child)
            _children.discard(child)
    return subprocess.CompletedProcess(command, child.returncode, stdout, stderr)


def _stop_child(child: subprocess.Popen[str]) -> None:
    # SIGTERM first: at a passphrase prompt, ssh-keygen must turn the terminal's echo back on.
    child.terminate()
    try:
        child.wait(_TERMINATE_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        child.kill()


@atexit.register
def _stop_children() -> None:
    """A daemon thread's `finally` blocks do not run at exit."""
    for child in _children.copy():
        _stop_child(child)
