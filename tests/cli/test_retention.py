import os
from datetime import timedelta
from pathlib import Path

import pytest

from advisor.sources.database.storage import NEWEST_ROWS
from tests.analysis.retention.stored import NOW, insert_finished
from tests.lab.process import find_free_port
from tests.lab.tables import create_tables
from tests.procedures.samples import CommandLine


@pytest.fixture
def retention(capsys):
    return CommandLine(capsys, "retention")


@pytest.fixture(params=["postgres", "sqlite"])
def location(request):
    return (
        request.getfixturevalue("database") if request.param == "postgres" else Path("n8n.sqlite")
    )


def test_with_no_server_it_works_from_typed_numbers(retention):
    code, data = retention.run_json("--per-day", 1440, "--row-kib", 100, "--days", 30)
    assert code == 1
    assert (data["current"]["days"], data["current"]["cut_by"]) == (6.944, "count")
    assert data["wanted"]["settings"] == {
        "EXECUTIONS_DATA_PRUNE": True,
        "EXECUTIONS_DATA_MAX_AGE": 720,
        "EXECUTIONS_DATA_PRUNE_MAX_COUNT": 54_000,
    }
    assert data["wanted"]["bytes"] == pytest.approx(30 * 1440 * 102_400, rel=0.01)
    limits = ["--max-age", 720, "--max-count", 54_000]
    assert retention("--per-day", 1440, "--days", 30, *limits)[0] == 0
    assert retention("--per-day", 1440, "--days", 30, *limits, "--growth", 10)[0] == 1


def test_without_inputs_it_is_inconclusive(retention):
    code, text = retention()
    assert (code, "--per-day" in text) == (3, True)


def test_an_unreachable_database_is_not_hidden_by_flags(retention):
    code, text = retention(
        "--per-day", 9, "--postgres", f"postgres://n8n@127.0.0.1:{find_free_port()}/n8n"
    )
    assert (code, "refused the connection" in text) == (3, True)


@pytest.mark.parametrize("version", ["1", "2"])
def test_rows_exempt_from_pruning_do_not_count_as_history(retention, location, version):
    tables = create_tables(location, version, prefix="my_")
    long_ago = {"workflowId": "wf", "stoppedAt": NOW - timedelta(days=300)}
    tables.insert(
        "execution_entity",
        {"id": 1, "status": "success", **long_ago},
        {"id": 2, "status": "waiting", **long_ago},
    )
    tables.insert("execution_annotations", {"executionId": 1})
    insert_finished(tables, 1400, 14, first_id=50_000, data=os.urandom(600).hex())
    code, data = retention.run_json(*tables.target)
    assert (code, data["limits_from"]) == (0, "borne out")
    assert data["stored"]["days"] == pytest.approx(14, abs=0.01)
    assert (data["stored"]["executions"], data["stored"]["rows"]) == (1400, 1402)
    assert data["per_day"] == pytest.approx(100, rel=0.01)
    assert 1200 < data["bytes_per_execution"] < 2000


def test_a_large_table_is_sampled_closely(retention, location):
    tables = create_tables(location)
    insert_finished(tables, 3 * NEWEST_ROWS, 20)
    tables.execute('UPDATE execution_entity SET "deletedAt" = "stoppedAt" WHERE id % 2 = 0')
    _, data = retention.run_json(*tables.target)
    assert data["stored"]["sampled"]
    assert data["stored"]["executions"] == pytest.approx(1.5 * NEWEST_ROWS, rel=0.02)
    assert data["per_day"] == pytest.approx(1.5 * NEWEST_ROWS / 20, rel=0.02)


def test_an_empty_table_is_inconclusive(retention, location):
    assert retention(*create_tables(location).target)[0] == 3


def test_a_role_that_may_read_only_the_executions(retention, database, postgres_server):
    tables = create_tables(database)
    insert_finished(tables, 1400, 14, first_id=50_000, data="x")
    role = postgres_server.create_role("retention_reader")
    database.execute(f"GRANT SELECT ON execution_entity TO {role}")
    code, data = retention.run_json("--postgres", database.copy_with(user=role).url)
    assert (code, round(data["per_day"])) == (0, 100)


def test_sqlites_unreturned_space_until_a_vacuum(retention):
    tables = create_tables(Path("n8n.sqlite"))
    insert_finished(tables, 500, 10, data="x" * 50_000)
    tables.execute('DELETE FROM execution_data WHERE "executionId" > 50')
    code, text = retention(*tables.target, "--max-age=336")
    assert (code, "DB_SQLITE_VACUUM_ON_STARTUP=true" in text) == (0, True)
    expected, before = (
        retention.run_json(*tables.target)[1]["stored"]["free_bytes"],
        tables.location.stat(),
    )
    tables.execute("VACUUM")
    assert before.st_size - tables.location.stat().st_size == pytest.approx(expected, rel=0.05)
    assert "VACUUM" not in retention(*tables.target)[1]


def test_shorter_limits_come_with_a_warning_of_what_they_delete(retention):
    tables = create_tables(Path("n8n.sqlite"))
    insert_finished(tables, 1400, 14)
    assert "deletes the oldest 11 days for good" in retention(*tables.target, "--days", 3)[1]
    assert "for good" not in retention(*tables.target, "--days", 30)[1]


def test_the_limits_come_from_the_deployment(retention):
    Path("main.env").write_text("export EXECUTIONS_DATA_MAX_AGE=48\n")
    code, text = retention("--from", "main.env", "--per-day", 100, "--days", 7)
    assert (code, "keep 2 days" in text, "read from main.env:1" in text) == (1, True, True)


@pytest.mark.parametrize("value", ["-1", "abc", "nan", "inf", "0"])
def test_a_bad_number_gets_one_line(retention, value):
    code, text = retention(f"--days={value}")
    assert (code, text.count("\n")) == (2, 1)
