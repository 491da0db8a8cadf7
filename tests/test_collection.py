import os
import subprocess
import sys
import time


def collect_tests(directory, hash_seed):
    listing = subprocess.check_output(
        [sys.executable, "-m", "pytest", "--collect-only", "--quiet", "-p", "no:cacheprovider"],
        cwd=directory,
        env={**os.environ, "PYTHONHASHSEED": hash_seed},
        text=True,
    )
    return [line for line in listing.splitlines() if "::" in line]


def test_every_process_finds_the_same_tests_in_the_same_order(request):
    """xdist runs nothing if its workers' collections differ, as a clock or a set can cause."""
    first = collect_tests(request.config.rootpath, hash_seed="1")
    time.sleep(1)
    assert request.node.nodeid in first
    assert collect_tests(request.config.rootpath, hash_seed="2") == first
