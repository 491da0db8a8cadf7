"""A production n8n in regular mode, and helpers that run the commands which a step shows."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from tests.lab.process import find_program
from tests.lab.workflows import CALL_URL, build_chain, make_node, make_webhook

EVERY_FEW_SECONDS = make_node(
    "Schedule",
    "scheduleTrigger",
    1.2,
    rule={"interval": [{"field": "seconds", "secondsInterval": 4}]},
)
TO_FILE = make_node("To file", "convertToFile", 1.1, operation="toJson", options={})
TOKEN = "a-token-that-only-the-key-unlocks"


def publish_vendor(lab):
    """A workflow that needs a credential."""
    header = {"name": "X-Token", "value": TOKEN}
    saved = lab.call_rest(
        "POST", "credentials", {"name": "Vendor", "type": "httpHeaderAuth", "data": header}
    )
    login = {"authentication": "genericCredentialType", "genericAuthType": "httpHeaderAuth"}
    call = CALL_URL | {
        "parameters": CALL_URL["parameters"] | login,
        "credentials": {"httpHeaderAuth": {"id": saved["id"], "name": "Vendor"}},
    }
    lab.publish(build_chain("labVendor", "Call a vendor", make_webhook("vendor", "lastNode"), call))


def publish_smoke_workflows(lab):
    """A schedule, a workflow that needs a credential, and one that keeps a file."""
    publish_vendor(lab)
    lab.publish(
        build_chain("labSchedule", "Poll the warehouse", EVERY_FEW_SECONDS),
        build_chain("labFile", "Keep an invoice", make_webhook("file"), TO_FILE),
    )


def write_env_file(path, lab, settings, command=None):
    """Writes a process's .env file, with its version, grace period and command as comments."""
    facts = [f"version {lab.installation.version}", "stop-grace 45s"]
    facts += [f"command {command}"] if command else []
    lines = [f"# n8n-advisor: {fact}" for fact in facts]
    lines += [f"{name}={value}" for name, value in settings.items() if value is not None]
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n")


async def wait_for_command(ui, label):
    """The command on screen whose label starts with `label`."""

    def list_matches():
        return [
            command.text
            for command in ui.app.screen.list_commands()
            if command.label.startswith(label)
        ]

    await ui.wait_until(list_matches, f"a command labelled {label!r}")
    return list_matches()[0]


async def run_in_shell(command, **env):
    programs = [Path(sys.executable).parent, Path(find_program("pg_dump")).parent]
    path = os.pathsep.join(map(str, [*programs, os.environ["PATH"]]))
    result = await asyncio.to_thread(
        subprocess.run,
        ["sh", "-c", command],
        env={**os.environ, "PATH": path, **env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


async def finish_step(ui, *ticks, unknown=False):
    """Presses `ticks`, waits until no check fails, and marks the step done."""
    step = ui.app.screen.tracker.step
    await ui.press(*map(str, ticks))
    await ui.wait_for_text("cannot be seen" if unknown else "Nothing stands in the way", timeout=45)
    await ui.press("d", *(["enter"] if unknown else []))
    assert ui.app.screen.tracker.get_entry(step).state == "done", "\n".join(ui.lines)


async def accept_plan(ui):
    """From the verdict to the cutover's first step."""
    assert ui.record.verdict.id == "queue-mode"
    await ui.press("enter")
    await ui.wait_for_text("2 workers")
    await ui.press("enter")
    await ui.wait_until(lambda: ui.record.plan, "the plan")
    await ui.press("enter")
    await ui.wait_for_text("Cutover, step 1 of 10")


async def waive_check(ui, title, reason):
    await ui.wait_for_text(f"✗ fail {title}", "fix or waive 1 failing check")
    await ui.press("w")
    await ui.type(reason)
    await ui.press("enter")
