"""Commands that stop, create or recreate n8n's containers."""

import re
from pathlib import Path

import pytest
import yaml

from tests.docker.commands import scenarios
from tests.docker.commands.offered_commands import (
    diagnose_stack,
    export_offers,
    interrupt_offer,
    run_offers,
    verify_settings,
)
from tests.docker.commands.queue_stack import QUEUE_FILE, RECORD, REPLICAS
from tests.docker.commands.scenarios import diagnose_constructed
from tests.lab.compose_project import run_docker

pytestmark = pytest.mark.docker

RESTART_WORKERS = ("copy-key", "Take up the new key")


@pytest.fixture
def edit_queue_file(stack):
    """Adds settings for every process, or replaces the workers' command, for this test."""

    def edit(settings, worker_command="worker --concurrency=5"):
        text = QUEUE_FILE.replace("worker --concurrency=5", worker_command)
        for name, value in settings.items():
            text = re.sub(rf"  {name}: .*\n", "", text)
            text = text.replace("services:", f'  {name}: "{value}"\nservices:')
        Path("queue.yaml").write_text(text)

    yield edit
    edit({})


def list_variables(stack, service):
    (container, *_) = stack.project.inspect_service(service)
    return dict(entry.split("=", 1) for entry in container["Config"]["Env"])


def test_restarted_workers_keep_their_scale_and_secrets(stack, edit_queue_file):
    elsewhere = diagnose_constructed("worker-elsewhere", scenarios.build_worker_on_other_prefix)
    pool = diagnose_constructed("pool-starved", scenarios.build_starved_pool)
    replica = diagnose_constructed("redis-readonly", scenarios.build_replica_with_primary)
    frozen = diagnose_constructed("worker-frozen", scenarios.build_workers_without_slots)
    skew = diagnose_constructed("version-skew", scenarios.build_version_skew)
    settings = verify_settings(elsewhere["Set on the workers"])
    settings |= verify_settings(pool["Set on each worker"])
    settings |= verify_settings(replica["Set on every n8n process"])
    worker_command = frozen["If the log says “Concurrency: 0”, change its command to"]
    edit_queue_file(settings, worker_command.text)
    active_count = pool["Hold callers back, and repeat until this gives 0"]
    assert run_offers(stack.project, active_count) == "0\n"
    worker_ids, main_ids = stack.list_running_ids("jobs"), stack.list_running_ids("editor")

    run_offers(
        stack.project,
        *(fixes["Restart the workers"] for fixes in (elsewhere, pool, replica, frozen)),
        skew["With the version pinned, restart the workers"],
        export_offers("worker-credentials")[RESTART_WORKERS],
    )

    stack.assert_recreated("jobs", worker_ids)
    assert stack.list_running_ids("editor") == main_ids
    assert list_variables(stack, "jobs").items() >= settings.items()
    stack.assert_executions_run()
    assert stack.project.read_logs("jobs").count("Concurrency: 10") == 2
    worker_command.record_execution()


def test_workers_restarted_from_the_files_keep_their_scale(stack, monkeypatch):
    target = ["--from", "base.yaml", "--from", "queue.yaml", "--env-file", "prod.env"]
    with monkeypatch.context() as patch:
        patch.setenv("COMPOSE_PROFILES", "fleet")
        offers = export_offers("worker-credentials", *target, "--project", "shop")
    worker_ids = stack.list_running_ids("jobs")

    run_offers(stack.project, offers[RESTART_WORKERS])

    stack.assert_recreated("jobs", worker_ids)
    stack.assert_executions_run()


def test_a_restarted_main_keeps_its_secrets_and_closes_lost_executions(stack):
    lost_id = stack.insert_execution("new")
    replica = diagnose_constructed("redis-readonly", scenarios.build_replica_with_primary)
    offers = [
        diagnose_stack("lost-jobs")["Have n8n mark them crashed, 100 a time"],
        replica["Restart main"],
        export_offers("redis-lost-data")["close", "Not while the queue is paused"],
        export_offers("response-too-large")[
            "keep-finished", "Restart main, but not while the queue is paused"
        ],
    ]
    worker_ids, main_ids = stack.list_running_ids("jobs"), stack.list_running_ids("editor")

    run_offers(stack.project, *offers)

    stack.assert_recreated("editor", main_ids)
    assert stack.list_running_ids("jobs") == worker_ids
    stack.wait_until_ready()
    stack.wait_for_status(lost_id, "crashed")


