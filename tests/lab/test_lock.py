import os
import subprocess
import sys
from pathlib import Path

from tests.lab.process import wait_until

HOLD_LOCK = """
import sys
from tests.lab.lock import hold_lab_lock
with hold_lab_lock(), hold_lab_lock():
    print(sys.argv[1], file=open(sys.argv[2], "a"), flush=True)
    sys.stdin.read()
"""


def test_the_lock_is_fifo_and_skips_a_killed_process(tmp_path):
    log, children = tmp_path / "log", []
    env = {**os.environ, "XDG_CACHE_HOME": tmp_path, "PYTHONPATH": Path(__file__).parents[2]}
    for name in "abcd":
        command = [sys.executable, "-c", HOLD_LOCK, name, log]
        children.append(subprocess.Popen(command, stdin=subprocess.PIPE, env=env))
        wait_until(lambda: len(list(tmp_path.glob("*/turns/*"))) == len(children))
    wait_until(lambda: log.exists() and log.read_text())

    children[1].kill()
    for waiter in reversed(children[1:]):
        waiter.stdin.close()
    assert log.read_text() == "a\n"
    children[0].stdin.close()

    assert [child.wait(30) for child in children] == [0, -9, 0, 0]
    assert log.read_text().split() == ["a", "c", "d"]
