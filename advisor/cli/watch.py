import argparse
import signal
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from advisor.cli.arguments import add_format, add_quantity, add_target, parse_target
from advisor.cli.output import emit_report
from advisor.common.dimensions import DURATION
from advisor.common.errors import InputError
from advisor.common.formatting import format_timestamp
from advisor.common.numbers import Quantity
from advisor.reports.sanitize import sanitize_line

_HEADLESS_ONLY = ("headless", "seconds", "every", "patience", "baseline", "with_history", "record")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--save", metavar="FILE", type=Path, help="record to FILE, for --replay")
    group = parser.add_argument_group(
        "without the screen",
        "Any of these, or a pipe, gives a summary instead. "
        "It ends at once, with exit code 1, when the queue has climbed for 15 minutes.",
    )
    # A unit is required, since `--for 48` more likely means hours than seconds.
    duration = partial(Quantity, dimension=DURATION, unit="s", requires_unit=True)
    add = group.add_argument
    add("--headless", action="store_true", help="until then, or until Ctrl-C")
    add_quantity(group, "--for", duration(1, 366 * 86_400), "such as 48h", dest="seconds")
    add_quantity(group, "--every", duration(0.1, 30), "the time between looks (5s)")
    add_quantity(group, "--patience", duration(1, 6 * 3600), "in place of the 15 minutes")
    add("--baseline", metavar="FILE", type=Path, help="a recording from before, to compare with")
    add("--with-history", action="store_true", help="also save what advise, size and check read")
    add("--record", metavar="FILE", type=Path, help="the record to put the summary into")
    add_format(parser)
    add_target(parser)


def run(args: argparse.Namespace) -> int:
    if args.with_history and not args.save:
        raise InputError("--with-history needs --save FILE")
    is_interactive = sys.stdin.isatty() and sys.stdout.isatty() and args.format == "text"
    if not is_interactive or any(getattr(args, name) for name in _HEADLESS_ONLY):
        return _run_headless(args)
    from advisor.actions.launch_options import LaunchOptions
    from advisor.tui.app import run_app

    return run_app(LaunchOptions(parse_target(args), screen_id="watch", recording_path=args.save))


def _run_headless(args: argparse.Namespace) -> int:
    from advisor.actions.headless_watch import HeadlessWatch, WatchOptions
    from advisor.analysis.watch.depth import ALARM_TIMEOUT_S
    from advisor.reports.watch import build_watch_report

    options = WatchOptions(
        parse_target(args),
        duration_s=args.seconds,
        # A short watch still needs enough samples to show a trend.
        interval_s=args.every or min(5, max(1, (args.seconds or 300) / 60)),
        alarm_timeout_s=args.patience or ALARM_TIMEOUT_S,
        recording_path=args.save,
        with_history=args.with_history,
        baseline_path=args.baseline,
        record_path=args.record,
    )
    watcher = HeadlessWatch(options, _print_event)
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        signum = getattr(signal, name, None)
        # Under nohup, SIGHUP stays ignored.
        if signum and not (name == "SIGHUP" and signal.getsignal(signum) == signal.SIG_IGN):
            signal.signal(signum, lambda *_: watcher.stop_event.set())
    report = build_watch_report(watcher.run(), watcher.watch.usage)
    try:
        watcher.save_result()
    finally:
        code = emit_report(report, args.format)
    return code


def _print_event(message: str) -> None:
    timestamp = format_timestamp(datetime.now(UTC), seconds=True)
    print(f"{timestamp}  {sanitize_line(message)}", file=sys.stderr)
