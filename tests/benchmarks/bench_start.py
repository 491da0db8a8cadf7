"""The first frame and `--help` in a pseudo-terminal. The baseline is a bare Textual app."""

import os
import pty
import signal
import statistics
import subprocess
import sys
import time

from tests.benchmarks.harness import Row, Timing, build_command, get_user_environment
from tests.lab.tcp_proxy import TcpProxy

BARE_APP = """
from textual.app import App
from textual.widgets import Static

class Bare(App):
    def compose(self):
        yield Static("first frame")

Bare().run()
"""
BARE = ([sys.executable, "-c", BARE_APP], "first frame")


def time_first_output(command, text):
    controller_fd, terminal_fd = pty.openpty()
    env = get_user_environment() | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdin=terminal_fd, stdout=terminal_fd, stderr=terminal_fd, env=env
    ) as process:
        os.close(terminal_fd)
        output = b""
        while text.encode() not in output:
            output += os.read(controller_fd, 1 << 16)
        elapsed = time.perf_counter() - start
        process.send_signal(signal.SIGKILL)
    os.close(controller_fd)
    return elapsed


def compare_with_bare(command, text, runs=15):
    pairs = [(time_first_output(command, text), time_first_output(*BARE)) for _ in range(runs)]
    return [Timing(statistics.median(times)) for times in zip(*pairs, strict=True)]


def run_benchmarks():
    with TcpProxy() as silent:
        dead = ["--redis", f"redis://127.0.0.1:{silent.port}"]
        for name, label, args, text, target in [
            ("First frame", "no target", [], "Plan and cut over", "≤ 1.6×"),
            ("First frame", "a host that never answers", dead, "Plan and cut over", "≤ 1.6×"),
            ("`demo`, until it shows the recording", "", ["demo"], "RECORDING", ""),
            ("`completion bash`", "", ["completion", "bash"], "complete -", ""),
            ("`--help`", "", ["--help"], "Exit codes", "≤ 0.4×"),
        ]:
            timing, bare = compare_with_bare(build_command(*args), text)
            yield Row(name, label, timing, "a bare Textual app's first frame", bare, target)
