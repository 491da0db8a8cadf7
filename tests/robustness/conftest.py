import pytest

from tests.procedures.samples import CommandLine


@pytest.fixture
def run(capsys):
    return CommandLine(capsys)
