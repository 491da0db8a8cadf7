"""`drill restore` on all that a real n8n keeps in Postgres."""

import pytest

from tests.cli.run import run_cli_json

pytestmark = pytest.mark.n8n


@pytest.mark.parametrize("kind", ["plain", "custom"])
def test_a_backup_of_a_running_n8n_restores(lab, database, kind):
    login = {"name": "Shop", "type": "httpBasicAuth", "data": {"user": "lab", "password": "x"}}
    lab.call_rest("POST", "credentials", login)
    lab.call_concurrently(3)
    lab.drain()
    lab.database.run_tool("pg_dump", f"--format={kind}", "--file=backup")

    code, result = run_cli_json("drill", "restore", "backup", "--into", database.url, *lab.target)

    assert (code, result["status"]) == (0, "pass"), result["proofs"]
    for table, restored in {
        "workflow_entity": result["workflows"]["same"],
        "credentials_entity": result["credentials"]["same"],
        "migrations": result["migrations"]["restored"],
        "execution_data": database.fetch_value("SELECT count(*) FROM execution_data"),
    }.items():
        assert restored == lab.database.fetch_value(f"SELECT count(*) FROM {table}") > 0
