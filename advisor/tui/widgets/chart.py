"""A time series as columns of block characters. A plotting library took 80 ms for this."""

from collections.abc import Sequence

_EIGHTHS = " ▁▂▃▄▅▆▇█"


def get_plot_width(width: int, top_label: str) -> int:
    return width - len(top_label) - 1


def render_chart(values: Sequence[float | None], top: float, label: str, height: int) -> list[str]:
    """One column per value, from 0 to `top`, marked `label`. 0 is a thin line; None is blank."""
    eighths = [0 if value is None else max(1, round(8 * height * value / top)) for value in values]
    labels = {0: "0", height - 1: label}
    return [
        f"{labels.get(level, ''):>{len(label)}} "
        + "".join(_EIGHTHS[min(8, max(0, filled - 8 * level))] for filled in eighths)
        for level in reversed(range(height))
    ]
