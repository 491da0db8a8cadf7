"""`write --to` over files that exist."""

import errno
from pathlib import Path

import pytest

from advisor.common.errors import InputError
from advisor.models.plan import Plan
from tests.cli.run import run_cli, run_cli_json
from tests.cli.write_support import (
    LEGACY_OVERLAY,
    PLAN_ARGUMENTS,
    SQLITE_COMPOSE_FILE,
    create_env_file,
    create_regular_project,
    create_sqlite_project,
    read_directory,
    write_plan,
)
from tests.deployments.build import read_deployment, write_file

OVERLAY = Path("compose.queue.yaml")
LARGER_PLAN = Plan(workers=2, concurrency=20)


@pytest.mark.parametrize("create_project", [create_sqlite_project, create_env_file])
def test_identical_content_is_not_written_again(create_project):
    create_project()
    assert run_cli("write", *PLAN_ARGUMENTS, "--to", ".").returncode == 0
    before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
    result = run_cli("write", *PLAN_ARGUMENTS, "--to", ".")
    assert (result.returncode, "up to date" in result.stdout) == (0, True)
    assert {path: path.stat().st_mtime_ns for path in Path().iterdir()} == before


def test_defining_the_variables_changes_no_overlay():
    write_file("compose.yaml", SQLITE_COMPOSE_FILE)
    write_plan()
    create_env_file()
    assert {update.status for update in write_plan().updates.values()} == {"unchanged"}


def test_the_diff_is_shown_before_the_file_is_updated():
    create_regular_project()
    write_plan()
    before = read_directory()
    arguments = ("write", "--workers", 2, "--concurrency", 20)
    data = run_cli_json(*arguments)[1]
    change = "-    command: [worker, --concurrency=10]\n+    command: [worker, --concurrency=20]\n"
    assert change in data["diff"]
    assert change in run_cli(*arguments).stdout
    assert read_directory() == before
    assert run_cli(*arguments, "--to", ".").returncode == 0
    assert {worker.concurrency for worker in read_deployment().workers} == {20}
    assert read_directory().keys() == before.keys()


def test_an_edited_file_is_kept_as_a_backup():
    create_regular_project()
    write_plan()
    for backup in ("compose.queue.yaml.bak", "compose.queue.yaml.2.bak"):
        edited = f"{OVERLAY.read_text()}# {backup}\n"
        OVERLAY.write_text(edited)
        assert backup in run_cli("write", *PLAN_ARGUMENTS, "--to", ".").stdout
        assert Path(backup).read_text() == edited
        assert Path(backup).stat().st_mode & 0o777 == 0o600
    assert len(read_deployment().workers) == 2


def test_a_file_without_a_checksum_is_kept_as_a_backup():
    create_sqlite_project()
    OVERLAY.write_text(LEGACY_OVERLAY)
    write_plan()
    assert Path("compose.queue.yaml.bak").read_text() == LEGACY_OVERLAY


@pytest.mark.parametrize(
    "text",
    [
        "services: {main: {environment: {MINE: hunter2}}}\n",
        LEGACY_OVERLAY.partition("services:")[0].replace("compose.yaml", "staging.yml"),
    ],
)
def test_a_file_of_another_origin_is_never_replaced_or_shown(text):
    create_regular_project()
    OVERLAY.write_text(text)
    before = read_directory()
    assert "hunter2" not in run_cli("write", *PLAN_ARGUMENTS).stdout
    with pytest.raises(InputError, match="nothing was written"):
        write_plan()
    assert read_directory() == before


@pytest.mark.parametrize("output_format", ["text", "json"])
def test_the_diff_hides_secrets_in_the_old_files(output_format):
    write_file("compose.yaml", SQLITE_COMPOSE_FILE)
    write_plan()
    template = Path("queue.env")
    filled_in = template.read_text().replace("=\n", "=hunter2\n")
    template.write_text(f"{filled_in}# hunter2\nhunter2=\nhunter2\n# OLD_KEY=hunter2\n")
    additions = """\
    labels: {token: hunter2}
    command:
    - --token=hunter2
    environment:
      API_TOKEN: hunter2
      N8N_WEBHOOK_URL: https://user:hunter2@example.com/
      N8N_HOST: example.com # hunter2
      N8N_PORT: ${PORT:-hunter2}
"""
    OVERLAY.write_text(OVERLAY.read_text().replace("    environment:\n", additions, 1))
    result = run_cli("write", *PLAN_ARGUMENTS, "--format", output_format)
    assert "-QUEUE_REDIS_PASSWORD=***" in result.stdout
    assert "API_TOKEN: ***" in result.stdout
    assert "hunter2" not in result.stdout + result.stderr


def test_a_failure_restores_every_file(monkeypatch):
    create_regular_project()
    write_plan()
    OVERLAY.write_text(f"{OVERLAY.read_text()}# edited\n")
    before, replace_file = read_directory(), Path.replace

    def fail_on_routes(source, target):
        if Path(target).name == "n8n-routes.conf":
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace_file(source, target)

    monkeypatch.setattr(Path, "replace", fail_on_routes)
    with pytest.raises(InputError, match="No space left on device; nothing was written"):
        write_plan(LARGER_PLAN, proxy="nginx")
    assert read_directory() == before


def test_an_update_keeps_the_version_and_the_proxy():
    create_regular_project({"image": "n8nio/n8n"})
    first = write_plan(version="2.40.7", proxy="caddy")
    assert write_plan().files == first.files
