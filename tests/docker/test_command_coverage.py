"""conftest.py runs this last, and deselects it when only some of the lab's tests run."""

import pytest

from tests.docker import ledger
from tests.docker.command_inventory import list_fix_sites, list_step_commands

pytestmark = pytest.mark.docker


def test_every_compose_command_was_executed():
    unexecuted = [
        " / ".join(key) for key in list_step_commands() if key not in ledger.executed_step_commands
    ]
    unexecuted += [
        f"advisor/{site.path}:{site.line}: {source[:100]}"
        for site, source in list_fix_sites().items()
        if site not in ledger.executed_fix_sites
    ]
    if unexecuted:
        pytest.fail("\n".join([f"No lab test executed these {len(unexecuted)}:", *unexecuted]))
