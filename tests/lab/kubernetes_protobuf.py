"""Decodes a Secret from protobuf, in which `kubectl create secret` sends it."""

import base64
import io
from collections import defaultdict

_MAGIC = b"k8s\0"
_LENGTH_DELIMITED = 2


def decode_secret(content):
    """Field numbers are those of runtime.Unknown, core.v1.Secret and meta.v1.ObjectMeta."""
    envelope = _read_fields(content.removeprefix(_MAGIC))
    kind = _read_fields(envelope[1][0])[2][0].decode()
    if kind != "Secret":
        raise NotImplementedError(f"no protobuf decoder for {kind}")
    secret = _read_fields(envelope[2][0])
    name = _read_fields(secret[1][0])[1][0].decode()
    entries = map(_read_fields, secret[2])
    data = {entry[1][0].decode(): base64.b64encode(entry[2][0]).decode() for entry in entries}
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "data": data}


def _read_fields(content):
    """The length-delimited values by field number. These messages hold only those and varints."""
    stream, fields = io.BytesIO(content), defaultdict(list)
    while stream.tell() < len(content):
        number, wire_type = divmod(_read_varint(stream), 8)
        value = _read_varint(stream)
        if wire_type == _LENGTH_DELIMITED:
            fields[number].append(stream.read(value))
    return fields


def _read_varint(stream):
    (byte,) = stream.read(1)
    if byte < 0x80:
        return byte
    return byte & 0x7F | _read_varint(stream) << 7
