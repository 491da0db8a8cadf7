"""The units accepted in a number that the user enters, by dimension."""

from collections.abc import Mapping
from typing import NamedTuple


class Dimension(NamedTuple):
    name: str
    metavar: str
    scales: Mapping[str, int]
    """By unit, in lower case and without spaces. Only the ratios between scales matter."""
    display_units: tuple[str, ...]
    """The spellings that messages and formatted values use."""
    ambiguous_units: Mapping[str, str] = {}
    """The possible meanings of each rejected unit."""
    is_compound: bool = False
    """Whether terms add up, as in `1m30s`."""

    def get_scale(self, unit: str) -> int:
        return self.scales[unit.lower()]


def _expand_aliases(scales: Mapping[str, int]) -> dict[str, int]:
    return {unit: scale for aliases, scale in scales.items() for unit in aliases.split()}


_HOUR_ALIASES = "h hr hrs hour hours"
_MILLISECONDS = _expand_aliases(
    {
        "ms": 1,
        "s sec secs second seconds": 1000,
        "min mins minute minutes": 60_000,
        _HOUR_ALIASES: 3_600_000,
        "d day days": 86_400_000,
        "w week weeks": 604_800_000,
    }
)
_MULTIPLIERS = {"": 1, "k": 1000, "million": 1_000_000}
# Docker and Postgres read MB as 1024², and a server sold with 4 GB of RAM has 4 GiB.
_BYTES = {"b": 1} | {
    prefix + suffix: 1024**exponent
    for exponent, prefix in enumerate("kmgt", 1)
    for suffix in ("", "b", "i", "ib")
}
_PER_WEEK = {
    f"{multiplier}/{period}": factor * _MILLISECONDS["w"] // milliseconds
    for multiplier, factor in _MULTIPLIERS.items()
    for period, milliseconds in _MILLISECONDS.items()
}

COUNT = Dimension("a count", "N", _MULTIPLIERS, ("k", "million"), {"m": "million or minutes"})
DAILY_RATE = Dimension(
    "a rate",
    "RATE",
    _PER_WEEK | {multiplier: _PER_WEEK[f"{multiplier}/d"] for multiplier in _MULTIPLIERS},
    ("k", "million", "/s", "/min", "/h", "/d"),
    {**COUNT.ambiguous_units, "/m": "per minute or per month"},
)
_TIMES = _MILLISECONDS | {"m": _MILLISECONDS["min"]}
DURATION = Dimension("a duration", "TIME", _TIMES, ("ms", "s", "min", "h", "d"), is_compound=True)
RETENTION_PERIOD = DURATION._replace(
    scales=_MILLISECONDS,
    display_units=("min", "h", "d", "w"),
    ambiguous_units={"m": "minutes or months"},
)
# Days are excluded: a working day has no fixed number of hours.
WORKING_HOURS = Dimension("working time", "HOURS", _expand_aliases({_HOUR_ALIASES: 1}), ("h",))
SIZE = Dimension("a size", "SIZE", _BYTES, ("KiB", "MiB", "GiB", "TiB"))
SHARE = Dimension("a share", "SHARE", {"": 100, "%": 1}, ("%",))
_AMBIGUOUS_PERCENT = {"%": "a share or an increase (50% more is 1.5x)"}
FACTOR = Dimension("a factor", "X", {"": 1, "x": 1, "×": 1}, ("x",), _AMBIGUOUS_PERCENT)
_MILLICORES = {"": 1000, "m": 1} | _expand_aliases({"cpu cpus vcpu vcpus core cores": 1000})
CPU_COUNT = Dimension("a CPU count", "N", _MILLICORES, ("cores", "m"))
