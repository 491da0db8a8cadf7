"""Commands of the runbooks and checklists that change nothing in the stack."""

import hashlib
import re
from pathlib import Path

import pytest

from tests.docker.commands.offered_commands import (
    export_offers,
    list_log_sources,
    run_offers,
    verify_settings,
)
from tests.docker.commands.queue_stack import RECORD, SECRETS
from tests.lab.compose_project import run_docker

pytestmark = pytest.mark.docker

REDIS_STATE = "Yes if it does not answer, the role is slave, or used_memory has reached maxmemory"


def select_offers(keys_by_procedure):
    offers = []
    for procedure_id, keys in keys_by_procedure.items():
        exported = export_offers(procedure_id)
        offers += [exported[key] for key in keys]
    return offers


def test_main_logs(stack):
    offers = select_offers(
        {
            "main-pegged": [("triggers", "Main's log")],
            "response-too-large": [
                ("dropped", 'Yes on "Recovered Redis connection"'),
                ("unreadable", "Main's log"),
            ],
            "stuck-in-queued": [("unexplained", "Main's log")],
        }
    )
    assert list_log_sources(run_offers(stack.project, *offers)) == ["editor-1"]


def test_worker_logs(stack):
    offers = select_offers(
        {
            "hot-worker": [("rejoin", "Why they are not on it")],
            "stalled-jobs": [
                ("frozen", "Yes if a log has gone silent while it holds jobs"),
                ("memory", "The workers' logs"),
            ],
            "stuck-in-queued": [
                ("frozen", "Yes if a log has gone silent while jobs wait"),
                ("stalled", "Yes if a worker has restarted, or ran out of memory"),
                ("installs", 'Yes on "Worker failed to find data for execution"'),
                ("pool", 'Yes on "timeout exceeded when trying to connect"'),
                ("fix-workers", "Why the workers stopped"),
            ],
            "worker-credentials": [("key", "The workers' logs")],
        }
    )
    names = [
        container["Name"].removeprefix("/shop-")
        for container in stack.project.inspect_service("jobs")
    ]
    assert list_log_sources(run_offers(stack.project, *offers)) == names


def test_settings_and_versions_of_the_processes(stack):
    offers = export_offers("stuck-in-queued")
    mode = ("mode", "Queue mode prints queue")
    assert run_offers(stack.project, offers[mode], export_offers("main-pegged")[mode]) == "queue\n"
    cap = run_offers(stack.project, offers["cap", "The cap"]).strip()
    (main,) = stack.project.inspect_service("editor")
    assert f"N8N_CONCURRENCY_PRODUCTION_LIMIT={cap}" in main["Config"]["Env"]
    for label in ("Main's", "A worker's"):
        assert run_offers(stack.project, offers["version", label]) == "2.41.1\n"


def test_key_fingerprints(stack):
    offers = export_offers("worker-credentials")
    expected = hashlib.sha256(SECRETS["KEY"].encode()).hexdigest()[:8]
    for label in ("A fingerprint of main's key; it does not show the key", "The same on a worker"):
        assert run_offers(stack.project, offers["key", label]).strip() == expected


def test_redis_queries(stack):
    offers = export_offers("stuck-in-queued")
    states = offers["redis", REDIS_STATE], export_offers("stalled-jobs")["redis", REDIS_STATE]
    with stack.connect_redis() as client:
        client.config_set("maxmemory", 123_000_000)
    assert {"role:master", "maxmemory:123000000"} <= set(run_offers(stack.project, *states).split())
    label = "A line for each worker: its name must start with main's prefix, and its db be main's"
    lines = run_offers(stack.project, offers["workers", label]).splitlines()
    assert [bool(re.fullmatch("name=bull:.* db=3", line)) for line in lines] == [True, True]
    limits = export_offers("response-too-large")["buffer", "Redis's limits"]
    assert "pubsub 33554432" in run_offers(stack.project, limits)


def test_postgres_sessions(stack):
    label = "Yes if it refuses you, or any session is blocked"
    table = run_offers(stack.project, export_offers("stuck-in-queued")["postgres", label])
    assert re.search(r"\d+ \| flows +\| active +\| \{\}", table)


