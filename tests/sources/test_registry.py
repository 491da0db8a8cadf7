"""A new source needs only its module, its registry line, its flag and its model field."""

import json
import os
import pkgutil
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import fields
from pathlib import Path

import pytest

import advisor
from advisor.actions.context import build_context, list_lazy_facts
from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.engine.context import Context
from advisor.common.log import open_log
from advisor.models.snapshot import Snapshot
from advisor.sources.registry import SOURCES, select_sources
from advisor.sources.source import Source
from tests.lab.tables import create_tables

TOY_MODEL = """
from dataclasses import dataclass

@dataclass(frozen=True)
class Toy:
    size: int
"""
TOY_SOURCE = """
from advisor.models.toy import Toy
from advisor.sources.source import Source

class ToySource(Source[Toy]):
    label = "the toy file"

    def __init__(self, path):
        self._path = path

    def read(self, request):
        return Toy(self._path.stat().st_size)
"""
READ_TOY = """
import argparse, json, sys
from advisor.actions.context import build_context
from advisor.actions.stack import open_stack
from advisor.cli.arguments import add_target, parse_target

parser = argparse.ArgumentParser()
add_target(parser)
context = build_context(open_stack(parse_target(parser.parse_args(sys.argv[2:]))), ["toy"])
toy = (context if sys.argv[1] == "lazy" else context.snapshot).toy
print(json.dumps([getattr(toy, "size", None) or toy.unseen, context.target]))
"""


def insert_after(path, anchor, line):
    before, separator, after = path.read_text().partition(anchor)
    assert separator, f"{path} has no {anchor!r}"
    path.write_text(f"{before}{anchor}{line}\n{after}")


def add_toy_source(package, schedule):
    (package / "models/toy.py").write_text(TOY_MODEL)
    (package / "sources/toy.py").write_text(TOY_SOURCE)
    insert_after(
        package / "sources/registry.py",
        "SOURCES = {\n",
        f'"toy": SourceSpec("{schedule}", "toy:ToySource", lambda it: it.options.toy, "toy:Toy"),',
    )
    insert_after(
        package / "actions/target_options.py",
        "class TargetOptions:\n",
        '    toy: Path | None = _declare_flag(Flag("--toy", "FILE", "a toy file"))',
    )
    path, anchor = {
        "probed": ("models/snapshot.py", "    addresses: Addresses = Addresses()\n"),
        "lazy": (
            "analysis/engine/context.py",
            "    storage: Storage | Unavailable = NO_DATABASE\n",
        ),
    }[schedule]
    insert_after(
        package / path, anchor, '    toy: Toy | Unavailable = Unavailable("not configured", "")'
    )
    insert_after(package / path, '"""\n', "from advisor.models.toy import Toy")


def run_python(*args):
    environment = os.environ | {"PYTHONPATH": str(Path("copy").resolve())}
    result = subprocess.run(
        [sys.executable, *args], env=environment, capture_output=True, text=True, check=False
    )
    assert not result.returncode or "watching" in result.stderr, result.stderr
    return result.stdout


@pytest.mark.parametrize("schedule", ["probed", "lazy"])
def test_a_new_source_is_read_recorded_and_replayed(schedule):
    shutil.copytree(Path(advisor.__file__).parent, "copy/advisor")
    add_toy_source(Path("copy/advisor"), schedule)
    create_tables(Path("n8n.sqlite"))
    Path("toy.txt").write_text("1234567")
    Path("advisor.toml").write_text('[stacks.lab]\ntoy = "toy.txt"\nsqlite = "n8n.sqlite"\n')

    def read_toy(*args):
        return json.loads(run_python("-c", READ_TOY, schedule, *args))

    assert read_toy() == ["not configured", []]
    assert read_toy("--toy", "toy.txt") == [7, ["--toy", "toy.txt"]]

    options = ["--for", "1s", "--save", "r", "--with-history", "--format", "json"]
    run_python("-m", "advisor", "watch", "--stack", "lab", *options)
    Path("toy.txt").unlink()
    assert read_toy("--replay", "r") == [7, ["--replay", "r"]]


def test_each_source_has_its_model_field():
    assert select_sources("probed").keys() <= Snapshot.model_fields.keys()
    assert set(list_lazy_facts()) <= {field.name for field in fields(Context)}


@pytest.mark.parametrize("spec", SOURCES.values(), ids=SOURCES)
def test_each_import_path_resolves(spec):
    assert Source in pkgutil.resolve_name(f"advisor.sources.{spec.source_path}").__mro__
    assert bool(spec.model_path) == (spec.schedule in ("initial", "lazy"))
    if spec.model_path:
        assert isinstance(pkgutil.resolve_name(f"advisor.models.{spec.model_path}"), type)


def test_only_the_named_facts_are_loaded():
    create_tables(Path("n8n.sqlite"))
    with closing(open_stack(TargetOptions(sqlite=Path("n8n.sqlite")))) as stack:
        context = build_context(stack, ["workflows", "redis", "deployment"])
    assert context.workflows.workflows == ()
    assert context.history.unseen == "not configured"


def test_an_unavailable_fact_is_logged_with_its_reason_and_no_detail():
    create_tables(Path("n8n.sqlite"))
    with closing(open_stack(TargetOptions(sqlite=Path("n8n.sqlite")))) as stack:
        Path("n8n.sqlite").unlink()
        with open_log(Path("log"), pytest.fail):
            build_context(stack, ["storage"])
    log = Path("log").read_text()
    assert "DatabaseSource is unavailable: missing" in log
    assert "storage is unavailable: missing" in log
    assert "n8n.sqlite" not in log
