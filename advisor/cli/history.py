import argparse

from advisor.cli.arguments import add_format, add_quantity, add_target
from advisor.cli.output import emit_report
from advisor.cli.size import add_plan, load_proposal
from advisor.common.errors import NoTargetError
from advisor.common.numbers import declare_count
from advisor.reports.load import COLUMNS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TARGET [--sort COLUMN] [--top N] [PLAN] [--format FORMAT]"
    add = parser.add_argument
    add("--sort", choices=list(COLUMNS), default="share", help="the workflows' order")
    help_text = "how many workflows to list (default 15; JSON has all)"
    add_quantity(parser, "--top", declare_count(1, 1_000_000), help_text, default=15)
    add_format(parser)
    add_target(parser)
    add_plan(parser)


def run(args: argparse.Namespace) -> int:
    from advisor.models.unavailable import Unavailable
    from advisor.reports.history import build_history_load_report

    proposal = load_proposal(args)
    if isinstance(history := proposal.history, Unavailable) and history.unseen == "not configured":
        raise NoTargetError(f"history is in n8n's database: {history.detail}")
    return emit_report(build_history_load_report(proposal, args.sort, args.top), args.format)
