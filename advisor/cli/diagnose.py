import argparse

from advisor.cli.arguments import add_format, add_quantity, add_target, parse_target
from advisor.cli.output import emit_report
from advisor.common.dimensions import DURATION
from advisor.common.numbers import Quantity


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    duration = Quantity(2, 60, DURATION, "s")
    add_quantity(parser, "--seconds", duration, "watch for longer than 2.5 s, for steadier rates")
    parser.add_argument("--why", action="store_true", help="say why each cause was ruled out")
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    from advisor.actions.diagnose import diagnose_target
    from advisor.reports.diagnosis import build_diagnosis_report

    diagnosis = diagnose_target(parse_target(args), args.seconds)
    return emit_report(build_diagnosis_report(diagnosis, reasons=args.why), args.format)
