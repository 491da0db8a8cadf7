import os
import signal
from pathlib import Path

import pytest

from tests.lab.compose_project import ComposeProject
from tests.lab.docker_engine import DockerEngine

_COVERAGE_PATH = Path(__file__).with_name("test_command_coverage.py")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """The coverage test reads what all other lab tests have recorded."""
    coverage_items = [item for item in items if item.path == _COVERAGE_PATH]
    items[:] = [item for item in items if item.path != _COVERAGE_PATH]
    if _is_full_run(config):
        items.extend(coverage_items)
    else:
        config.hook.pytest_deselected(items=coverage_items)


def _is_full_run(config):
    filters = ("keyword", "deselect", "ignore", "ignore_glob", "lf", "stepwise")
    if any(config.getoption(name, None) for name in filters):
        return False
    paths = [(config.invocation_params.dir / argument).resolve() for argument in config.args]
    return any(path in _COVERAGE_PATH.parents for path in paths)


@pytest.fixture(scope="session")
def docker_engine():
    """Points `docker` at the private engine, in this process and in its children."""
    # SIGTERM then runs the fixtures' teardown, as Ctrl-C does.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with DockerEngine() as engine, pytest.MonkeyPatch.context() as patch:
        # The developer's variables would redirect `docker`, or override a project's .env file.
        for name in list(os.environ):
            if name.startswith(
                ("DOCKER_", "COMPOSE_", "QUEUE_", "DB_", "PG", "N8N_", "EXECUTIONS_")
            ):
                patch.delenv(name)
        for name, value in engine.environment.items():
            patch.setenv(name, value)
        yield engine
    signal.signal(signal.SIGTERM, previous_handler)


@pytest.fixture
def compose_project(docker_engine, tmp_path):
    with ComposeProject(tmp_path) as project:
        yield project
