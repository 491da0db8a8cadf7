import pytest

from tests.execution.source import fill_source


@pytest.fixture
def source(database):
    return fill_source(database)


@pytest.fixture
def scratch(new_database):
    return new_database()
