"""Runs Postgres's client programs."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from subprocess import Popen
from tempfile import TemporaryFile

from advisor.common.errors import InputError

_BUFFER_BYTES = 1 << 20


class ToolError(Exception):
    """Holds the program's error message, without any data that the message quotes."""


def find_tool(tool: str) -> str:
    if path := shutil.which(tool):
        return path
    hint = "install Postgres's client programs (postgresql-client, libpq)"
    raise InputError(f"{tool} is not on the PATH: {hint}")


@contextmanager
def run_tool(
    args: Sequence[str], stdin: int, stdout: int, env: Mapping[str, str] | None = None
) -> Iterator[Popen[bytes]]:
    """On exit, waits for the child and raises if it failed; on an exception, kills the child."""
    with TemporaryFile() as stderr:
        child = Popen(args, _BUFFER_BYTES, stdin=stdin, stdout=stdout, stderr=stderr, env=env)
        try:
            with suppress(BrokenPipeError):  # The child has exited, with the reason on stderr.
                yield child
            child.communicate()
        finally:
            child.kill()
            with suppress(BrokenPipeError), child:
                pass
        if child.returncode:
            stderr.seek(0)
            output = stderr.read(_BUFFER_BYTES).decode(errors="replace")
            raise ToolError(_parse_error(output, child.returncode))


def _parse_error(stderr: str, code: int) -> str:
    lines = (line for line in stderr.splitlines() if re.search("(?i)error:|fatal:", line))
    line = next(lines, stderr.strip().partition("\n")[0] or f"it ended with code {code}")
    line = re.sub(r"^psql:<stdin>:(\d+): \w+: +", r"line \1: ", line)
    return re.sub(r"""(:| at or near) ["'].*""", "", line)
