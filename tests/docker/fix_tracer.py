"""Finds the call sites that built each offered fix."""

import contextlib
import inspect
from collections import defaultdict
from pathlib import Path

import pytest

from advisor.analysis.engine.check_result import CheckResult
from advisor.analysis.engine.finding import RemediationCommand
from tests.docker.command_inventory import PACKAGE_DIRECTORY, CallSite


@contextlib.contextmanager
def trace_fix_sites():
    """Yields the call sites by (label, command). A command of a `CheckResult` has label ""."""
    sites = defaultdict(set)
    initialize_remediation, initialize_result = RemediationCommand.__init__, CheckResult.__init__

    def trace_remediation(remediation, *args, **kwargs):
        initialize_remediation(remediation, *args, **kwargs)
        sites[remediation.label, remediation.command] |= _list_calling_sites()

    def trace_result(result, *args, **kwargs):
        initialize_result(result, *args, **kwargs)
        for command in result.commands:
            sites["", command] |= _list_calling_sites()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RemediationCommand, "__init__", trace_remediation)
        patch.setattr(CheckResult, "__init__", trace_result)
        yield sites


def _list_calling_sites():
    return {
        CallSite(str(Path(frame.filename).relative_to(PACKAGE_DIRECTORY)), *frame.positions)
        for frame in inspect.stack(context=0)
        if Path(frame.filename).is_relative_to(PACKAGE_DIRECTORY)
    }
