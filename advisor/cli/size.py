import argparse
from typing import TYPE_CHECKING

from advisor.analysis.sizing.inputs import FIELDS, WORKLOADS
from advisor.cli.arguments import add_format, add_quantity, add_target, parse_target
from advisor.cli.output import emit_report
from advisor.cli.progress import show_progress_bar

if TYPE_CHECKING:
    from advisor.analysis.sizing.proposal import Proposal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [TARGET] [PLAN] [--format FORMAT]"
    parser.epilog = "Exits 1 when the plan does not fit or misses the target wait."
    add_plan(parser)
    add_format(parser)
    add_target(parser)


def add_plan(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("PLAN", "Each overrules what is measured.")
    group.add_argument("--workload", choices=list(WORKLOADS), help="what runs spend their time on")
    for field in FIELDS:
        default = "" if field.default is None else f" (default {field.default:g})"
        add_quantity(group, field.flag, field.quantity, field.help + default)


def load_proposal(args: argparse.Namespace) -> Proposal:
    from advisor.actions.sizing import size_fleet

    values = {field.name: getattr(args, field.name) for field in FIELDS}
    with show_progress_bar("Reading history") as progress:
        return size_fleet(parse_target(args), {"workload": args.workload, **values}, progress)


def run(args: argparse.Namespace) -> int:
    from advisor.reports.sizing import build_sizing_report

    proposal = load_proposal(args)
    return emit_report(build_sizing_report(proposal, proposal.list_neighbors()), args.format)
