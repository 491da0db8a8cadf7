"""A chart of one series of a metric."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple, override

from textual.app import RenderResult
from textual.content import Content
from textual.widget import Widget

from advisor.analysis.watch.metrics import WatchMetric, resample_series
from advisor.models.metric_sample import MetricSample
from advisor.tui.widgets.chart import get_plot_width, render_chart

_MIN_WIDTH, _MIN_HEIGHT = 28, 4


class PlotData(NamedTuple):
    metric: WatchMetric
    label: str
    samples: Sequence[MetricSample]


class MetricPlot(Widget):
    """The y axis starts at 0, so that a small change looks small. A sample gap is blank."""

    _plot_data: PlotData | None = None

    def set_data(self, data: PlotData | None) -> None:
        if data != self._plot_data:
            self._plot_data = data
            self.refresh()
        self.display = data is not None

    @override
    def render(self) -> RenderResult:
        width, height = self.size
        if self._plot_data is None or width < _MIN_WIDTH or height < _MIN_HEIGHT:
            return ""
        metric, label, samples = self._plot_data
        get_value, start, end = metric.series[label], samples[0].at, samples[-1].at
        top = max(metric.min_scale, *(get_value(sample) or 0 for sample in samples))
        top_label = metric.format_value(top)
        cells = get_plot_width(width, top_label)
        time_format = "%H:%M:%S" if end - start < 6 * 3600 else "%a %H:%M"
        first, last = (format(datetime.fromtimestamp(at, UTC), time_format) for at in (start, end))
        values = resample_series(samples, get_value, cells, start, end)
        chart = render_chart(values, top, top_label, height - 2)
        axis = (first + last.rjust(cells - len(first))).rjust(width)
        return Content("\n".join([label.center(cells).rjust(width), *chart, axis]))
