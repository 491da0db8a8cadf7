"""Files at and past each stated limit, read by the real command with memory and CPU limits."""

import itertools
import subprocess
from compression import zstd
from pathlib import Path

import msgspec
import pytest

from advisor.common.errors import InputError
from advisor.common.formatting import GIB, MIB
from advisor.common.toml import MAX_BYTES, MAX_DEPTH, MAX_TABLES, read_toml
from advisor.models.metric_sample import MetricSample
from advisor.procedures.library import load_procedures
from advisor.procedures.schema import MAX_STEPS
from advisor.sources.recording.frames import FIRST_LINE, MAX_BODY, FrameKind, pack_frame
from tests.cli.run import COMMAND
from tests.recorded import write_recording
from tests.snapshots import make_snapshot

RECORD = 'format = 1\ntitle = "t"\ncreated_at = 2027-01-05T03:00:00Z\ncreated_by = "lab"\n'
SECTION = f"{RECORD}[sheets.notes]\n"
EVENT = '[[timeline]]\nat = 2027-01-05T03:00:00Z\nby = "lab"\nwhat = "{}"\n'
SHOW = ("checklist", "show")


def run_limited(*args, memory=GIB):
    """The limits far exceed normal usage, so reaching one means that usage is unbounded."""
    script = f'ulimit -d {memory // 1024} && ulimit -t 60 && OPENBLAS_NUM_THREADS=1 exec "$@"'
    result = subprocess.run(["sh", "-c", script, "sh", COMMAND, *args], capture_output=True)
    assert b"Traceback" not in result.stderr
    return result.returncode, result.stderr.decode()


def repeat_template(template, count):
    return "".join(map(template.format, range(count)))


def make_nested(depth):
    return f"{SECTION}x = {'[' * depth}{']' * depth}"


OVER_LIMIT = {
    "size": (lambda: RECORD + "#" * MAX_BYTES, "larger than the limit of 8 MiB"),
    "tables": (lambda: repeat_template("[k{}.a.a]\n", 500_000), "limit of 300,000 tables"),
    "long keys": (
        lambda: repeat_template("k{}" + ".a" * 90 + "=1\n", 40_000),
        "limit of 300,000 tables",
    ),
    "deep key": (lambda: "x = {" + "a.'b' . " * 100_000 + "c = 1}", "nested over 100 deep"),
    "deep array": (lambda: make_nested(100_000), "nested over 100 deep"),
    "deep by both": (lambda: SECTION + "x=" + f"{{{'a.' * 90}a=" * 30 + "1" + "}" * 30, "nested"),
    "number": (lambda: f"{SECTION}x = 0x{'f' * 100_000}", "beyond TOML's 64 bits"),
    "open strings": (lambda: 'x = """' + '\\"""' * 1_000_000, "not valid TOML"),
    "signatures": (lambda: RECORD + "[[signatures]]\n" * 101, "signatures"),
}
WITHIN_LIMIT = {
    "size": lambda: RECORD + repeat_template(EVENT.replace("{}", "{}" + "x." * 400), 9500),
    "depth": lambda: make_nested(MAX_DEPTH - 3),
}


@pytest.mark.parametrize("case", OVER_LIMIT)
def test_toml_past_a_limit_is_refused(case):
    text, cause = OVER_LIMIT[case]
    Path("big.toml").write_text(text())
    code, output = run_limited(*SHOW, "big.toml")
    assert (code, cause in output) == (2, True), output


@pytest.mark.parametrize("case", WITHIN_LIMIT)
def test_a_record_just_within_the_limits_opens(case):
    Path("big.toml").write_text(WITHIN_LIMIT[case]())
    assert run_limited(*SHOW, "big.toml") == (0, "")


def test_the_maximum_table_count_fits_the_memory_limit():
    Path("big.toml").write_text(repeat_template("[k{}" + ".a" * 19 + "]\n", MAX_TABLES // 20))
    assert "not a record" in run_limited(*SHOW, "big.toml")[1]


def test_dots_and_brackets_in_text_are_not_counted():
    noise = "a.[{" * MAX_TABLES
    forms = (f'"\\"{noise}"', f"'{noise}'", f'"""\n"{noise}""""', f"'''\n'{noise}''''")
    Path("t.toml").write_text("".join(f"k{n} = {s}\n" for n, s in enumerate(forms)) + f"# {noise}")
    assert len(read_toml(Path("t.toml"))) == 4


@pytest.mark.parametrize(
    "args",
    [(*SHOW, "/dev/zero"), ("size", "--stack", "a", "--profile", "/dev/zero")],
    ids=["record", "profile"],
)
def test_an_endless_file_is_refused(args):
    assert "larger than the limit" in run_limited(*args)[1]


def test_a_procedure_has_a_limit_of_steps():
    path, step = Path("ours.toml"), '[[steps]]\nid = "s{}"\ntitle = "t"\nwhy = "w"\n'
    path.write_text('title = "t"\nsummary = "s"\n' + repeat_template(step, MAX_STEPS))
    assert len(load_procedures([path])["ours"].steps) == MAX_STEPS
    path.write_text('title = "t"\nsummary = "s"\n' + repeat_template(step, MAX_STEPS + 1))
    with pytest.raises(InputError, match="at most 1000 items"):
        load_procedures([path])


def compress_zeros(size):
    stream = zstd.ZstdCompressor(1)
    return (
        b"".join(map(stream.compress, itertools.repeat(bytes(MIB), size // MIB))) + stream.flush()
    )


def test_a_snapshot_that_unpacks_without_end_is_refused():
    frame = pack_frame(
        FrameKind.FIRST, msgspec.msgpack.encode(MetricSample(1)), compress_zeros(GIB)
    )
    Path("bomb").write_bytes(FIRST_LINE + frame)
    code, output = run_limited("diagnose", "--replay", "bomb", memory=GIB // 2)
    assert (code, "unpacks to over 16 MiB" in output) == (2, True)


def test_a_recorded_fact_that_unpacks_without_end_is_refused():
    with write_recording(Path("bomb"), [make_snapshot()]).open("ab") as file:
        file.write(pack_frame(FrameKind.FACT, b"deployment", compress_zeros(2 * MAX_BODY)))
    code, output = run_limited("diagnose", "--replay", "bomb", memory=3 * GIB)
    assert (code, "unpacks to over 1,024 MiB" in output) == (2, True)
