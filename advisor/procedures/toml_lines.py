"""Splits valid TOML into lines and gives each one the key path of what begins on it.

tomllib has validated the text, and parses every quoted key and array element here.
"""

import re
import tomllib
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from advisor.common.toml import STRING_PATTERN

type KeyPath = tuple[Hashable, ...]
"""In an array, a table or array is identified by its index, a scalar by its value and
occurrence number, and the closing bracket by None."""

_LINE = re.compile(rf"""((?:{STRING_PATTERN}|[^"'#\n]++)*+)(#[^\n]*+)?\n""")
_KEY_PART = re.compile(rf"{STRING_PATTERN}|[\w-]++")
_TOKEN = re.compile(
    rf"""
    (?P<key> (?: {STRING_PATTERN} | [\w-] ) (?: {STRING_PATTERN} | [\w.\ \t-]++ )*+ ) =
    | (?P<flat_table> \{{ (?: {STRING_PATTERN} | [^][{{}}"']++ )*+ \}} )
    | (?P<open> [\[{{] )
    | (?P<close> [\]}}] )
    | (?P<scalar> {STRING_PATTERN} | [^\s,] [^\]}},]*+ )
    """,
    re.VERBOSE,
)


class TomlLine(NamedTuple):
    path: KeyPath | None
    """None for a line that holds only whitespace, a comma or a comment."""
    code: str
    """A multi-line string is part of one line."""
    comment: str
    is_header: bool


@dataclass(slots=True)
class _Container:
    """An array or inline table whose closing bracket has not been read yet."""

    path: KeyPath
    element_count: int = 0
    occurrences: Counter[str] = field(default_factory=Counter)

    def add_element(self, scalar: str | None) -> KeyPath:
        self.element_count += 1
        if scalar is None:
            return (*self.path, self.element_count - 1)
        value = _parse_scalar(scalar)
        self.occurrences[value] += 1
        return (*self.path, (value, self.occurrences[value]))


def iter_lines(text: str) -> Iterator[TomlLine]:
    table_path: KeyPath = ()
    last_indexes: dict[KeyPath, int] = {}
    containers: list[_Container] = []
    for code, comment in _LINE.findall(text.replace("\r\n", "\n").rstrip("\n") + "\n"):
        if not containers and code.lstrip().startswith("["):
            table_path = _resolve_header(code, last_indexes)
            yield TomlLine(table_path, code, comment, True)
        else:
            yield TomlLine(_scan_code(code, table_path, containers), code, comment, False)


def _resolve_header(header: str, last_indexes: dict[KeyPath, int]) -> KeyPath:
    """Updates `last_indexes`, the index of the latest element of each array of tables."""
    *parents, name = _parse_key(header)
    path: KeyPath = ()
    for key in parents:
        path = (*path, key)
        if path in last_indexes:
            path = (*path, last_indexes[path])
    path = (*path, name)
    if not header.lstrip().startswith("[["):
        return path
    last_indexes[path] = last_indexes.get(path, -1) + 1
    return (*path, last_indexes[path])


def _scan_code(code: str, table_path: KeyPath, containers: list[_Container]) -> KeyPath | None:
    """Returns the path of the first item in `code`, and updates `containers`."""
    if not containers and "[" not in code and "{" not in code:
        key = code.partition(" = ")[0]
        if key.isidentifier():  # Most lines: a bare key and a scalar, which needs no scan.
            return (*table_path, key)
    first_path = key_path = None
    for token in _TOKEN.finditer(code):
        if token.lastgroup == "key":
            parent_path = containers[-1].path if containers else table_path
            key_path = parent_path + _parse_key(token["key"])
            continue
        if token.lastgroup == "close":
            path = (*containers.pop().path, None)
        else:
            path = key_path or containers[-1].add_element(token["scalar"])
        if token.lastgroup == "open":
            containers.append(_Container(path))
        first_path, key_path = first_path or path, None
    return first_path


@lru_cache(maxsize=1024)
def _parse_key(key: str) -> KeyPath:
    parts = _KEY_PART.findall(key)
    return tuple([_parse_scalar(part) if part[0] in "\"'" else part for part in parts])


def _parse_scalar(source: str) -> str:
    return str(tomllib.loads(f"value = {source}")["value"])
