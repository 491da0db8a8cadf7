"""Records which offered commands the lab tests executed, for `test_command_coverage.py`."""

from tests.docker.settings_text import is_settings

# (procedure id, step id, label) of each procedure command that succeeded in this pytest run.
executed_step_commands = set()
# The `CallSite` of each call that built a fix which succeeded in this pytest run.
executed_fix_sites = set()


def record_step_command(procedure_id, step_id, label):
    """For what `run_step_command` cannot run: settings, or a command that ends on a signal."""
    executed_step_commands.add((procedure_id, step_id, label))


def run_step_command(project, procedure_id, step_id, label, command, stdin=None):
    """Runs `command` unchanged, and records it if it exits 0. Returns a CompletedProcess."""
    assert not is_settings(command), f"settings are not a shell command: {command}"
    result = project.run_shell(command, stdin=stdin)
    record_step_command(procedure_id, step_id, label)
    return result
