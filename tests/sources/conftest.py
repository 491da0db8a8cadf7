import contextlib

import pytest

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions


@pytest.fixture
def connect(start):
    return lambda **target: start(contextlib.closing(open_stack(TargetOptions(**target))))


@pytest.fixture
def probe_stack(connect):
    return lambda **target: connect(**target).take_snapshot()
