"""n8n's settings by version, and how n8n parses them.

settings.tsv was generated from a sample of releases. So a setting is known to be absent up to one
release and removed in another; between two sampled releases it counts as supported.
"""

import math
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

type SettingValue = bool | int | float | str
type Version = tuple[int, int, int]

NEWEST: Version = (2, 41, 1)
NEWEST_TEXT = ".".join(map(str, NEWEST))
SECOND_MAJOR: Version = (2, 0, 0)
DEFAULT_CONCURRENCY = 10
CAP_SETTING = "N8N_CONCURRENCY_PRODUCTION_LIMIT"
OFFLOAD = "OFFLOAD_MANUAL_EXECUTIONS_TO_WORKERS"
BROKER_PORT = "N8N_RUNNERS_BROKER_PORT"
BROKER_URI = "N8N_RUNNERS_TASK_BROKER_URI"
LOG_PATH = "N8N_EVENTBUS_LOGWRITER_LOGFULLPATH"
URLS = ("N8N_WEBHOOK_URL", "WEBHOOK_URL")
PRODUCTION_PATHS = tuple(
    f"N8N_ENDPOINT_{name}" for name in ("WEBHOOK", "WEBHOOK_WAIT", "FORM", "FORM_WAIT", "MCP")
)

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_DECIMAL = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_QUOTED = re.compile(r"""(['"])(.*)\1""")
# n8n reads these directly from the environment: no _FILE form, and no quote stripping.
READ_DIRECTLY = (OFFLOAD, "WEBHOOK_URL")


class SettingSpec(NamedTuple):
    kind: str
    """text, boolean, number, quantity (a number that may be quoted), or choices split by |."""
    default: str = ""
    absent_up_to: str = ""
    removed_in: str = ""
    kind_in_1x: str = ""
    default_in_1x: str = ""


@cache
def load_specs() -> Mapping[str, SettingSpec]:
    lines = Path(__file__).with_suffix(".tsv").read_text(encoding="utf-8").splitlines()
    rows = (line.split("\t") for line in lines[1:])
    return {name: SettingSpec(*columns) for name, *columns in rows}


@lru_cache(maxsize=256)
def parse_version(text: str) -> Version | None:
    match = re.match(r"v?(\d{1,4})\.(\d{1,4})\.(\d{1,4})", text)
    return (int(match[1]), int(match[2]), int(match[3])) if match else None


def is_1x(version: Version | None) -> bool:
    return version is not None and version < SECOND_MAJOR


def get_shared_binary_mode(version: Version | None) -> str:
    """The binary data mode that works without a shared disk or a licence."""
    return "default" if is_1x(version) else "database"


def is_added_later(name: str, version: Version | None) -> bool:
    absent = parse_version(load_specs()[name].absent_up_to)
    return bool(absent and version and version <= absent)


def is_removed(name: str, version: Version | None) -> bool:
    removed_in = parse_version(load_specs()[name].removed_in)
    return bool(removed_in and (version or NEWEST) >= removed_in)


def is_supported(name: str, version: Version | None) -> bool:
    """Here and below, a `version` of None means `NEWEST`."""
    return name in load_specs() and not (is_added_later(name, version) or is_removed(name, version))


def get_kind(name: str, version: Version | None) -> str:
    spec = load_specs().get(name, SettingSpec("text"))
    return (is_1x(version) and spec.kind_in_1x) or spec.kind


@lru_cache(maxsize=1024)
def get_default(name: str, version: Version | None) -> SettingValue:
    spec = load_specs().get(name, SettingSpec("text"))
    value = parse_value(name, (is_1x(version) and spec.default_in_1x) or spec.default, version)
    return "" if value is None else value


def parse_value(name: str, text: str, version: Version | None) -> SettingValue | None:
    """None for a value that n8n ignores in favour of the default."""
    kind = get_kind(name, version)
    if kind == "boolean":
        return _BOOLEANS.get(text.lower())
    if kind == "number":
        return _parse_number(text.strip())
    if name == "WEBHOOK_URL":
        return text.strip('"')
    if name not in READ_DIRECTLY:
        text = quoted[2] if (quoted := _QUOTED.fullmatch(text.strip())) else text.strip()
    if kind == "quantity":
        return _parse_number(text)
    return text if kind == "text" or text in kind.split("|") else None


def _parse_number(text: str) -> int | float | None:
    if not _DECIMAL.fullmatch(text) or not math.isfinite(number := float(text)):
        return None
    return int(number) if number.is_integer() else number
