import argparse

from advisor.actions.demo import DEFAULT_SCENARIO, GENERATED_NOTICE, SCENARIOS, get_recording_path
from advisor.actions.target_options import TargetOptions
from advisor.cli.arguments import add_record


def configure(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    lines = (f"  {name:<18}{scenario.summary}" for name, scenario in SCENARIOS.items())
    footer = f"In {DEFAULT_SCENARIO}: {GENERATED_NOTICE}"
    parser.epilog = "\n".join(["scenarios:", *lines, "", footer])
    add = parser.add_argument
    add(
        "scenario",
        nargs="?",
        metavar="SCENARIO",
        choices=list(SCENARIOS),
        default=DEFAULT_SCENARIO,
        help=f"one of those below ({DEFAULT_SCENARIO})",
    )
    add("--path", action="store_true", help="print where its recording is, for --replay")
    add_record(parser, "save what you answer and do; without it, nothing is saved")


def run(args: argparse.Namespace) -> int:
    path = get_recording_path(args.scenario)
    if args.path:
        print(path)
        return 0
    from advisor.actions.launch_options import LaunchOptions
    from advisor.tui.app import run_app

    target, screen_id = TargetOptions(replay=path), SCENARIOS[args.scenario].screen_id
    notice = f"In this demo, {GENERATED_NOTICE}" if args.scenario == DEFAULT_SCENARIO else ""
    return run_app(LaunchOptions(target, args.record, screen_id=screen_id, notice=notice))
