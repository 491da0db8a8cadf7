import tomllib
from pathlib import Path

import pytest

from tests.analysis.worksheet.cases import HEALTHY, OVERLOADED, build_flags, omit_answers
from tests.cli.run import run_cli, run_cli_json
from tests.lab.history import fill_history
from tests.lab.tables import create_tables

UNMEASURABLE = {
    name: HEALTHY[name]
    for name in ("mode", "cap", "editor", "replies", "cpu", "memory", "restarts")
}


def test_without_arguments_it_lists_the_open_questions_and_writes_nothing():
    result = run_cli("advise")
    assert result.returncode == 3
    assert "Who runs this n8n?  --hosting self-hosted|cloud" in result.stdout
    assert list(Path().iterdir()) == []


def test_typed_answers_alone_give_a_verdict():
    result = run_cli("advise", *build_flags(OVERLOADED), "--format", "markdown")
    assert result.returncode == 0
    for expected in ("Switch to queue mode", "The concurrency cap is 10", "What would change it"):
        assert expected in result.stdout


@pytest.mark.parametrize("engine", ["postgres", "sqlite"])
def test_the_history_answers_before_anyone_is_asked(engine, database, tmp_path):
    tables = create_tables(database if engine == "postgres" else tmp_path / "database.sqlite")
    fill_history(tables, 14_000)
    code, first = run_cli_json("advise", *tables.target)
    assert (code, first["verdict"], first["leaning"]) == (3, "undecided", "cap-first")
    assert first["answers"]["database"]["measured"] == engine
    assert first["answers"]["volume"]["measured"] == pytest.approx(1000, rel=0.02)
    assert not {"peak", "volume", "waits"} & {item["id"] for item in first["open_questions"]}

    code, second = run_cli_json("advise", *tables.target, *build_flags(UNMEASURABLE))
    assert (code, second["verdict"]) == (0, "cap-first")
    cap = max(first["answers"]["peak"]["measured"], 10)
    assert second["to_do"][0]["command"] == f"N8N_CONCURRENCY_PRODUCTION_LIMIT={cap}"


@pytest.mark.parametrize(("days", "verdict"), [(14, "stay-regular"), (2, "undecided")])
def test_staying_takes_a_long_enough_history(days, verdict, tmp_path):
    tables = create_tables(tmp_path / "database.sqlite")
    fill_history(tables, 100 * days, days=days)
    _, result = run_cli_json("advise", *tables.target, *build_flags(UNMEASURABLE))
    assert (result["verdict"], result["leaning"]) == (verdict, None)


def test_a_deployment_gives_the_cap_and_where_to_change_it():
    Path("compose.yaml").write_text(
        "services:\n  app:\n    image: n8nio/n8n:2.41.1\n    environment:\n"
        "      N8N_CONCURRENCY_PRODUCTION_LIMIT: 4\n    volumes: ['./data:/home/node/.n8n']\n"
    )
    answers = omit_answers(HEALTHY, "hosting", "mode", "cap", "database", "two-mains") | {
        "waits": True
    }
    _, result = run_cli_json("advise", "--from", "compose.yaml", *build_flags(answers))
    measured = {name: item["measured"] for name, item in result["answers"].items()}
    expected = {"cap": 4, "mode": "regular", "database": "sqlite", "two-mains": False}
    assert measured.items() >= expected.items()
    setting, restart = (action["command"] for action in result["to_do"][:2])
    assert setting == "# in compose.yaml:5\nN8N_CONCURRENCY_PRODUCTION_LIMIT=8"
    assert restart.startswith("docker compose")


def test_answers_add_up_in_a_record_that_can_then_be_signed():
    record = Path("our décision.toml")
    assert run_cli("advise", "--record", record, "--save", "--peak", "8").returncode == 3
    rest = build_flags(omit_answers(HEALTHY, "peak"))
    before = record.read_bytes()
    assert run_cli("advise", "--record", record, *rest).returncode == 0
    assert record.read_bytes() == before
    assert run_cli("advise", "--record", record, "--save", *rest).returncode == 0
    assert tomllib.loads(record.read_text())["verdict"]["id"] == "stay-regular"
    assert run_cli("checklist", "sign", record, "--name", "lab").returncode == 0

    what_if = run_cli("advise", "--record", record, "--restarts", "yes").stdout
    assert "Stay in regular mode" in what_if
    assert "Today's answers give: Switch to queue mode" in what_if


def test_a_database_that_refuses_is_named_and_answers_nothing(database):
    result = run_cli("advise", "--postgres", database.copy_with(name="absent").url)
    assert result.returncode == 3
    assert "The database could not be read" in result.stdout
    assert "Answers" not in result.stdout


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--peak", "abc"], "--peak: 'abc' is not a whole number"),
        (["--editor", "slow"], "not one of fine, under-load, always"),
        (["--record", "absent.toml"], "absent.toml: no such file"),
        (["--save"], "--save needs --record"),
    ],
)
def test_bad_input_gets_one_line(args, cause):
    result = run_cli("advise", *args)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
