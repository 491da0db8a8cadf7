import argparse
from contextlib import closing

from advisor.analysis.retention.fields import FIELDS
from advisor.cli.arguments import add_format, add_quantity, add_target, parse_target
from advisor.cli.output import emit_report


def configure(parser: argparse.ArgumentParser) -> None:
    for name, field in FIELDS.items():
        flag = f"--{name.replace('_', '-')}"
        add_quantity(parser, flag, field.quantity, f"{field.label}: {field.description}")
    add_format(parser)
    add_target(parser)


def run(args: argparse.Namespace) -> int:
    from advisor.actions.retention import build_retention_context
    from advisor.actions.stack import open_stack
    from advisor.analysis.retention.assessment import RetentionInputs
    from advisor.reports.retention import build_retention_report

    inputs = RetentionInputs(**{name: getattr(args, name) for name in FIELDS})
    with closing(open_stack(parse_target(args))) as stack:
        report = build_retention_report(build_retention_context(stack), inputs)
    return emit_report(report, args.format)
