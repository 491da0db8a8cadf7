import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.run import run_cli, run_cli_json
from tests.deployments.build import CASES, make_workload, write_compose, write_file
from tests.lab.faulty_workflows import FAULTY_WORKFLOWS
from tests.lab.process import find_free_port

KEYS = {"rule", "severity", "file", "line", "subject", "message", "fix"}


def test_exit_codes():
    assert run_cli("check", write_compose()).returncode == 0
    assert run_cli("check", write_compose(worker={"deploy": None})).returncode == 1
    assert run_cli("check", write_compose({"N8N_ENCRYPTION_KEY": "${KEY}"})).returncode == 3


def test_a_path_with_no_n8n_is_an_error():
    write_file("other/compose.yaml", "services: {web: {image: nginx}}")
    write_file("other/tsconfig.json", "// comment\n{}")
    alone = run_cli("check", "other")
    assert (alone.returncode, alone.stdout) == (2, "")
    assert alone.stderr == "n8n-advisor: other: no n8n deployment or workflow in it\n"
    code, data = run_cli_json("check", "other", "absent", write_compose())
    assert (code, data["checked"], len(data["refused"])) == (2, 1, 2)


def test_deployments_and_workflows_together():
    write_compose(worker=None)
    write_file("flows/all.json", json.dumps(FAULTY_WORKFLOWS))
    code, data = run_cli_json("check")
    assert (code, data["checked"], data["workflows"]) == (1, 2, len(FAULTY_WORKFLOWS))
    assert {finding["file"] for finding in data["findings"]} == {"compose.yaml", "flows/all.json"}
    assert all(finding.keys() >= KEYS for finding in data["findings"])


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ((CASES / "k8s-several-mains/n8n.yaml").read_text(), "several-mains"),
        (json.dumps({"kind": "List", "items": [make_workload("main")]}), "no-worker"),
    ],
    ids=["helm", "kubectl"],
)
def test_standard_input(text, rule):
    first = run_cli_json("check", "-", stdin=text)[1]["findings"][0]
    assert (first["rule"], first["file"]) == (rule, "<stdin>")


def test_sarif_includes_locations_and_waivers():
    file = Path(write_compose(file="my stack/compose.yaml", worker={"deploy": None}))
    write_file(file, f"# n8n-advisor: ignore one-worker a small team\n{file.read_text()}")
    result = run_cli("check", file.absolute(), "--format", "sarif")
    (run,) = json.loads(result.stdout)["runs"]
    (finding,) = run["results"]
    location = finding["locations"][0]["physicalLocation"]
    assert (result.returncode, finding["suppressions"][0]["justification"]) == (0, "a small team")
    assert location["artifactLocation"]["uri"] == "my%20stack/compose.yaml"
    assert file.read_text().splitlines()[location["region"]["startLine"] - 1] == "  worker:"
    assert finding["ruleId"] in {rule["id"] for rule in run["tool"]["driver"]["rules"]}


@pytest.mark.parametrize("output_format", ["text", "markdown", "sarif"])
def test_no_secret_is_shown(output_format):
    secret = "s3cr3t-m4rk3r"
    names = ("N8N_ENCRYPTION_KEY", "QUEUE_BULL_REDIS_PASSWORD", "N8N_ENCRYPTON_KEY", "N8N_METRICS")
    worker = dict.fromkeys(names, secret) | {
        "DB_POSTGRESDB_HOST": f"postgres://n8n:{secret}@db",
        "N8N_WEBHOOK_URL": f"https://me:{secret}@a.example/",
        "DB_POSTGRESDB_PASSWORD": f"a${secret}",
        "command": f"{secret} worker",
    }
    write_file(".env", "")
    result = run_cli("check", write_compose(worker=worker), "--format", output_format)
    assert "key-differs" in result.stdout
    assert "s3cr3t" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("path", "excluded"), [("compose.yaml", "advisor.actions.workflows"), ("a.json", "yaml")]
)
def test_each_input_kind_imports_only_what_it_needs(path, excluded):
    write_compose()
    write_file("a.json", json.dumps(FAULTY_WORKFLOWS))
    args = [sys.executable, "-X", "importtime", "-m", "advisor", "check", path]
    output = subprocess.run(args, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "advisor.actions.check" in imported
    assert not imported & {excluded, "pydantic", "rich", "textual"}


def test_a_named_database_that_cannot_be_read_is_no_pass():
    url = f"postgres://n8n@127.0.0.1:{find_free_port()}/n8n"
    code, data = run_cli_json("check", write_compose(), "--postgres", url)
    assert (code, len(data["unread"])) == (3, 1)
    result = run_cli("check", "--from", "compose.yaml")
    assert (result.returncode, "The workflows were not read" in result.stdout) == (0, True)
