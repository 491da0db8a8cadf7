"""Sends scheduled calls to a real n8n, and reads their queue wait."""

import time
from concurrent.futures import ThreadPoolExecutor

_P95_WAIT = """
SELECT percentile_disc(0.95) WITHIN GROUP (ORDER BY extract(epoch FROM "startedAt" - "createdAt"))
FROM execution_entity WHERE mode = 'webhook'
"""


def send_load(lab, arrivals_s, run_times_s, kind="hold"):
    """Returns when every run has ended."""
    start = time.monotonic()
    with ThreadPoolExecutor(64) as callers:
        calls = []
        for at, seconds in sorted(zip(arrivals_s, run_times_s, strict=True)):
            time.sleep(max(start + at - time.monotonic(), 0))
            calls.append(callers.submit(lab.call, kind, round(float(seconds), 3)))
    for call in calls:
        call.result().raise_for_status()
    lab.drain(timeout=240)


def read_p95_wait(lab):
    return float(lab.run_sql(_P95_WAIT)[0][0])
