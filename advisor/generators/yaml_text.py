"""Serializes a Compose document, with Compose's merge tags."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import override

import yaml


@dataclass(frozen=True, slots=True)
class Tagged:
    tag: str
    value: object


RESET = Tagged("!reset", ())


class _Dumper(yaml.SafeDumper):
    @override
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_tagged(dumper: yaml.SafeDumper, tagged: Tagged) -> yaml.Node:
    node = dumper.represent_data(tagged.value)
    node.tag = tagged.tag
    return node


def _represent_tuple(dumper: yaml.SafeDumper, items: tuple[object, ...]) -> yaml.Node:
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)


def _represent_string(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(Tagged, _represent_tagged)
_Dumper.add_representer(tuple, _represent_tuple)
_Dumper.add_representer(str, _represent_string)


def dump_compose(content: Mapping[str, object]) -> str:
    """Tuples are written in flow style. A blank line separates services and sections."""
    text = yaml.dump(content, Dumper=_Dumper, sort_keys=False, width=400, allow_unicode=True)
    return re.sub(r"(?<!^services:)(?<!configs:)\n(?=  [^ ].*:\n|volumes:|configs:)", "\n\n", text)