def test_a_main_in_regular_mode_is_restarted_with_a_higher_cap(compose_project):
    def write_compose_file(settings):
        main = {
            "image": "n8nio/n8n:2.41.1",
            "environment": settings,
            "volumes": ["data:/home/node/.n8n"],
        }
        document = {"services": {"alone": main}, "volumes": {"data": None}}
        Path("compose.yaml").write_text(yaml.safe_dump(document))

    write_compose_file({"N8N_CONCURRENCY_PRODUCTION_LIMIT": "2"})
    compose_project.run_shell("docker compose up -d")
    compose_project.wait_until_ready("alone")
    fixes = diagnose_constructed("concurrency-cap", scenarios.build_concurrency_cap)
    write_compose_file(verify_settings(fixes["Set on main"]))

    run_offers(compose_project, fixes["Restart it at a quiet moment"])

    (main,) = compose_project.inspect_service("alone")
    assert main["State"]["Running"]
    assert "N8N_CONCURRENCY_PRODUCTION_LIMIT=10" in main["Config"]["Env"]


def test_an_added_worker_leaves_the_others_running(stack):
    sources = [
        ("slots-held", scenarios.build_held_slots),
        ("burst", scenarios.build_burst),
        ("overload", scenarios.build_overload),
        ("worker-frozen", scenarios.build_one_frozen_worker),
        ("stalled-jobs", scenarios.build_dead_third_worker),
    ]
    last_fixes = [list(diagnose_constructed(*source).values())[-1] for source in sources]
    worker_ids = stack.list_running_ids("jobs")

    run_offers(stack.project, *last_fixes)

    stack.wait_until_ready()
    (added_id,) = stack.list_running_ids("jobs") - worker_ids
    assert stack.list_running_ids("jobs") == {*worker_ids, added_id}
    run_docker("stop", added_id)
    run_docker("rm", added_id)


def test_webhook_processors_are_restarted_with_the_workers(stack):
    replica = diagnose_constructed("redis-readonly", scenarios.build_replica_with_primary)
    skew = diagnose_constructed("version-skew", scenarios.build_version_skew)
    earlier_ids = stack.list_running_ids("hooks")

    run_offers(
        stack.project, *(fixes["Restart the webhook processors"] for fixes in (replica, skew))
    )

    stack.assert_recreated("hooks", earlier_ids)
    stack.assert_executions_run()


def test_webhook_processors_are_stopped_and_started(stack):
    run_offers(stack.project, export_offers("rollback")["intake", "Stop the webhook processors"])
    assert not stack.list_running_ids("hooks")
    assert stack.list_running_ids("editor")
    offers = export_offers("switch", "--docker", "--record", RECORD)
    run_offers(stack.project, offers["workers", "Start the webhook processors"])
    stack.assert_executions_run()


def test_the_upgrade_recreates_every_process_on_the_new_tag(stack):
    def run_step(step_id, label):
        # As in the TUI, each command is built from the state that the previous one left.
        return run_offers(stack.project, export_offers("upgrade-fleet")[step_id, label])

    run_docker("tag", "n8nio/n8n:2.41.1", "n8nio/n8n:2.41.2")
    earlier_ids = {service: stack.list_running_ids(service) for service in REPLICAS}
    offers = export_offers("upgrade-fleet")
    interrupt_offer(stack.project, offers["before", "The baseline"], "watching")
    for label, service in [
        ("Main", "editor"),
        ("The webhook processors", "hooks"),
        ("The workers, last", "jobs"),
    ]:
        assert stack.list_running_ids(service)
        run_step("stop", label)
        assert not stack.list_running_ids(service)
    assert Path(run_step("backup", "Back up").removeprefix("Backed up to ").strip()).is_file()
    Path("prod.env").write_text(Path("prod.env").read_text().replace("2.41.1", "2.41.2"))

    run_step("main", "Start it")
    stack.project.wait_until_ready("editor")
    assert not stack.list_running_ids("jobs")
    assert "Editor is now accessible" in run_step("main", "Its migrations")
    run_step("workers", "The workers")
    run_step("workers", "The webhook processors")

    for service in REPLICAS:
        stack.assert_recreated(service, earlier_ids[service])
        images = {
            container["Config"]["Image"] for container in stack.project.inspect_service(service)
        }
        assert images == {"n8nio/n8n:2.41.2"}
    stack.assert_executions_run()
    summary = interrupt_offer(stack.project, offers["verify", "Compare with before"], "watching")
    assert "2 workers" in summary