def test_execution_queries_select_only_their_own_rows(stack):
    too_large = "The response is too large to be sent"
    errors = ["job processed too many times", "Credentials could not be decrypted", too_large]
    stalled_id, key_id, large_id = (
        stack.insert_execution("error", error=error) for error in errors
    )
    stack.insert_execution("running", mode="integrated")
    stack.insert_execution("running")
    stalled, key, large, children = (
        run_offers(stack.project, offer)
        for offer in select_offers(
            {
                "stalled-jobs": [
                    ("aftermath", "Stalled runs among the newest 1,000 errors; they ran in part")
                ],
                "worker-credentials": [
                    ("retry", "Runs that failed this way, among the newest 1,000 errors")
                ],
                "response-too-large": [
                    ("offload-off", "The error, from the newest 100 that failed")
                ],
                "hot-worker": [("pinned", "Running sub-workflows")],
            }
        )
    )
    assert stalled.split()[2:] == [str(stalled_id), "(1", "row)"]
    assert key.split()[2:] == [str(key_id), "(1", "row)"]
    assert large == f"{large_id}|{too_large}|\n"
    assert re.search(r"orders +\| +1\n\(1 row\)", children)


def test_cpu_by_process(stack):
    table = run_offers(stack.project, export_offers("main-pegged")["pegged", "CPU by process"])
    assert (table.count("shop-editor-"), table.count("shop-jobs-")) == (1, 2)


def test_oom_kills_are_shown_for_each_container_of_this_stack(stack):
    run_docker("create", "--name", "unrelated", "redis:7")
    try:
        offer = export_offers("stalled-jobs")["memory", "Kills for lack of memory"]
        output = run_offers(stack.project, offer)
    finally:
        run_docker("rm", "--volumes", "unrelated")
    entry = r'"OOMKilled": false,\s+"Name": "/([\w-]+)",\s+"RestartCount": 0'
    names = re.findall(entry, output)
    assert sorted(names) == sorted(stack.run_compose("ps --format {{.Name}}").stdout.split())
    assert len(names) == 8


def test_the_dump_is_of_n8ns_database_and_private(stack):
    output = run_offers(stack.project, export_offers("upgrade-fleet")["backup", "Back up"])
    dump = Path(output.removeprefix("Backed up to ").strip())
    contents = stack.project.run_shell(f"pg_restore --list '{dump}'").stdout
    assert "dbname: automation" in contents
    assert "TABLE DATA public credentials_entity flows" in contents
    assert dump.stat().st_mode & 0o777 == 0o600
    added = stack.project.run_shell("git init -q && git add --dry-run .").stdout
    assert "base.yaml" in added
    assert dump.parent.name not in added


def test_commands_need_only_the_project_name_when_the_files_are_gone(stack, tmp_path):
    paths = [Path(name) for name in ("base.yaml", "queue.yaml", "prod.env")]
    for path in paths:
        path.rename(tmp_path / path)
    try:
        offers = export_offers("stuck-in-queued")
        log = offers["fix-workers", "Why the workers stopped"]
        assert log.text.startswith("docker compose -p shop logs")
        assert "jobs-" in run_offers(stack.project, log)
        assert "role:master" in run_offers(stack.project, offers["redis", REDIS_STATE])
        sessions = offers["postgres", "Yes if it refuses you, or any session is blocked"]
        assert "flows" in run_offers(stack.project, sessions)
        restart = export_offers("redis-lost-data")["close", "Not while the queue is paused"]
        assert restart.text is None
        assert "base.yaml" in restart.missing or "Compose file" in restart.missing
    finally:
        for path in paths:
            (tmp_path / path).rename(path)


def test_the_workflow_review(stack):
    stack.assert_executions_run()
    offers = export_offers("ready-for-volume")
    offer = offers["no-dropped-records", "Items in and out, for each workflow"]
    assert "Sync orders" in run_offers(stack.project, offer)


def test_webhook_routes_are_printed(stack):
    offers = export_offers("webhook-routing", "--docker", "--record", RECORD)
    label = "Print two processors and the load balancer's routes"
    output = run_offers(stack.project, offers["processors", label])
    assert "proxy_pass" in output
    assert [secret for secret in SECRETS.values() if secret in output] == []
    assert verify_settings(offers["close-main", "On main only"])


def test_the_multi_main_setting_is_valid(stack):
    offer = export_offers("multi-main")["configure", "On every main"]
    assert verify_settings(offer) == {"N8N_MULTI_MAIN_SETUP_ENABLED": "true"}
