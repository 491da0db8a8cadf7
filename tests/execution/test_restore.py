"""The restore drill, on dumps that pg_dump made."""

import codecs
import gzip
import os
import time
from compression import zstd
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from advisor.actions.drill_restore import run_restore_drill
from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.drills.restore import evaluate_restore, get_backup_age_s
from advisor.common.errors import InputError
from advisor.procedures.store import read_record
from tests.cli.run import run_cli, run_cli_json
from tests.execution.source import (
    CIPHER,
    SQL_LIKE_TEXT,
    fill_source,
    make_execution_row,
    make_workflow_row,
)
from tests.lab.postgres import PASSWORD

TABLES = "SELECT count(*) FROM pg_tables WHERE schemaname !~ '^(pg_|information)'"


def dump_database(source, *options, change=None):
    path = Path("nightly backup é")
    source.location.run_tool("pg_dump", "--file", path, *options)
    if change:
        path.write_bytes(change(path.read_bytes()))
    return path


def run_restore(backup, into, source):
    stack = open_stack(TargetOptions(postgres=getattr(source, "location", source).url))
    return run_restore_drill(backup, getattr(into, "url", into), stack)


def check_restore(backup, into, source):
    return evaluate_restore(run_restore(backup, into, source))


def test_the_command_records_its_result_and_no_secret(source, scratch):
    args = [
        "drill",
        "restore",
        dump_database(source, "-Fc"),
        "--into",
        scratch.name,
        *source.target,
    ]

    code, result = run_cli_json(*args, "--record", "record.toml")
    second_run = run_cli(*args)

    assert (code, result["workflows"]["same"], result["credentials"]["same"]) == (0, 3, 1)
    assert result["migrations"] == {"source": 2, "restored": 2}
    assert result["seconds"] > 0
    measurement = read_record(Path("record.toml"))[0].measurements["restore-drill"]
    assert (measurement.status, measurement.stack) == ("pass", "production")
    assert (second_run.returncode, second_run.stderr.count("\n")) == (2, 1)
    assert "is not empty" in second_run.stderr
    output = f"{result}{second_run.stderr}{Path('record.toml').read_text()}"
    assert PASSWORD not in output
    assert CIPHER not in output


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ("-Fp", None),
        ("-Fp --column-inserts", None),
        ("-Fp --clean --schema=public", gzip.compress),
        ("-Fp --quote-all-identifiers --clean --if-exists --schema=public", zstd.compress),
        ("-Fp", lambda text: codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n").rstrip()),
        (
            "-Fp",
            lambda text: text.replace(b"SET lock_", b"SET transaction_timeout = 0;\nSET lock_"),
        ),
        ("-Fc --create --clean", gzip.compress),
        ("-Ft", None),
        ("-Fd", None),
    ],
)
def test_every_way_to_dump_restores_the_same(source, scratch, options, change):
    result = check_restore(dump_database(source, *options.split(), change=change), scratch, source)

    assert result.status == "pass", result
    assert scratch.fetch_value("SELECT data FROM execution_data") == SQL_LIKE_TEXT


def test_another_schema_and_prefix_under_another_owner(postgres_server, new_database):
    source = fill_source(new_database(), schema="Our n8n", prefix="p_")
    role = postgres_server.create_role()
    scratch = new_database(owner=role).copy_with(user=role)

    assert check_restore(dump_database(source), scratch, source).status == "pass"


@pytest.mark.parametrize("options", ["--create", "--create --clean"])
def test_a_dump_that_would_replace_a_database_is_refused(source, scratch, options):
    with pytest.raises(InputError, match=r"backup é:\d+: (CREATE|DROP) DATABASE would"):
        run_restore(dump_database(source, *options.split()), scratch, source)

    assert source.execute("SELECT count(*) FROM workflow_entity") == [(3,)]


def test_a_refusal_at_the_last_line_rolls_back(source, scratch):
    suffix = f"COMMIT;\n\\connect {source.location.name}\nDROP TABLE workflow_entity;\n".encode()

    with pytest.raises(InputError, match="would enter another database"):
        run_restore(dump_database(source, change=lambda text: text + suffix), scratch, source)

    assert scratch.fetch_value(TABLES) == 0


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE SCHEMA other; CREATE TABLE other.notes ()",
        "CREATE FUNCTION one() RETURNS int RETURN 1",
        "SELECT lo_create(0)",
    ],
)
def test_a_database_that_is_not_empty_is_refused(source, scratch, statement):
    scratch.execute(statement)

    with pytest.raises(InputError, match="is not empty"):
        run_restore(dump_database(source), scratch, source)


def test_an_extension_does_not_count_as_content(source, scratch):
    scratch.execute('CREATE EXTENSION "uuid-ossp"')

    assert check_restore(dump_database(source), scratch, source).status == "pass"


