"""Child processes that exit with their parent, free ports, and waiting for a condition."""

import contextlib
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LOOPBACK = "127.0.0.1"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "n8n-advisor")

# PDEATHSIG fires when the spawning thread exits, so one long-lived thread spawns every child.
_spawner = ThreadPoolExecutor(max_workers=1)
_DIE_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []
_allocated_ports = set()


def find_free_port():
    """A loopback port below the ephemeral range."""
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        with socket.socket() as sock, contextlib.suppress(OSError):
            sock.bind((LOOPBACK, port))
            if port not in _allocated_ports:
                _allocated_ports.add(port)
                return port


def wait_until(condition, description="the condition", timeout=60, interval=0.05):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {description}")
        time.sleep(interval)
    return value


def find_program(name):
    """Debian keeps Postgres's server programs and PgBouncer off the default PATH."""
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda p: float(p.parent.name))
    directories = [os.environ["PATH"], *map(str, reversed(versions)), "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(directories))


def require_program(name):
    if path := find_program(name):
        return path
    raise RuntimeError(f"{name} is not installed: run `python -m tests.lab.install servers`")


def get_user_options():
    """Options for `subprocess`, for the servers that refuse to run as root."""
    return {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


class Process:
    """A child in a new process group, with its output in the file `log`."""

    def __init__(self, command, log, **options):
        self.log_file = Path(log)
        with self.log_file.open("ab") as output:
            self._child = _spawner.submit(
                subprocess.Popen,
                [*_DIE_WITH_PARENT, *map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            ).result()
        self.pid = self._child.pid

    @property
    def is_alive(self):
        return self._child.poll() is None

    def read_log(self):
        return self.log_file.read_text(errors="replace")

    def wait_for(self, condition, description, timeout=60):
        """Like `wait_until`, but fails immediately, with the log, if the process exits."""
        try:
            wait_until(lambda: not self.is_alive or condition(), description, timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.read_log()[-3000:]}") from None
        if not self.is_alive:
            raise RuntimeError(
                f"the process ended before {description}:\n{self.read_log()[-3000:]}"
            )

    def send_signal(self, number):
        if self.is_alive:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, number)

    def freeze(self):
        self.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.send_signal(signal.SIGCONT)

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self._child.wait()

    def stop(self, number=signal.SIGTERM, timeout=60):
        """Sends the signal `number`, then SIGKILL after `timeout` seconds."""
        self.thaw()
        self._child.send_signal(number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout)
        self.kill()


class Server:
    """A server with a temporary directory. `with` starts it, and removes both on exit."""

    stop_signal = signal.SIGTERM
    process = None

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix=f"lab-{type(self).__name__.lower()}-"))
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.discard()
        shutil.rmtree(self.directory, ignore_errors=True)

    def prepare(self):
        """Populates `directory` before the first start."""

    def start(self):
        raise NotImplementedError

    def discard(self):
        if self.process:
            self.process.kill()

    def stop(self):
        self.process.stop(self.stop_signal)

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        self.process.freeze()

    def thaw(self):
        self.process.thaw()

    def read_log(self):
        return self.process.read_log()
