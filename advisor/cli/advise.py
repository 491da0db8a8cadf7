import argparse

from advisor.analysis.worksheet.questions import QUESTIONS
from advisor.cli import arguments
from advisor.cli.output import emit_report, print_notice
from advisor.common.dimensions import DURATION
from advisor.common.numbers import Quantity


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [TARGET] [ANSWERS] [--record FILE [--save]] [--format FORMAT]"
    parser.epilog = "Exits 0 with any verdict, and 3 while open questions could still change it."
    arguments.add_record(parser, "take typed answers from this record")
    help_text = "write the answers and the verdict to the record"
    parser.add_argument("--save", action="store_true", help=help_text)
    help_text = "watch main for this long; 60 or more at peak shows whether it is pinned"
    arguments.add_quantity(parser, "--sample", Quantity(0, 3600, DURATION, "s"), help_text)
    arguments.add_format(parser)
    arguments.add_target(parser)
    group = parser.add_argument_group("ANSWERS", "Each overrules what is measured.")
    for name, question in QUESTIONS.items():
        group.add_argument(
            f"--{name}",
            dest=f"answer {name}",
            metavar=question.metavar,
            type=arguments.make_argument_type(question.parse),
            help=question.text.replace("%", "%%"),
        )


def run(args: argparse.Namespace) -> int:
    from advisor.actions.worksheet import run_worksheet
    from advisor.reports.worksheet import build_worksheet_report

    values = {name: getattr(args, f"answer {name}") for name in QUESTIONS}
    answers = {name: value for name, value in values.items() if value is not None}
    target = arguments.parse_target(args)
    worksheet = run_worksheet(target, answers, print_notice, args.record, args.save, args.sample)
    return emit_report(build_worksheet_report(worksheet), args.format)
