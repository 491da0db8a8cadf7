"""Real servers as pytest fixtures."""

import contextlib

import pytest

from tests.lab.network import isolate_network
from tests.lab.postgres import Postgres
from tests.lab.redis import Redis


def pytest_configure(config):
    if config.option.markexpr in ("n8n", "docker"):
        isolate_network()


@pytest.fixture
def start():
    """`start(Redis(tls=True))` starts any lab class, and stops it after the test."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def redis_server(start):
    return start(Redis())


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture
def new_database(postgres_server):
    """Creates empty databases that are dropped after the test."""
    databases = []

    def create_database(name=None, **options):
        databases.append(postgres_server.create_database(name, **options))
        return databases[-1]

    yield create_database
    for database in databases:
        postgres_server.drop_database(database)


@pytest.fixture
def database(new_database):
    return new_database()


@pytest.fixture(scope="session")
def _shared_lab():
    from tests.lab.n8n import N8n

    with N8n() as shared:
        yield shared


@pytest.fixture
def lab(_shared_lab):
    """Main and two workers of five slots, started once and reset for each test."""
    _shared_lab.reset()
    return _shared_lab
