"""The file format of a recording: a line with the format version, then checksummed frames.

docs/on-call.md describes the format.
"""

import mmap
import re
import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import BinaryIO

from advisor.common.errors import InputError

type Frame = tuple[int, int, bytes, bytes]  # The offset, kind, label and body.

FORMAT = 1
FIRST_LINE = b"n8n-advisor recording %d\n" % FORMAT
MAX_BODY = 1 << 30

_MAGIC = b"\xf8n8\xa7"
_HEADER = struct.Struct("<4sIBHI")
"""The magic number, a CRC-32 of the rest of the frame, the kind, and the label and body sizes."""
_CRC_START = 8
_MAX_DAMAGED = 1000


class FrameKind(IntEnum):
    FIRST = 1
    """A snapshot that starts a zstd stream."""
    NEXT = 2
    """A snapshot that continues the previous snapshot's stream."""
    FACT = 3


def pack_frame(kind: FrameKind, label: bytes, body: bytes) -> bytes:
    payload = _HEADER.pack(_MAGIC, 0, kind, len(label), len(body))[_CRC_START:] + label + body
    return _MAGIC + zlib.crc32(payload).to_bytes(4, "little") + payload


def check_first_line(file: BinaryIO) -> None:
    file.seek(0)
    match = re.fullmatch(rb"n8n-advisor recording (\d{1,9})(\r?)\n", file.readline(64))
    if not match:
        raise InputError(f"{file.name}: not a recording made by `n8n-advisor watch --save`")
    if match[2]:
        raise InputError(f"{file.name}: its line ends were converted; copy it again as binary")
    if (version := int(match[1])) != FORMAT:
        problem = f"a recording in format {version}, and this n8n-advisor reads format {FORMAT}"
        raise InputError(f"{file.name}: {problem}; upgrade it")


def read_frames(file: BinaryIO, offset: int = len(FIRST_LINE)) -> Iterator[Frame]:
    """Yields the intact frames from `offset`. After corruption, snapshots resume at a FIRST."""
    size = file.seek(0, 2)
    file.seek(offset)
    damaged = 0
    in_stream = False
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        magic, crc, kind, label_size, body_size = _HEADER.unpack(header)
        end = offset + _HEADER.size + label_size + body_size
        if magic == _MAGIC and end <= size and body_size <= MAX_BODY:
            rest = file.read(label_size + body_size)
            if zlib.crc32(rest, zlib.crc32(header[_CRC_START:])) == crc:
                in_stream = in_stream or kind == FrameKind.FIRST
                if in_stream or kind != FrameKind.NEXT:
                    yield offset, kind, rest[:label_size], rest[label_size:]
                offset = end
                continue
        in_stream = False
        if (damaged := damaged + 1) > _MAX_DAMAGED:
            raise InputError(f"{file.name}: damaged in over {_MAX_DAMAGED:,} places")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            offset = content.find(_MAGIC, offset + 1)
        if offset < 0:
            return
        file.seek(offset)
