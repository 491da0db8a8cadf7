"""libpq's connection keywords for a target, for both psycopg and psql."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from advisor.sources.connections import PostgresTarget
from advisor.sources.errors import ProbeError
from advisor.sources.trust import list_ca_files


@contextmanager
def prepare_keywords(target: PostgresTarget) -> Iterator[dict[str, str]]:
    """The files that the keywords name exist until the context exits."""
    label = f"Postgres at {target.address}"
    target.require_unblocked(label)
    keywords, pems = target.parameters, dict(target.pems)
    if target.server_name:
        # libpq connects to `hostaddr`, and verifies the certificate against `host`.
        try:
            results = socket.getaddrinfo(target.address.host, None, type=socket.SOCK_STREAM)
        except OSError, UnicodeError:
            raise ProbeError("failed", f"{label} has a host name that is unknown here") from None
        keywords["hostaddr"] = ",".join(str(address[0]) for *_, address in results)
        keywords["host"] = ",".join([target.server_name] * len(results))
    if target.uses_system_ca:
        # A file path, since psql before version 16 does not support sslrootcert=system.
        keywords["sslmode"], files = target.sslmode, list_ca_files()
        keywords["sslrootcert"] = str(files[0])
        if len(files) > 1 or target.extra_ca:
            texts = [file.read_text("ascii", errors="replace") for file in files]
            extra_text = target.extra_ca.pem if target.extra_ca else ""
            pems["sslrootcert"] = "\n".join([*texts, extra_text])
    with write_private_files(pems) as paths:
        yield keywords | paths


@contextmanager
def write_private_files(texts: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Yields a temporary file's path for each of `texts`. If it is empty, no disk is used."""
    with ExitStack() as stack:
        paths = {}
        for keyword, text in texts.items():
            try:
                # Unlike a temporary file, a directory is removed at exit even for a daemon thread.
                path = Path(stack.enter_context(TemporaryDirectory())) / keyword
                path.touch(0o600)
                path.write_bytes(text.encode(errors="replace"))
            except OSError as error:
                cause = f"no temporary file can be written for {keyword}: {error.strerror}"
                raise ProbeError("failed", f"Postgres was not tried: {cause}") from None
            paths[keyword] = str(path)
        yield paths
