import os

import pytest

from tests.docker.commands.queue_stack import QueueStack
from tests.lab.compose_project import ComposeProject


@pytest.fixture(scope="package")
def shared_stack(docker_engine, tmp_path_factory):
    directory = tmp_path_factory.mktemp("commands") / "my stack"
    directory.mkdir()
    with ComposeProject(directory) as project:
        stack = QueueStack(project)
        stack.start()
        yield stack


@pytest.fixture
def stack(shared_stack, monkeypatch):
    """Healthy and with no execution. The test fails if it changes an unrelated server."""
    monkeypatch.chdir(shared_stack.project.directory)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    shared_stack.reset()
    unrelated_servers = shared_stack.describe_unrelated_servers()
    yield shared_stack
    assert shared_stack.describe_unrelated_servers() == unrelated_servers
