import argparse
import gc
import sys

from advisor.cli.arguments import add_format, add_target, parse_target
from advisor.cli.output import EXIT_CODES, emit_report, print_notice

_MAX_INPUT_BYTES = 512 * 1024**2


def configure(parser: argparse.ArgumentParser) -> None:
    help_text = (
        "Compose, .env, Kubernetes or workflow files, or folders of them; - for standard input "
        "(default: the current folder, unless there is a TARGET)"
    )
    parser.add_argument("paths", metavar="PATH", nargs="*", help=help_text)
    add_format(parser, "sarif")
    add_target(parser)


def run(args: argparse.Namespace) -> int:
    # Nearly every object stays reachable, so garbage collection, even at exit, only costs time.
    gc.disable()
    try:
        return _run_check(args)
    finally:
        gc.freeze()
        gc.enable()


def _run_check(args: argparse.Namespace) -> int:
    from advisor.actions.check import get_lint_rules, run_lint
    from advisor.reports.document import Report
    from advisor.reports.findings import build_check_report, serialize_lint_result

    target = parse_target(args)
    has_target = not target.is_empty
    reads_stdin = "-" in args.paths or not (args.paths or has_target or sys.stdin.isatty())
    stdin = sys.stdin.buffer.read(_MAX_INPUT_BYTES) if reads_stdin else None
    paths = [path for path in args.paths if path != "-"]
    if not (args.paths or has_target or stdin):
        paths, stdin = ["."], None
    result = run_lint(paths, stdin, target if has_target else None)
    if args.format == "sarif":
        from advisor.reports.sarif import build_sarif

        report = Report("Check", (), build_sarif(result, get_lint_rules()), result.status)
    elif args.format == "json":
        report = Report("Check", (), serialize_lint_result(result), result.status)
    else:
        report = build_check_report(result)
    code = emit_report(report, "json" if args.format == "sarif" else args.format)
    if args.format != "text" or not sys.stdout.isatty():
        for line in result.refused:
            print_notice(line)
    return EXIT_CODES["bad input"] if result.refused else code
