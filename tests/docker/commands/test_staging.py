"""The throwaway staging stack, and every drill that a procedure sends to it."""

import json
import tomllib
from pathlib import Path

import pytest

from advisor.actions.drill_workflows import read_probe_workflows
from advisor.actions.records import open_record
from advisor.procedures.store import read_record
from tests.docker.commands.editor import Editor
from tests.docker.commands.offered_commands import export_offers, run_offers, verify_settings
from tests.docker.commands.queue_stack import RECORD
from tests.lab.compose_project import ComposeProject, run_docker

pytestmark = pytest.mark.docker

COMPOSE_PATH = Path("n8n-staging/compose.yaml")
WORKERS = ("worker-1", "worker-2")


def export_with_record(procedure_id):
    return export_offers(procedure_id, "--docker", "--record", RECORD)


def test_staging_is_created_drilled_and_removed(stack, monkeypatch):
    """One test, since each stage needs the previous one and a second stack would cost 30 s."""
    # It overrides the `name` of a Compose file, so `down` without -p would remove production.
    monkeypatch.setenv("COMPOSE_PROJECT_NAME", "shop")
    offers = export_with_record("throwaway-staging")
    run_offers(stack.project, offers["start", "Write it"])
    assert Path("n8n-staging/.env").stat().st_mode & 0o777 == 0o600
    with ComposeProject("n8n-staging") as staging:
        try:
            run_offers(stack.project, offers["start", "Start it"])
            write_profile(offers["name", "For advisor.toml"])
            start_workers_with_offloading(stack, staging)
            staging.wait_until_ready("n8n")
            publish_probes(stack)
            for service in WORKERS:
                staging.wait_until_ready(service)
            run_drills(stack)
        finally:
            Path("advisor.toml").unlink(missing_ok=True)
        volumes = [
            mount["Name"]
            for service in ("postgres", "redis")
            for mount in staging.inspect_service(service)[0]["Mounts"]
            if mount["Type"] == "volume"
        ]
        run_offers(stack.project, offers["remove", "Remove its containers and volumes"])
        assert "n8n-staging" not in run_docker("ps", "--all")
        assert len(volumes) == 2
        assert not set(volumes) & set(run_docker("volume", "ls", "--quiet").split())
    stack.assert_executions_run()


def write_profile(offer):
    assert set(tomllib.loads(offer.text)["stacks"]) == {"staging", "production"}
    Path("advisor.toml").write_text(offer.text)
    offer.record_execution()


def start_workers_with_offloading(stack, staging):
    """With these settings, the largest drill's response fits through Redis."""
    cutover, binary_data = export_with_record("cutover"), export_with_record("binary-data")
    queue = verify_settings(
        cutover["staging", "For every staging process, with staging's own Redis"]
    )
    assert (queue["QUEUE_BULL_REDIS_HOST"], queue["QUEUE_BULL_REDIS_PORT"]) == ("redis", "6379")
    settings = verify_settings(binary_data["storage", "On every process"])
    label = "On workers; above this many MiB a response is stored"
    settings |= verify_settings(binary_data["offload", label])
    lines = "".join(f'    {name}: "{value}"\n' for name, value in settings.items())
    COMPOSE_PATH.write_text(COMPOSE_PATH.read_text().replace("x-worker:", f"{lines}x-worker:"))
    staging.run_shell("docker compose -p n8n-staging kill worker-1 worker-2")

    run_offers(stack.project, cutover["worker", "On staging: start it"])

    for service in WORKERS:
        (container,) = staging.inspect_service(service)
        assert container["State"]["Running"]
        assert set(container["Config"]["Env"]) >= {"=".join(item) for item in settings.items()}


def publish_probes(stack):
    editor = Editor("http://127.0.0.1:15678")
    label = "On staging: import the harmless probe workflows, then publish them in its editor"
    run_offers(stack.project, export_with_record("cutover")["load", label])
    for workflow in json.loads(read_probe_workflows()):
        editor.publish_workflow(workflow["id"])
    assert stack.query("SELECT count(*) FROM workflow_entity") == [(2,)]


def run_drills(stack):
    def run_drill(procedure_id, step_id, label):
        offer = export_with_record(procedure_id)[step_id, label]
        return run_offers(stack.project, offer, stdin="y\n")

    def get_status(check_id):
        return read_record(RECORD)[0].measurements[check_id].status

    # These are production's busiest window.
    for _ in range(2):
        stack.wait_for_status(stack.call_webhook(), "success")

    assert "40 " in run_drill("cutover", "load", "A burst")
    assert get_status("load-drill") == "pass"
    run_drill("cutover", "load", "A large response")
    assert get_status("large-response-drill") == "pass"
    run_drill("cutover", "spread", "Measure the spread")
    assert get_status("spread-drill") == "pass"
    assert "8 MiB" in run_drill("binary-data", "drill", "Give --mib your own largest size")
    assert "70 MiB" in run_drill("response-too-large", "again", "On staging, with your size")
    label = "Replay production's busiest window on staging"
    assert "2 calls" in run_drill("design-before-scale", "load", label)
    label = "Production's busiest window, three times over"
    assert "6 calls" in run_drill("ready-for-volume", "load-tested", label)
    # Without a plan the drill fills every slot with bulk calls, which it reports as a failure.
    section = {"slots": {"interactive": 6, "bulk": 4}}
    open_record(RECORD).change(lambda record: record.sections.update(isolation=section))
    run_drill("isolation", "acceptance", "Interactive alone, then beside bulk")
    assert get_status("isolation-drill") == "pass"
    assert stack.query("SELECT count(*) FROM execution_entity") == [(2,)]
