"""Blocks a background job, so that a test can inspect the screen meanwhile."""

import threading
from contextlib import contextmanager


@contextmanager
def block_calls(monkeypatch, owner, name):
    released, function = threading.Event(), getattr(owner, name)

    def wait_and_call(*args, **options):
        released.wait()
        return function(*args, **options)

    monkeypatch.setattr(owner, name, wait_and_call)
    try:
        yield
    finally:
        released.set()
