"""`n8n-advisor` with no command."""

import argparse
from pathlib import Path

from advisor.cli.arguments import add_record, add_target, parse_target


def configure(parser: argparse.ArgumentParser) -> None:
    add_record(parser, "the record to resume, or to start")
    help_text = "your own checklist or runbook (repeatable)"
    parser.add_argument("--checklist", metavar="FILE", type=Path, action="append", help=help_text)
    parser.add_argument("--staging", metavar="NAME", help="the stack to rehearse on, if several")
    add_target(parser)


def run(args: argparse.Namespace) -> int:
    from advisor.actions.launch_options import LaunchOptions
    from advisor.tui.app import run_app

    target, checklists = parse_target(args), tuple(args.checklist or ())
    return run_app(LaunchOptions(target, args.record, checklists, staging_name=args.staging))
