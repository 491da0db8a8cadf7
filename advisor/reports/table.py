"""A table block as a Rich table."""

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from advisor.reports.document import Table
from advisor.reports.sanitize import sanitize_line


def build_rich_table(block: Table) -> RichTable:
    has_header = any(block.columns)
    table = RichTable(
        box=box.SIMPLE_HEAD if has_header else None,
        show_header=has_header,
        show_edge=False,
        pad_edge=False,
        collapse_padding=has_header,
    )
    for index, name in enumerate(block.columns):
        header, is_numeric = Text(sanitize_line(name)), index in block.numeric
        table.add_column(header, justify="right" if is_numeric else "left", overflow="fold")
    for row in block.rows:
        table.add_row(*(Text(sanitize_line(cell)) for cell in row))
    return table
