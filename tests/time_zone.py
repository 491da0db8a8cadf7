"""Sets the machine's time zone for a test."""

import time
from contextlib import contextmanager

import pytest


@contextmanager
def use_time_zone(zone):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        yield
    time.tzset()
