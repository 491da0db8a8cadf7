"""`n8n-advisor drill restore | load | workflows`."""

import argparse
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from advisor.cli.arguments import add_format, add_quantity, add_record, add_target, parse_target
from advisor.cli.output import emit_report
from advisor.common.dimensions import DURATION, FACTOR, SIZE
from advisor.common.errors import InputError
from advisor.common.numbers import Quantity, declare_count

if TYPE_CHECKING:
    from advisor.analysis.engine.check_result import CheckResult
    from advisor.procedures.store import RecordFile
    from advisor.reports.document import Report

type _Results = Mapping[str, CheckResult]

_SUMMARIES = {
    "restore": "restore a backup into an empty database, and compare it with its source",
    "load": "send a bounded load to staging, and follow it",
    "workflows": "print the harmless workflows that `load` calls",
}
_IMPORT_HELP = """\
On staging, in queue mode:
  n8n-advisor drill workflows > probes.json
  n8n import:workflow --input=probes.json
  for probe in Child Sleep Large Sub; do n8n publish:workflow --id=advisorProbe$probe; done
Then restart main. On n8n 1.x, publish with: n8n update:workflow --active=true --id=ID"""


def configure(parser: argparse.ArgumentParser) -> None:
    drills = parser.add_subparsers(dest="action", metavar="DRILL", required=True)
    restore, load, workflows = (
        drills.add_parser(name, help=text, description=text) for name, text in _SUMMARIES.items()
    )
    workflows.epilog, workflows.formatter_class = _IMPORT_HELP, argparse.RawDescriptionHelpFormatter
    restore.add_argument("backup", metavar="BACKUP", type=Path, help="made by pg_dump")
    help_text = "an empty database: its URL, or its name on TARGET's server"
    restore.add_argument("--into", metavar="SCRATCH", required=True, help=help_text)
    _configure_load(load)
    for drill in (restore, load):
        add_record(drill, "the record to put the result into")
        add_format(drill)
        add_target(drill)


def _configure_load(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --stack STAGING [options]"
    parser.epilog = (
        "Of TARGET, only --stack and --profile apply: any other flag could lead anywhere."
    )
    count, timeout = declare_count(1, 5000), Quantity(0.01, 1800, DURATION, "s")
    parser.add_argument("--yes", action="store_true", help="do not ask first")
    parser.add_argument("--production", metavar="NAME", help="compare with this stack alone")
    group = parser.add_argument_group("what to send")
    add = group.add_argument
    add("--probe", choices=["sleep", "large", "sub", "isolation"], default="sleep")
    add_quantity(group, "--calls", count, "in the burst (four for each slot)")
    add_quantity(group, "--seconds", Quantity(0, 60, DURATION, "s"), "each holds its slot (2)")
    add_quantity(group, "--mib", Quantity(0.001, 128, SIZE, "MiB"), "of a large response (8)")
    add_quantity(group, "--children", declare_count(1, 20), "sub-workflows a run (3)")
    add_quantity(group, "--bulk", count, "bulk calls (the isolation plan's, or twice the slots)")
    add("--busiest", action="store_true", help="copy production's busiest window, for a burst")
    add_quantity(group, "--minutes", Quantity(0.05, 30, DURATION, "min"), "of that window (2)")
    add_quantity(group, "--factor", Quantity(0.01, 100, FACTOR), "times its calls (1)")
    add = parser.add_argument_group("your own workflow, in place of a probe").add_argument
    add("--path", help="its webhook's path; with --probe isolation, the interactive one")
    add("--bulk-path", metavar="PATH", help="the bulk workflow's")
    add("--method", type=str.upper, help="where the webhook takes several")
    add("--body", metavar="FILE", type=Path, help="JSON, unless a header says otherwise")
    add("--header", metavar="LINE", action="append", help="'Name: value', or @FILE of such lines")
    group = parser.add_argument_group("what to expect")
    add_quantity(group, "--concurrency", count, "of staging's workers, if its files do not say")
    add_quantity(group, "--target-wait", timeout, "fail if the p95 wait is longer")
    add_quantity(group, "--patience", timeout, "end when nothing moves (150)", default=150)


def run(args: argparse.Namespace) -> int:
    if args.action == "workflows":
        from advisor.actions.drill_workflows import read_probe_workflows

        print(read_probe_workflows(), end="", flush=True)
        return 0
    file = None
    if args.record:
        from advisor.actions.evidence import open_unsealed_record

        file = open_unsealed_record(args.record)
    return _run_restore(args, file) if args.action == "restore" else _run_load(args, file)


def _run_restore(args: argparse.Namespace, file: RecordFile | None) -> int:
    from advisor.actions.drill_restore import run_restore_drill
    from advisor.actions.stack import open_stack
    from advisor.analysis.drills.restore import evaluate_restore
    from advisor.reports.drill_restore import build_restore_report

    with closing(open_stack(parse_target(args))) as stack:
        drill = run_restore_drill(args.backup, args.into, stack)
    result = evaluate_restore(drill)
    report = build_restore_report(drill, result)
    return _save_and_emit(report, args, file, {"restore-drill": result}, stack.name)


def _run_load(args: argparse.Namespace, file: RecordFile | None) -> int:
    from advisor.actions.drill_load import prepare_load_drill
    from advisor.actions.load_options import LoadOptions
    from advisor.analysis.drills.load import evaluate_load
    from advisor.analysis.drills.metrics import compute_metrics
    from advisor.reports.drill_load import build_load_preview, build_load_report
    from advisor.reports.text import render_text

    options = LoadOptions(**{item.name: getattr(args, item.name) for item in fields(LoadOptions)})
    with prepare_load_drill(parse_target(args), options, file.record if file else None) as drill:
        name = drill.stack.name
        preview = build_load_preview(drill.load, name, drill.url, drill.warnings)
        _write_stderr(render_text(preview) + "\n")
        if not args.yes:
            _write_stderr("Send it? [y/N] ")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                _write_stderr("" if sys.stdin.isatty() else "\n")
                raise InputError("nothing was sent: answer y, or give --yes in a script")
        result = drill.run(options.patience, partial(_show_progress, len(drill.load.calls)))
    _write_stderr("\r\x1b[K\n" if sys.stderr.isatty() else "\n")
    metrics = compute_metrics(result, drill.expected)
    measurements = evaluate_load(result, metrics, drill.expected)
    report = build_load_report(result, metrics, measurements)
    if result.interrupted:  # A partial result must not replace a complete one in the record.
        emit_report(report, args.format)
        raise KeyboardInterrupt
    return _save_and_emit(report, args, file, measurements, name)


def _show_progress(total: int, sent: int, ended: int) -> None:
    if sys.stderr.isatty():
        _write_stderr(f"\r{sent:,} of {total:,} sent, {ended:,} ended\x1b[K")


def _write_stderr(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def _save_and_emit(
    report: Report, args: argparse.Namespace, file: RecordFile | None, results: _Results, stack: str
) -> int:
    """Prints `report` even if saving to `file` fails, and saves even if stdout is closed."""
    try:
        if file:
            from advisor.actions.evidence import save_measurements

            save_measurements(file, results, stack)
    finally:
        code = emit_report(report, args.format)
    return code
