import argparse
from contextlib import closing

from advisor.cli.arguments import add_format, add_target, parse_target
from advisor.cli.output import emit_report
from advisor.models.unavailable import Unavailable


def configure(parser: argparse.ArgumentParser) -> None:
    add_format(parser)
    add_target(parser)


def run(args: argparse.Namespace) -> int:
    from advisor.actions.stack import open_stack
    from advisor.actions.workflows import load_workflows
    from advisor.reports.workflows import build_activity_report, build_unavailable_report

    with closing(open_stack(parse_target(args))) as stack:
        workflows = load_workflows(stack)
    if isinstance(workflows, Unavailable):
        return emit_report(build_unavailable_report(workflows), args.format)
    return emit_report(build_activity_report(workflows), args.format)
