"""`python -m tests.benchmarks [AREA…]` prints a Markdown table for each area."""

import compileall
import sys
import tempfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path

from advisor.common.formatting import format_duration

BENCHMARK_DIRECTORY = Path(__file__).parent
AREAS = sorted(path.stem.removeprefix("bench_") for path in BENCHMARK_DIRECTORY.glob("bench_*.py"))


def format_cells(row):
    timing, baseline = row.timing, row.baseline
    memory = f"{timing.peak_mib:.0f} MiB" if timing.peak_mib else ""
    peer = f"{row.peer}, {format_duration(baseline.seconds)}" if baseline else row.peer
    ratio = f"{timing.seconds / baseline.seconds:.2f}×" if baseline else ""
    return [row.name, row.input, format_duration(timing.seconds), memory, peer, ratio, row.target]


def main(areas):
    if unknown := set(areas) - set(AREAS):
        raise SystemExit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(AREAS)}")
    compileall.compile_dir(BENCHMARK_DIRECTORY.parents[1] / "advisor", quiet=1)
    for area in areas or AREAS:
        print(f"\n### {area}\n\n| What | Input | Time | Peak | Beside | Ratio | Target |")
        print("|---|---|--:|--:|---|--:|---|")
        run_benchmarks = import_module(f"tests.benchmarks.bench_{area}").run_benchmarks
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            for row in run_benchmarks():
                print(f"| {' | '.join(format_cells(row))} |", flush=True)


main(sys.argv[1:])
