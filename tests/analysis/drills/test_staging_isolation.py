"""The check `staging-isolated`."""

import pytest

from advisor.analysis.engine.checks import run_check
from advisor.models.redis import SubscriberCounts
from advisor.models.snapshot import NO_REDIS
from tests.snapshots import (
    REFUSED,
    make_context,
    make_database,
    make_postgres,
    make_process,
    make_redis,
    make_redis_server,
    make_snapshot,
    make_time,
)

OWN_REDIS = make_redis(server=make_redis_server(run_id="r2"))


def get_status(production=None, **staging):
    defaults = {"redis": OWN_REDIS, "database": make_database(server_id="p2"), "processes": ()}
    production_context = make_context(make_snapshot(**production or {}))
    staging_context = make_context(
        make_snapshot(stack="staging", **defaults | staging), production=production_context
    )
    return run_check("staging-isolated", staging_context).status


@pytest.mark.parametrize(
    ("staging", "expected"),
    [
        ({}, "pass"),
        ({"database": make_database()}, "fail"),
        ({"database": make_database(name="staging")}, "warn"),
        ({"database": make_database(table_prefix="s_")}, "warn"),
        ({"database": make_database(name="alias", server=make_postgres(database="n8n"))}, "fail"),
        ({"database": make_database(server_id=None)}, "unknown"),
        ({"database": make_database(server_id=None, name="staging")}, "pass"),
        ({"database": REFUSED}, "unknown"),
        ({"redis": make_redis()}, "fail"),
        ({"redis": make_redis(db=1)}, "fail"),
        ({"redis": make_redis(prefix="staging")}, "warn"),
        ({"redis": make_redis(server=REFUSED)}, "unknown"),
        ({"redis": NO_REDIS}, "unknown"),
        ({"processes": (make_process(),)}, "fail"),
    ],
)
def test_what_staging_shares(staging, expected):
    assert get_status(**staging) == expected


def test_servers_without_an_id_are_distinguished_by_start_time():
    def make_server(seconds):
        return make_database(server_id=None, server=make_postgres(started_at=make_time(seconds)))

    assert get_status({"database": make_server(0)}, database=make_server(0)) == "fail"
    assert get_status({"database": make_server(0)}, database=make_server(9)) == "pass"


def test_production_without_a_redis_address_needs_evidence_of_a_separate_queue():
    two_mains = {
        "subscriber_counts": (SubscriberCounts(processes=4, workers=2),),
        "mains_listening": 2,
    }
    in_queue_mode = (make_process(queue_waiting=0),)

    assert get_status({"redis": NO_REDIS}) == "pass"
    assert (
        get_status({"redis": NO_REDIS}, redis=OWN_REDIS.model_copy(update=two_mains)) == "unknown"
    )
    assert get_status({"redis": NO_REDIS, "processes": in_queue_mode}) == "unknown"
    assert get_status({"redis": REFUSED}) == "unknown"


def test_a_stack_that_is_not_staging_does_not_pass():
    assert run_check("staging-isolated", make_context()).status == "unknown"
