import pytest

from advisor.analysis.engine.checks import run_check
from advisor.analysis.engine.context import Context
from tests.analysis.deployment.examples import (
    BINARY,
    DISABLE_MAIN,
    KEY,
    LIMIT,
    OFFLOAD,
    make_traefik,
)
from tests.deployments.build import HOME, read_deployment, write_compose

MULTI = {"main": {"N8N_MULTI_MAIN_SETUP_ENABLED": "true"}}
SMALL = {OFFLOAD: "true", "N8N_WEBHOOK_RESPONSE_RELAY_SIZE_MAX": "16"}
PASSES_AND_FAILS = {
    "same-key": ({}, {"worker": {KEY: "other"}}),
    "key-pinned": ({}, {"main": {KEY: None}}),
    "same-version-pinned": ({}, {"shared": {"image": "n8nio/n8n"}}),
    "same-redis": ({}, {"worker": {"QUEUE_BULL_REDIS_DB": "2"}}),
    "same-database": ({}, {"worker": {"DB_TYPE": None}}),
    "worker-health-on": ({}, {"worker": {"QUEUE_HEALTH_CHECK_ACTIVE": None}}),
    "stop-grace": ({}, {"worker": {"stop_grace_period": None}}),
    "event-logs-apart": ({}, {"worker": {"volumes": HOME}}),
    "one-concurrency-source": ({}, {"worker": {LIMIT: "5", "command": "worker --concurrency=5"}}),
    "binary-mode-shared": ({}, {"shared": {BINARY: "filesystem"}}),
    "response-offload": ({"shared": SMALL}, {"shared": SMALL | {BINARY: "default"}}),
    "webhook-url-set": ({}, {"shared": {"N8N_WEBHOOK_URL": None}}),
    "webhook-routing": (
        make_traefik("Host(`a.example`) && PathPrefix(`/webhook/`)"),
        {"main": DISABLE_MAIN},
    ),
    "multi-main-configured": (MULTI, {}),
    "deployment-sound": ({}, {"worker": None}),
}


def get_status(name, changes):
    return run_check(name, Context((), deployment=read_deployment(write_compose(**changes)))).status


@pytest.mark.parametrize("name", PASSES_AND_FAILS)
def test_check_passes_fails_or_is_unknown(name):
    valid, faulty = PASSES_AND_FAILS[name]
    unread = {
        "shared": {"environment": None, "env_file": "absent.env", "image": "n8nio/n8n:${TAG}"}
    }
    unread["shared"] |= {"volumes": HOME, "stop_grace_period": "${GRACE}"}
    unread["worker"] = {"command": "worker --concurrency=5"}
    assert [get_status(name, changes) for changes in (valid, faulty, unread)] == [
        "pass",
        "fail",
        "unknown",
    ]
    assert run_check(name, Context(())).status == "unknown"


@pytest.mark.parametrize("name", ["same-key", "same-redis", "same-database", "worker-health-on"])
def test_consistency_checks_require_a_worker(name):
    assert get_status(name, {"worker": None}) == "unknown"


def test_warning_does_not_fail_deployment_check():
    assert get_status("deployment-sound", {"worker": {"deploy": None}}) == "warn"
