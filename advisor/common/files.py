"""Reads user-specified files, with a size limit."""

import codecs
import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from advisor.common.errors import EncodingError, InputError
from advisor.common.formatting import MIB, format_bytes


def expand_home(text: str) -> Path:
    """Expands `~`. Unlike `Path.expanduser`, it does not raise for an unknown user."""
    if "\0" in text:
        raise InputError(f"{text!r} is no path: it holds a NUL character")
    return Path(os.path.expanduser(text))  # noqa: PTH111


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > limit:
        raise InputError(f"{path}: larger than the limit of {format_bytes(limit)}")
    return content


def read_text(path: Path, limit: int) -> str:
    return decode_text(read_bytes(path, limit), path)


def require_utf8(content: bytes, file: Path | str) -> None:
    """Raises as `decode_text` does, without building a string of up to four times the size."""
    if b"\0" not in content:
        chunks = (content[start : start + MIB] for start in range(0, len(content), MIB))
        with suppress(UnicodeDecodeError):
            deque(codecs.iterdecode(chunks, "utf-8"), maxlen=0)
            return
    decode_text(content, file)


def decode_text(content: bytes, file: Path | str) -> str:
    """Decodes UTF-8 and drops a byte order mark. `file` is for the error message."""
    # UTF-16 without a byte order mark can be valid UTF-8, with a NUL beside each ASCII character.
    prefix, nul, _ = content.partition(b"\0")
    try:
        text = prefix.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        prefix = error.object[: error.start]
    else:
        if not nul:
            return text
    line_number = prefix.count(b"\n") + 1
    raise EncodingError(f"{file}:{line_number}: not UTF-8 text; save it as UTF-8")
