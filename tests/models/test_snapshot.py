import json

import pytest

from advisor.models.snapshot import Snapshot
from advisor.models.unavailable import ConnectionLimitReached
from tests import snapshots


@pytest.mark.parametrize(
    ("server_message", "is_role_limit"),
    [("sorry, too many clients already", False), ('too many connections for role "n8n"', True)],
)
def test_a_released_recording_gives_the_typed_refusal(server_message, is_role_limit):
    detail = f"Postgres at db:5432 has no connection slot left ({server_message})"
    stored = {
        "taken_at": "2027-01-05T03:00:00Z",
        "database": {"unseen": "refused", "detail": detail},
    }
    loaded = Snapshot.model_validate_json(json.dumps(stored))
    assert loaded.database == ConnectionLimitReached("refused", detail, is_role_limit)


@pytest.mark.parametrize(
    "database",
    [
        ConnectionLimitReached("refused", "any wording", is_role_limit=False),
        ConnectionLimitReached("refused", "any wording", is_role_limit=True),
        snapshots.REFUSED,
    ],
)
def test_a_refusal_keeps_its_type_when_stored(database):
    stored = snapshots.make_snapshot(database=database).model_dump_json(exclude_defaults=True)
    assert Snapshot.model_validate_json(stored).database == database
