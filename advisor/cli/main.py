"""The entry point. A command is the module of its name, with `configure` and `run`."""

import sys
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from advisor import __version__
from advisor.actions.signals import get_signal_exit_code, handle_signals, raise_interrupt
from advisor.cli.arguments import get_stack_hint, make_argument_type
from advisor.cli.command_log import CommandLog, mask_argument
from advisor.cli.output import EXIT_CODES, print_notice
from advisor.cli.streams import GuardedStream, guard_streams
from advisor.common.errors import InputError, NoTargetError
from advisor.common.paths import parse_path
from advisor.common.redaction import redact

PROGRAM = "n8n-advisor"
COMMANDS = {
    "demo": "the TUI on a recording of a real n8n; needs no server",
    "advise": "whether to switch to queue mode, and the questions still open",
    "size": "recommend a fleet, or judge the one given",
    "history": "volume, peaks and waits, and who causes the load",
    "diagnose": "why executions are stuck in Queued",
    "watch": "the live view; records when asked",
    "check": "faults in deployments and workflows",
    "workflows": "items in and out of each workflow, and what its Merges dropped",
    "place": "keep a workflow in n8n, split it, or move it into your application",
    "write": "the Compose services, .env lines and routes for a plan",
    "retention": "how much history the limits keep, and how large it grows",
    "drill": "rehearse a restore, or load on staging",
    "checklist": "show, sign, verify or compare saved records",
    "completion": "print a shell's completion script",
}
_BAD_INPUT = EXIT_CODES["bad input"]
_PIPE_CLOSED = 141
_LOG_FLAG = "--log-file"


class CommandParser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("type", Path, make_argument_type(parse_path))
        # With no default, a sub-command's parser keeps the value that came before its name.
        help_text = "append a log to FILE, with the traceback of any crash"
        self.add_argument(_LOG_FLAG, metavar="FILE", type=Path, default=SUPPRESS, help=help_text)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def build_parser(configured: Sequence[str]) -> CommandParser:
    """Adds arguments only for the commands in `configured`, since each costs an import."""
    parser = CommandParser(
        prog=PROGRAM,
        usage="%(prog)s [TARGET] [--record FILE]\n       %(prog)s COMMAND ...",
        description="An advisor and runbook for n8n's queue mode. With no command, opens the TUI.",
        epilog="Exit codes: 0 nothing wrong, 1 something is wrong, 2 bad input or a failed write, "
        "3 could not tell.",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", prog=PROGRAM
    )
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in configured:
            import_module(f"advisor.cli.{name}").configure(command)
    import_module("advisor.cli.tui").configure(parser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    with guard_streams() as (stdout, stderr), CommandLog() as log:
        try:
            with handle_signals(raise_interrupt):
                code = _run_command(sys.argv[1:] if argv is None else argv, log)
                code = _flush_streams(stdout, stderr, code)
        except KeyboardInterrupt:
            code = get_signal_exit_code()
        log.write_exit_code(code)
    return code


def _run_command(argv: Sequence[str], log: CommandLog) -> int:
    try:
        command = _find_command(argv)
        parser = build_parser([command])
        args, unknown_args = parser.parse_known_args(argv)
        if unknown_args:
            parser.error(f"unrecognized arguments: {' '.join(map(mask_argument, unknown_args))}")
        if args.command and args.command != command:
            raise InputError(f"put the command first: {PROGRAM} {args.command} [options]")
        if "log_file" in args:
            log.open(args)
        code: int = import_module(f"advisor.cli.{args.command or 'tui'}").run(args)
        if code == EXIT_CODES["unknown"] and (hint := get_stack_hint(args)):
            return _report_error(hint, code)
    except SystemExit as error:  # From --help or --version, whose output is still buffered.
        return int(error.code or 0)
    except InputError as error:
        hint = get_stack_hint(args) if isinstance(error, NoTargetError) else ""
        return _report_error("; ".join(filter(None, (str(error), hint))), _BAD_INPUT)
    except UnicodeEncodeError:
        return _report_error("an argument or a file's name is not UTF-8", _BAD_INPUT)
    except Exception as error:
        from advisor.common.log import report_crash

        report_crash(error)
        return EXIT_CODES["unknown"]
    return code


def _find_command(argv: Sequence[str]) -> str:
    """The first argument other than `--log-file FILE`, which alone may precede the command."""
    arguments = iter(argv)
    for argument in arguments:
        if argument == _LOG_FLAG:
            next(arguments, None)
        elif not argument.startswith(f"{_LOG_FLAG}="):
            return argument
    return ""


def _flush_streams(stdout: GuardedStream, stderr: GuardedStream, code: int) -> int:
    """Returns `code` unless output was lost: 0 and 1 imply that the output is complete."""
    stdout.flush()
    if error := stdout.error:
        code = _PIPE_CLOSED if isinstance(error, BrokenPipeError) else _BAD_INPUT
        _report_error(f"cannot write to standard output: {error.strerror}", code)
    stderr.flush()
    if stderr.error and code in (EXIT_CODES["pass"], EXIT_CODES["fail"]):
        return _BAD_INPUT
    return code


def _report_error(message: str, code: int) -> int:
    print_notice(redact(message))
    return code
