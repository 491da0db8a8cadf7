from advisor.reports.lines import resample_max
from advisor.tui.widgets.chart import render_chart


def test_a_gap_is_blank_and_zero_is_a_line():
    assert render_chart([None, 0, 5, 7.5, 10], 10, "10", height=2) == ["10    ▄█", " 0  ▁███"]


def test_a_spike_is_kept_at_any_width():
    values = [0] * 100 + [9] + [0] * 259
    for cells in range(1, 400):
        fitted = resample_max(values, cells)
        assert (len(fitted), max(fitted)) == (cells, 9)
