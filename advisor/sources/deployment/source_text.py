"""Strings that carry their file and line, and the functions that read those files."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from advisor.common.errors import EncodingError, InputError
from advisor.common.files import decode_text
from advisor.common.formatting import MIB, format_bytes
from advisor.models.deployment import Origin

MAX_FILE_BYTES = 16 * MIB
MAX_VALUE_LENGTH = 256 * 1024
"""After variable expansion."""
_COMMENT = re.compile(rb"(?:^|[ \t])#[^\r\n]*", re.MULTILINE)


class SourceText(str):
    origin: Origin
    unresolved: str
    """The reason why the value is unknown. The text is then valid only for equality tests."""
    variables: tuple[str, ...]
    """The names of the interpolated variables."""

    def __new__(
        cls, text: str, origin: Origin, unresolved: str = "", variables: tuple[str, ...] = ()
    ) -> Self:
        instance = super().__new__(cls, text)
        instance.origin, instance.unresolved, instance.variables = origin, unresolved, variables
        return instance

    def derive(self, text: str) -> SourceText:
        """A text with this origin, unresolved only if `text` contains a `${` reference."""
        unresolved = self.unresolved if "${" in text else ""
        return SourceText(text, self.origin, unresolved, self.variables)


def make_unresolved(label: str, origin: Origin, reason: str) -> SourceText:
    return SourceText(f"${{{label}}}", origin, reason)


def find_unresolved(texts: Iterable[SourceText]) -> str:
    return next((text.unresolved for text in texts if text.unresolved), "")


def get_directory(file: str) -> str:
    return str(Path(file).parent)


def resolve_sibling(file: str, path: str) -> str:
    return join_path(get_directory(file), path)


def join_path(directory: str, path: str) -> str:
    return os.path.normpath(Path(directory, re.sub("^~(?=/|$)", lambda _: str(Path.home()), path)))


def decode_source(data: bytes, file: str) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{file}: larger than {format_bytes(MAX_FILE_BYTES)}")
    if not data.isascii():
        # Compose, nginx and Redis accept any bytes in a comment, and no result depends on them.
        data = _COMMENT.sub(lambda match: match[0].decode(errors="replace").encode(), data)
    return decode_text(data, file).replace("\r\n", "\n").replace("\r", "\n")


def read_text(file: str) -> str:
    try:
        # Reading a device or a pipe could block forever.
        if not stat.S_ISREG(Path(file).stat().st_mode):
            raise InputError(f"{file}: not a regular file")
        with Path(file).open("rb") as stream:
            return decode_source(stream.read(MAX_FILE_BYTES + 1), file)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{file}: not a file's name") from None


def read_if_exists(file: str) -> SourceText | None:
    """Raises `EncodingError`, so that a file in another encoding is not taken for an absent one."""
    try:
        return SourceText(read_text(file), Origin(file, 1))
    except EncodingError:
        raise
    except InputError:
        return None
