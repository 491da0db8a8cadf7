"""Logs a command's start and exit code. Without `--log-file`, `logging` is not imported."""

import argparse
import os
import re
import shlex
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

from advisor import __version__
from advisor.cli.arguments import parse_target
from advisor.cli.output import print_notice

if TYPE_CHECKING:
    from logging import Logger


class CommandLog(ExitStack):
    _logger: Logger | None = None

    def open(self, args: argparse.Namespace) -> None:
        from advisor.common.log import LOGGER, open_log

        self.enter_context(open_log(args.log_file, print_notice))
        self._logger = LOGGER
        target = parse_target(args).to_args() if "stack" in args else ()
        command = f"{args.command or 'tui'} {getattr(args, 'action', '')}".strip()
        target_text = shlex.join(map(mask_argument, target)) or "none"
        runtime = f"n8n-advisor {__version__}, Python {sys.version.split()[0]} on {sys.platform}"
        LOGGER.info("%s; command: %s; target: %s", runtime, command, target_text)

    def write_exit_code(self, code: int) -> None:
        if self._logger:
            self._logger.info("exit code %d", code)


def mask_argument(argument: str) -> str:
    """Masks all but a file, a safe URL or a flag name: users may try `--redis-password VALUE`."""
    if os.access(argument, os.F_OK):
        return argument
    if "://" in argument and not argument.startswith("-"):
        from advisor.models.safe_urls import sanitize_url

        return sanitize_url(argument)
    flag = re.match(r"--[a-z][a-z8-]*(?==|$)|-[a-zA-Z]", argument)
    return flag[0] if flag else "***"
