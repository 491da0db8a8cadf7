"""YAML as dicts, lists and `SourceText`, so that every value keeps its line and literal form."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import yaml

from advisor.common.errors import InputError
from advisor.models.deployment import Origin
from advisor.sources.deployment.source_text import SourceText

type YamlNode = SourceText | list[YamlNode] | dict[str, YamlNode] | Replacement | None
type YamlMap = dict[str, YamlNode]

MAX_DEPTH = 100
MAX_VALUES = 1_000_000

_SURROGATE_PAIR = re.compile(r"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = ("True", "TRUE", "False", "FALSE")


@dataclass(frozen=True, slots=True)
class Replacement:
    """Compose's `!override`, or with no value its `!reset`."""

    value: YamlNode


@dataclass
class ParsedYaml:
    documents: list[YamlNode] = field(default_factory=list)
    duplicate_key: SourceText | None = None
    """The first key that a mapping has twice."""


@lru_cache(maxsize=16)
def parse_yaml(text: str, file: str) -> ParsedYaml:
    """Cached, since a file is parsed to classify it and again to read it. Do not mutate."""
    if text.lstrip().startswith("{"):
        # Escaped surrogate pairs are the only valid JSON that YAML rejects.
        text = _SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
    # From events, since PyYAML's own composer has no limit on depth or on what aliases expand to.
    builder = _Builder(yaml.parse(text, yaml.CBaseLoader), file)
    try:
        for event in builder.events:
            if isinstance(event, yaml.NodeEvent) and (node := builder.build_node(event)):
                builder.parsed.documents.append(node)
    except yaml.MarkedYAMLError as error:
        # `str(error)` would quote the line, which may contain a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else None
        start = error.context_mark.line + 1 if error.context_mark else line
        cause = f"{error.problem}{f', in what begins on line {start}' * (start != line)}"
        if line and "".join(text.split("\n")[line - 1 : line]).lstrip(" ").startswith("\t"):
            cause += "; indent with spaces, not tabs"
        raise InputError(f"{Origin(file, line)}: not valid YAML: {cause}") from None
    except yaml.YAMLError:
        raise InputError(f"{file}: not valid YAML: it holds control characters") from None
    return builder.parsed


class _Builder:
    def __init__(self, events: Iterator[yaml.Event], file: str) -> None:
        self.events, self.file, self.parsed = events, file, ParsedYaml()
        self._anchors: dict[str | None, tuple[YamlNode, int, int]] = {}
        self._value_count = self._max_depth = 0

    def build_node(self, event: yaml.Event, depth: int = 0) -> YamlNode:
        origin = Origin(self.file, event.start_mark.line + 1 if event.start_mark else None)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise InputError(f"{origin}: this alias has no anchor that ends before it")
            node, value_count, height = self._anchors[event.anchor]
            self._count_values(value_count, depth + height, origin)
            return node
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        value_count, max_depth, self._max_depth = self._value_count, self._max_depth, depth
        self._count_values(1, depth, origin)
        if isinstance(event, yaml.ScalarEvent):
            node = _build_scalar(event, origin)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = list(self._iter_children(depth))
        else:
            node = self._build_mapping(depth)
        if event.tag in ("!reset", "!override"):
            node = Replacement(node if event.tag == "!override" else None)
        if event.anchor:
            size, height = self._value_count - value_count, self._max_depth - depth
            self._anchors[event.anchor] = node, size, height
        self._max_depth = max(max_depth, self._max_depth)
        return node

    def _count_values(self, value_count: int, depth: int, origin: Origin) -> None:
        self._value_count += value_count
        self._max_depth = max(self._max_depth, depth)
        if depth > MAX_DEPTH:
            raise InputError(f"{origin}: nested more than {MAX_DEPTH} levels deep")
        if self._value_count > MAX_VALUES:
            raise InputError(f"{origin}: more than {MAX_VALUES:,} values, with aliases expanded")

    def _iter_children(self, depth: int) -> Iterator[YamlNode]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield self.build_node(event, depth + 1)

    def _build_mapping(self, depth: int) -> YamlMap:
        own: YamlMap = {}
        merged: YamlMap = {}
        children = self._iter_children(depth)
        for key, value in zip(children, children, strict=False):
            if key == "<<":
                for source in get_list(value):
                    merged = get_map(source) | merged
            elif isinstance(key, SourceText):
                if key in own and not self.parsed.duplicate_key:
                    self.parsed.duplicate_key = key
                own[key] = value
        return {key: value for key, value in merged.items() if key not in own} | own


def _build_scalar(event: yaml.ScalarEvent, origin: Origin) -> SourceText | None:
    value, is_plain = event.value, event.implicit[0]
    if is_plain and value in _NULLS:
        return None
    return SourceText(value.lower() if is_plain and value in _BOOLEANS else value, origin)


def get_map(node: YamlNode, *path: str) -> YamlMap:
    value = get_node(node, *path)
    return value if isinstance(value, dict) else {}


def get_entries(node: YamlNode, *path: str) -> list[tuple[SourceText, YamlNode]]:
    items = get_map(node, *path).items()
    return [(key, value) for key, value in items if isinstance(key, SourceText)]


def get_list(node: YamlNode, *path: str) -> list[YamlNode]:
    """A single value counts as a list of one."""
    value = get_node(node, *path)
    return value if isinstance(value, list) else [] if value is None else [value]


def get_text(node: YamlNode, *path: str) -> SourceText | None:
    value = get_node(node, *path)
    return value if isinstance(value, SourceText) else None


def get_texts(node: YamlNode, *path: str) -> list[SourceText]:
    return [item for item in get_list(node, *path) if isinstance(item, SourceText)]


def get_str(node: YamlNode, *path: str) -> str:
    """Plain text, empty when there is none."""
    return str(get_text(node, *path) or "")


def get_node(node: YamlNode, *path: str) -> YamlNode:
    for key in path:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def parse_pairs(node: YamlNode) -> YamlMap:
    """`NAME=value` lines as a mapping; a mapping stays as it is."""
    pairs: YamlMap = {}
    for line in get_texts(node):
        name, equals, value = line.partition("=")
        pairs[line.derive(name)] = line.derive(value) if equals else None
    return pairs or get_map(node)
