"""Line endings and encodings of each file type, except deployments and workflows."""

import codecs
import os
import shutil
from pathlib import Path

import pytest

from advisor.actions.demo import get_recording_path
from advisor.actions.load_options import LoadOptions
from advisor.actions.profile import read_profile
from advisor.common.errors import InputError
from advisor.procedures.library import load_procedures
from advisor.procedures.ssh import read_allowed_signers
from advisor.procedures.store import read_record
from advisor.sources.variables import Variables
from tests.cli.run import run_cli
from tests.lab.history import fill_history
from tests.lab.tables import create_tables

RELEASED = Path(__file__).parents[1] / "compatibility/format-1"
DIRECTORY = Path("état 订单 #1 100% ?a=b")
PASSWORD = "DB_POSTGRESDB_PASSWORD"
CHECKLIST = """\
extends = "cutover"
title = "Наши шаги"
summary = "Nos étapes"
[[steps]]
id = "ticket"
title = "变更单"
why = '''Policy,
on two lines.'''
"""
READERS = {
    "record": ((RELEASED / "record.toml").read_text(), read_record),
    "profile": ((RELEASED / "advisor.toml").read_text(), read_profile),
    "checklist": (CHECKLIST, lambda path: load_procedures([path])["cutover"].steps[-1]),
    "signers": (
        (RELEASED / "allowed_signers").read_text(),
        lambda path: read_allowed_signers(path).text.partition("operator")[2].split(),
    ),
    "headers": (
        "Authorization: Bearer p@ss#$%\nX-Team: two words\n",
        lambda path: (
            LoadOptions(path="a", header=[f"@{path}"]).build_webhook("a", "webhook").headers
        ),
    ),
    "password": (
        "p@ss#$%é\n",
        lambda path: Variables({f"{PASSWORD}_FILE": f"./{path}"}).get_text(PASSWORD),
    ),
}
VARIANTS = {
    "crlf": lambda content: content.replace(b"\n", b"\r\n"),
    "bom": lambda content: codecs.BOM_UTF8 + content,
    "no final newline": bytes.rstrip,
    "comment": lambda content: "# Révisé, 已审核: it's \"fine\n\n".encode() + content,
}


@pytest.fixture(autouse=True)
def _create_directory():
    DIRECTORY.mkdir()


@pytest.mark.parametrize(
    ("kind", "variant"),
    [
        (kind, variant)
        for kind in READERS
        for variant in VARIANTS
        if (kind, variant) != ("password", "comment")
    ],
)
def test_the_variant_and_the_path_change_nothing(kind, variant):
    text, read = READERS[kind]
    plain, saved = Path("plain.toml"), DIRECTORY / "Nos étapes (2).toml"
    plain.write_text(text)
    saved.write_bytes(VARIANTS[variant](text.encode()))
    assert read(plain)
    assert read(saved) == read(plain)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("kind", READERS)
def test_utf_16_is_refused_with_or_without_a_byte_order_mark(kind, encoding):
    text, read = READERS[kind]
    Path("saved.toml").write_text(text, encoding)
    with pytest.raises(InputError, match=r"saved\.toml:1: not UTF-8"):
        read(Path("saved.toml"))


@pytest.mark.parametrize("kind", READERS)
def test_another_encoding_is_refused_with_its_line(kind):
    Path("saved.toml").write_bytes(codecs.BOM_UTF8 + "\n# é\n".encode("latin-1"))
    with pytest.raises(InputError, match=r"saved\.toml:2: not UTF-8"):
        READERS[kind][1](Path("saved.toml"))


@pytest.mark.parametrize(
    ("name", "procedure_id"), [("Our steps (2)", "our-steps-2-"), ("订单", "own")]
)
def test_any_file_name_gives_a_procedure_its_id(name, procedure_id):
    path = Path(f"{name}.toml")
    path.write_text(CHECKLIST.partition("\n")[2])
    assert load_procedures([path])[procedure_id].title == "Наши шаги"


def test_a_recording_and_a_sqlite_file_open_at_any_path(run):
    recording = shutil.copy(get_recording_path("no-worker"), DIRECTORY / "panne d'été")
    assert run.run_json("diagnose", "--replay", recording)[1]["verdict"] == "no-worker"
    fill_history(create_tables(DIRECTORY / "database.sqlite"), 50)
    for path in (DIRECTORY, DIRECTORY / "database.sqlite"):
        assert run.run_json("history", "--sqlite", path)[1]["executions"] == 50


@pytest.mark.parametrize("content", [b"", b"-- a dump\n", b"\x1f\x8b\x08"])
@pytest.mark.parametrize("command", ["size", "diagnose", "advise", "retention", "check"])
def test_a_file_that_is_not_sqlite_is_bad_input(run, command, content):
    Path("n8n.db").write_bytes(content)
    code, output = run(command, "--sqlite", "n8n.db")
    assert (code, "n8n.db: not a SQLite database" in output) == (2, True)


def test_a_name_that_is_not_utf_8_is_refused_and_saves_nothing():
    result = run_cli("advise", "--owner", os.fsdecode(b"\xe9quipe"), "--record", "r", "--save")
    assert (result.returncode, "not UTF-8" in result.stderr) == (2, True)
    assert not Path("r").exists()
