"""Combines the reports of several records."""

from collections.abc import Mapping

from advisor.analysis.engine.check_result import get_worst_status
from advisor.reports.document import Heading, Report


def combine_reports(reports: Mapping[str, Report]) -> Report:
    """`reports` is keyed by file name. The JSON has the same shape for any number of files."""
    status = get_worst_status(report.status for report in reports.values())
    records, blocks = [], []
    for name, report in reports.items():
        records.append({"file": name, "status": report.status, **report.data})
        blocks += [Heading(name), *report.blocks]
    data = {"status": status, "records": records}
    if len(reports) == 1:
        (single,) = reports.values()
        return Report(single.title, single.blocks, data, status)
    return Report("Records", blocks, data, status)
