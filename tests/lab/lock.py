"""A machine-wide FIFO lock, so that one n8n lab runs at a time."""

import contextlib
import fcntl
import os
import sys
import time

from tests.lab.process import CACHE

TICKETS = CACHE / "turns"
_holders = []


@contextlib.contextmanager
def hold_lab_lock():
    """Waits for every earlier ticket. Reentrant within a process."""
    ticket = _holders[0] if _holders else _acquire_ticket()
    _holders.append(ticket)
    try:
        yield
    finally:
        _holders.pop()
        if not _holders:
            ticket.close()


def _acquire_ticket():
    """A ticket is valid while its file is locked, so a killed process leaves the queue."""
    TICKETS.mkdir(parents=True, exist_ok=True)
    with (CACHE / "turns.lock").open("w") as mutex:
        fcntl.flock(mutex, fcntl.LOCK_EX)
        earlier = sorted(TICKETS.iterdir())
        ticket = (TICKETS / f"{time.time_ns()}-pid-{os.getpid()}").open("w")
        fcntl.flock(ticket, fcntl.LOCK_EX)
    for path in earlier:
        with contextlib.suppress(FileNotFoundError), path.open() as other:
            try:
                fcntl.flock(other, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"waiting for the n8n lab behind {path.name}", file=sys.stderr)
                fcntl.flock(other, fcntl.LOCK_SH)
            path.unlink()
    return ticket