def test_what_is_no_scratch_database_is_refused(source, scratch):
    backup = dump_database(source)
    refusals = {
        source.location.name: "is not empty",
        "template1": "the server's own",
        "absent": "make it with createdb",
        "host=elsewhere": "takes a database's name",
        scratch.copy_with(name="").url: "names no database",
        scratch.copy_with(password="wrong").url: "rejected the user or password",
    }
    for into, cause in refusals.items():
        with pytest.raises(InputError, match=cause):
            run_restore(backup, into, source)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"SQLite format 3\0", "is a SQLite database"),
        ("-- PostgreSQL database dump".encode("utf-16"), "is UTF-16"),
        (b"\x1f\x8b\x08", "ended before"),
        (b"pg_dump: error: connection failed\n", "does not begin as pg_dump's files do"),
        (b"--\npassword hunter2;\n", r"backup:2: not a statement that pg_dump writes\. Nothing"),
    ],
)
def test_what_is_no_dump_is_named(source, scratch, content, cause):
    Path("backup").write_bytes(content)

    with pytest.raises(InputError, match=cause):
        run_restore(Path("backup"), scratch, source)


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ("-Fp", lambda text: text[: text.index(b"CREATE INDEX")]),
        ("-Fp", lambda text: text[: text.index(CIPHER.encode()) + 20]),
        ("-Fp", lambda text: gzip.compress(text)[:-300]),
        ("-Fc", lambda text: text[:-300]),
        ("-Fp", lambda text: text.replace(b"\n1\tf\t", b"\n" + CIPHER.encode() + b"\tf\t")),
    ],
)
def test_a_damaged_backup_fails_and_leaves_nothing(source, scratch, options, change):
    result = check_restore(dump_database(source, options, change=change), scratch, source)

    assert (result.status, scratch.fetch_value(TABLES)) == ("fail", 0)
    assert result.summary.startswith("the backup did not restore: ")
    assert CIPHER[:10] not in str(result)


def test_rows_without_a_parent_are_not_blamed_on_the_backup(source, scratch):
    source.execute(
        """ALTER TABLE execution_data ADD FOREIGN KEY ("executionId") REFERENCES execution_entity;
        SET session_replication_role = replica;
        INSERT INTO execution_data ("executionId", data) VALUES (99, '')"""
    )
    result = check_restore(dump_database(source, "-Fc"), scratch, source)
    assert result.status == "fail" and "every new backup fails too" in result.fix


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--schema-only", "lacks n8n's list of migrations"),
        ("--exclude-table-data=credentials_entity", "lacks or alters 1 credential: Shop"),
        ("--exclude-table-data=workflow_history", "no rows in workflow_history"),
        ("--exclude-table=webhook_entity", "lacks 1 table: webhook_entity"),
        ("--table=credentials_entity", "does not hold n8n's tables"),
    ],
)
def test_a_partial_backup_fails(source, scratch, option, cause):
    result = check_restore(dump_database(source, option), scratch, source)

    assert result.status == "fail"
    assert cause in result.summary


def test_a_backup_without_executions_passes(source, scratch):
    backup = dump_database(source, "--exclude-table-data=execution_*")

    assert check_restore(backup, scratch, source).status == "pass"


def test_altered_content_fails(source, scratch):
    backup = dump_database(source, change=lambda text: text.replace(CIPHER.encode(), b"other"))

    assert check_restore(backup, scratch, source).summary.endswith("alters 1 credential: Shop")


def test_work_since_the_backup_warns(source, scratch):
    backup = dump_database(source)
    source.insert(
        "workflow_entity", make_workflow_row("d", datetime.now(UTC) + timedelta(seconds=1))
    )
    source.execute(
        """UPDATE workflow_entity SET nodes = '[]', "updatedAt" = now() WHERE id = 'a'"""
    )
    source.execute("DELETE FROM credentials_entity")
    source.insert("migrations", {"timestamp": 2, "name": "Newer"})

    result = check_restore(backup, scratch, source)

    assert result.status == "warn"
    assert "older n8n, 1 migration behind" in result.summary
    assert "2 workflows changed since the backup: Flow a, Flow d" in result.evidence
    assert "1 credential deleted since the backup: Shop" in result.evidence


def test_a_copied_file_is_dated_by_the_executions_that_it_lacks(source, scratch):
    backup = dump_database(source)
    source.insert("execution_entity", make_execution_row(datetime.now(UTC) - timedelta(days=3)))

    assert check_restore(backup, scratch, source).summary == "it restores, but it is 3 days old"


def test_the_files_time_dates_the_backup_of_an_idle_n8n(source, scratch):
    backup = dump_database(source)
    os.utime(backup, (0, time.time() - 7200))

    drill = run_restore(backup, scratch, source)

    assert get_backup_age_s(drill) == pytest.approx(7200, abs=60)
    assert evaluate_restore(drill).status == "pass"
    assert (
        evaluate_restore(replace(drill, started_at=drill.started_at + timedelta(1.1))).status
        == "warn"
    )


def test_what_may_not_be_read_is_unknown(postgres_server, source, scratch):
    role = postgres_server.create_role()
    source.execute(f"GRANT SELECT ON workflow_entity, migrations TO {role}")

    result = check_restore(dump_database(source), scratch, source.location.copy_with(user=role))

    assert result.status == "unknown"
    assert "credentials were not compared (denied" in result.summary


def test_a_role_that_may_not_restore_does_not_fail_the_backup(postgres_server, source, scratch):
    scratch.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")

    result = check_restore(
        dump_database(source), scratch.copy_with(user=postgres_server.create_role()), source
    )

    assert (result.status, "permission denied" in result.summary) == ("unknown", True)


def test_missing_tools_are_named(source, scratch, monkeypatch):
    backup = dump_database(source)
    monkeypatch.setenv("PATH", "")

    with pytest.raises(InputError, match="psql is not on the PATH"):
        run_restore(backup, scratch, source)
