import pytest

from advisor.cli.main import build_parser
from tests.cli.run import run_cli


@pytest.mark.parametrize(
    ("command", "destination", "expected"),
    [
        ("size --ram-gib 16", "ram_gib", 16),
        ("size --response-mib 1GB", "response_mib", 1024),
        ("size --cpu-share 30%", "cpu_share", 0.3),
        ("size --vcpus 8000m", "vcpus", 8),
        ("history --top 1k", "top", 1000),
        ("write --webhooks 0", "webhook_processors", 0),
        ("advise --sample 2min", "sample", 120),
        ("advise --volume 12,500", "answer volume", 12_500),
        ("retention --days 30", "days", 30),
        ("retention --max-age 720", "max_age", 720),
        ("retention --max-age 30d", "max_age", 720),
        ("retention --row-kib 1MB", "row_kib", 1024),
        ("retention --per-day 1/min", "per_day", 1440),
        ("diagnose --seconds 1m", "seconds", 60),
        ("watch --for 2m", "seconds", 120),
        ("watch --for 1d12h", "seconds", 129_600),
        ("watch --every 500ms", "every", 0.5),
        ("drill load --minutes 2", "minutes", 2),
        ("drill load --minutes 90s", "minutes", 1.5),
        ("drill load --mib 512KB", "mib", 0.5),
        ("drill load --factor 3x", "factor", 3),
        ("drill load --patience 150", "patience", 150),
    ],
)
def test_a_flag_converts_to_its_own_unit(command, destination, expected):
    arguments = command.split()
    assert getattr(build_parser(arguments[:1]).parse_args(arguments), destination) == expected


def test_the_printed_flags_reproduce_the_inputs():
    first = run_cli("size", "--ram-gib", "7000MB", "--growth", "1,2345678").stdout
    line = next(line for line in first.splitlines() if "Typed:" in line)
    flags = line.partition("Typed:")[2].replace(",", "").split()
    assert flags == ["--ram-gib", "7000MiB", "--growth", "1.2345678"]
    assert run_cli("size", *flags).stdout == first
