import os

import pytest
from hypothesis import settings

pytest_plugins = ["tests.lab.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolate_environment(monkeypatch, tmp_path):
    """Isolates each test from the developer's own stack, profile and records."""
    for name in os.environ:
        if name.startswith(("QUEUE_", "DB_", "PG", "N8N_", "EXECUTIONS_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
