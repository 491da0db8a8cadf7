import numpy as np
import pytest

from tests.cli.run import run_cli, run_cli_json
from tests.lab.history import make_history, store_history
from tests.lab.postgres import PASSWORD
from tests.lab.tables import create_tables


@pytest.fixture
def target(database):
    tables = create_tables(database)
    workflows = np.tile([0] * 30 + [1] * 10, 48)
    store_history(tables, make_history(np.repeat(np.arange(48) * 3600, 40), 10, workflow=workflows))
    return tables.target


def test_with_no_target_it_works_from_its_flags():
    code, data = run_cli_json("size", "--workers", 4, "--concurrency", 20)
    assert (code, data["history"], data["wait_s"]) == (0, None, None)
    assert data["plan"] == {"workers": 4, "concurrency": 20, "pool_size": 2}
    expected = {"n8n": 10, "needed": 17, "available": 97, "headroom": 80, "one_per_execution": 81}
    assert data["connections"] == expected


def test_a_plan_that_does_not_fit_exits_1():
    result = run_cli("size", "--workers", 4, "--pool-size", 20, "--format", "markdown")
    assert result.returncode == 1
    assert "does not fit" in result.stdout


@pytest.mark.parametrize(
    "args",
    [("--workers", "-1"), ("--concurrency", "abc"), ("--growth", "nan"), ("--workload", "gpu")],
)
def test_a_bad_value_gets_one_line(args):
    result = run_cli("size", *args)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert all(arg in result.stderr for arg in args)


def test_it_recommends_from_history_and_evaluates_a_smaller_fleet(target):
    code, data = run_cli_json("size", *target)
    assert (code, data["plan"]["workers"], data["plan"]["concurrency"]) == (0, 3, 20)
    assert (data["history"]["executions"], data["history"]["peak_concurrency"]) == (1920, 40)
    code, data = run_cli_json("size", *target, "--workers", 2, "--concurrency", 5)
    assert (code, data["wait_s"]) == (1, {"p50": 10, "p95": 30, "max": 30})
    assert "at 10× the volume" in run_cli("size", *target, "--growth", 10).stdout


def test_a_database_that_refuses_is_not_taken_for_a_pass(database):
    result = run_cli("size", "--postgres", database.copy_with(password=PASSWORD + "x").url)
    assert result.returncode == 3
    assert "rejected the user or password" in result.stdout
    assert PASSWORD not in result.stdout + result.stderr


def test_history_lists_the_load_by_workflow(target):
    code, data = run_cli_json("history", *target, "--sort", "name")
    assert (code, data["peak_concurrency"]) == (0, 40)
    shares = [(load["workflow"]["name"], load["share"]) for load in data["workflows"]]
    assert shares == [("Quote a price", 0.25), ("Sync orders", 0.75)]
    text = run_cli("history", *target, "--top", 1).stdout
    assert all(part in text for part in ("1,920 executions", "Mon ", "1 more", "Sync orders"))


def test_history_needs_a_database():
    result = run_cli("history")
    assert result.returncode == 2
    assert "--postgres" in result.stderr
