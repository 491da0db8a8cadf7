import argparse
from pathlib import Path

from advisor.analysis.sizing.inputs import FIELDS_BY_NAME
from advisor.cli.arguments import add_format, add_quantity, add_record, add_target, parse_target
from advisor.cli.output import emit_report
from advisor.generators.routes import PROXIES

_PLAN = {
    "workers": ("--workers", "how many workers"),
    "concurrency": ("--concurrency", "each worker's slots"),
    "pool_size": ("--pool-size", "each process's Postgres pool (default: as it is)"),
    "webhook_processors": ("--webhooks", "how many webhook processors (default 0)"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [TARGET] [--record FILE] [PLAN] [--to FOLDER] [options]"
    add_record(parser, "take the plan that this record has accepted")
    add = parser.add_argument
    add("--to", metavar="FOLDER", type=Path, help="create or update the files there")
    help_text = "write just the overlay that adds this server; needs no plan"
    add("--only", choices=["postgres", "redis"], help=help_text)
    add("--n8n-version", metavar="X.Y.Z", help="the version to pin, where main's tag floats")
    add("--proxy", choices=list(PROXIES), help="whose routes to write (default nginx)")
    add_format(parser)
    plan = parser.add_argument_group("PLAN", "Each overrules the record.")
    for name, (flag, help_text) in _PLAN.items():
        add_quantity(plan, flag, FIELDS_BY_NAME[name].quantity, help_text, dest=name)
    add_target(parser)


def run(args: argparse.Namespace) -> int:
    from advisor.actions import write
    from advisor.actions.write_files import save_files
    from advisor.reports.generated_files import build_write_report

    target, values = parse_target(args), {name: getattr(args, name) for name in _PLAN}
    if args.only:
        # The first checklist may run before the record file exists.
        record = args.record if args.record and args.record.exists() else None
        plan = write.find_plan(record, values)
        files = write.generate_server_files(target, plan, args.only, args.to)
    else:
        plan = write.require_plan(args.record, values)
        longest_run = write.read_recorded_longest_run(args.record)
        files = write.generate_files(
            target, plan, args.n8n_version, args.proxy, args.to, recorded_run=longest_run
        )
    if args.to:
        files = save_files(files, args.to)
    report = build_write_report(files, "Add --to FOLDER to write the files.")
    return emit_report(report, args.format)
