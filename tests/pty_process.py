"""Runs a command on a real pseudo-terminal."""

import os
import re
import select
import signal
import subprocess
import termios
from pathlib import Path

from tests.lab.process import wait_until

# The alternate screen, mouse and focus reporting, and bracketed paste.
_OPTIONAL_MODES = {"1049", "1000", "1003", "1006", "1015", "1004", "2004"}
# Line wrapping and the cursor.
_DEFAULT_MODES = {"7", "25"}


class PtyProcess:
    def __init__(self, *command, env=None):
        self._master, self._slave = os.openpty()
        termios.tcsetwinsize(self._slave, (24, 80))
        self._initial_attributes = termios.tcgetattr(self._slave)
        self.output = b""
        self.process = subprocess.Popen(
            list(map(str, command)), env=os.environ | (env or {}), preexec_fn=self._attach_terminal
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._slave)
        self.hang_up()

    def write(self, text):
        os.write(self._master, text.encode())

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
            self._master = None

    def wait_until(self, condition, description):
        """Reads the output meanwhile, so that the process never blocks on it."""

        def check_condition():
            result = condition()
            while self._master is not None and select.select([self._master], [], [], 0)[0]:
                self.output += os.read(self._master, 65536)
            return result

        return wait_until(check_condition, description, interval=0.01)

    def wait_for_text(self, text):
        self.wait_until(lambda: text.encode() in self.output, text)

    def wait_for_exit(self):
        self.wait_until(lambda: self.process.poll() is not None, "the exit")
        return self.process.returncode

    def assert_restored(self):
        modes = dict(re.findall(r"\x1b\[\?(\d+)([hl])", self.output.decode(errors="replace")))
        assert {mode for mode in _OPTIONAL_MODES if modes.get(mode) == "h"} == set()
        assert {mode for mode in _DEFAULT_MODES if modes.get(mode) == "l"} == set()
        assert termios.tcgetattr(self._slave) == self._initial_attributes
        assert b"Traceback" not in self.output

    def _attach_terminal(self):
        os.login_tty(self._slave)
        # A test run in the background inherits these as ignored.
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)


def is_process_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except FileNotFoundError:
        return False
