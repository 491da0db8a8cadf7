"""Reads user-editable TOML files: procedures, records and profiles."""

import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from advisor.common.errors import InputError
from advisor.common.files import read_text
from advisor.common.formatting import MIB

MAX_BYTES = 8 * MIB
MAX_DEPTH = 100
MAX_TABLES = 300_000
"""tomllib uses about 1 KB for each table, and each dot in a key may create one."""

STRING_PATTERN = r"""(?sx:
    "{3} (?: [^"\\]++ | \\. | "(?!"") )*+ "{0,5}+
    | '{3} (?: [^']++ | '(?!'') )*+ '{0,5}+
    | " (?: [^"\\\n]++ | \\. )*+ "?+
    | ' [^'\n]*+ '?+
)"""
_STRING_OR_COMMENT = re.compile(rf"{STRING_PATTERN}|#[^\n]*+")
# tomllib's time and memory grow with the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{MAX_DEPTH}}}")
_TOO_DEEP = f"nested over {MAX_DEPTH} deep"
_INVISIBLE_CAUSES = {
    "\N{NO-BREAK SPACE}": "a no-break space; replace it with a plain space",
    "\r": "a line ends in CR alone; save it with LF or CRLF",
}
_INTEGERS = range(-(2**63), 2**63)


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path, MAX_BYTES), path)


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        _check_text(text)
        document = tomllib.loads(text)
        _check_values(document, 0)
    except tomllib.TOMLDecodeError as error:
        cause = _INVISIBLE_CAUSES.get(error.doc[error.pos : error.pos + 1], error.msg)
        raise InputError(f"{path}:{error.lineno}: not valid TOML: {cause}") from None
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return document


def has_comments(text: str) -> bool:
    matches = _STRING_OR_COMMENT.finditer(text)
    return "#" in text and any(match[0].startswith("#") for match in matches)


def _check_text(text: str) -> None:
    """Rejects input that would exhaust tomllib's time or memory, before it is parsed."""
    structure = _STRING_OR_COMMENT.sub("s", text)
    if sum(map(structure.count, ".[{")) > MAX_TABLES:
        raise ValueError(f"more than the limit of {MAX_TABLES:,} tables and arrays")
    if _DEEP_KEY.search(structure):
        raise ValueError(_TOO_DEEP)


def _check_values(value: object, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_values(item, depth + 1)
    elif isinstance(value, int) and value not in _INTEGERS:
        raise ValueError("a number is beyond TOML's 64 bits")


def validate_document[M: BaseModel](model: type[M], document: dict[str, Any], path: Path) -> M:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first_error = error.errors()[0]
        keys = ".".join(str(key + 1 if isinstance(key, int) else key) for key in first_error["loc"])
        causes = {"extra_forbidden": "no such key", "missing": "missing"}
        cause = causes.get(first_error["type"], first_error["msg"].removeprefix("Value error, "))
        raise InputError(": ".join(filter(None, [str(path), keys, cause]))) from None
