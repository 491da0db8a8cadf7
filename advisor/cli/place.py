import argparse
from contextlib import closing
from pathlib import Path

from advisor.analysis.workflows.placement.questions import QUESTIONS
from advisor.cli.arguments import add_format, add_record, add_target, parse_target
from advisor.cli.output import emit_report, print_notice
from advisor.common.errors import InputError
from advisor.models.unavailable import Unavailable
from advisor.models.workflow import WorkflowSet


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    help_text = "exported workflows, in place of TARGET"
    add("paths", metavar="PATH", type=Path, nargs="*", help=help_text)
    add("--workflow", metavar="NAME", help="its id, or its name or a part of it")
    ids = list(QUESTIONS)
    for answer in ("yes", "no"):
        help_text = f"answer a question with {answer} (repeatable)"
        add(f"--{answer}", metavar="ID", choices=ids, action="append", default=[], help=help_text)
    add_record(parser, "take earlier answers from this record, and save the verdict in it")
    add_format(parser)
    add_target(parser)


def run(args: argparse.Namespace) -> int:
    from advisor.actions.placement import compute_placement, find_workflow, store_placement
    from advisor.actions.records import open_record
    from advisor.actions.user import get_current_user
    from advisor.actions.workflows import load_workflows, open_workflow_files
    from advisor.reports.placement import build_placement_report
    from advisor.reports.workflows import build_unavailable_report

    if conflicts := set(args.yes) & set(args.no):
        raise InputError(f"{min(conflicts)} is answered with both --yes and --no")
    file = open_record(args.record, "Keep, split or move")
    workflows: WorkflowSet | Unavailable
    if args.paths:
        workflows = open_workflow_files(args.paths)
    else:
        from advisor.actions.binding import require_same_stack
        from advisor.actions.stack import open_stack

        with closing(open_stack(parse_target(args))) as stack:
            if file.path:
                require_same_stack(file, stack, print_notice)
            workflows = load_workflows(stack)
    if isinstance(workflows, Unavailable):
        return emit_report(build_unavailable_report(workflows), args.format)
    answers = dict.fromkeys(args.yes, True) | dict.fromkeys(args.no, False)
    workflow = find_workflow(workflows, args.workflow)
    placement = compute_placement(workflows, workflow, file.record, answers)
    if answers or not file.record.seal:
        file.change(lambda record: store_placement(record, placement, get_current_user()))
    return emit_report(build_placement_report(placement), args.format)
