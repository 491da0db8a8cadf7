"""The files of a plan, and the steps that deploy them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from advisor.analysis.engine.finding import Finding
from advisor.common.formatting import format_count
from advisor.generators.checksum import add_checksum
from advisor.generators.overlay import BehaviorChange
from advisor.generators.routes import PROXIES, get_routing
from advisor.models.deployment import Process
from advisor.models.plan import Plan


@dataclass(frozen=True, slots=True)
class FileUpdate:
    """How a generated file differs from the file on disk."""

    status: Literal["created", "updated", "unchanged", "refused"]
    diff: str = ""
    backup: str | None = None
    """The name under which the old file is kept, because it may hold the user's edits."""
    reason: str | None = None
    """Set when `status` is "refused"."""


@dataclass
class GeneratedFiles:
    plan: Plan | None
    files: dict[str, str] = field(default_factory=dict)
    steps: list[tuple[str, str]] = field(default_factory=list)
    """Each instruction with its command, which may be empty."""
    changes: list[BehaviorChange] = field(default_factory=list)
    subject: str = ""
    """What the files set up."""
    notice: str | None = None
    """Why there are no files."""
    updates: dict[str, FileUpdate] = field(default_factory=dict)
    remaining_findings: Sequence[Finding] | None = None
    """The errors and warnings that remain with these files applied; None when not checked."""
    directory: str | None = None
    """Where the files were written."""

    def add_step(self, text: str, command: str = "") -> None:
        self.steps.append((text, command))


def format_fleet(plan: Plan) -> str:
    processors = plan.webhook_processors
    webhook_text = f", {format_count(processors, 'webhook processor')}" if processors else ""
    workers = format_count(plan.workers, "worker")
    return f"{workers} × {plan.concurrency}{webhook_text}, pools of {plan.pool_size}"


def add_routes(
    generated: GeneratedFiles, main: Process | None, webhooks: list[str], proxy: str | None
) -> None:
    if not (webhooks or proxy):
        return
    name, render = PROXIES[proxy or "nginx"]
    generated.files[name] = add_checksum(render(get_routing(main, webhooks)))
    step = f"Take the routes in {name} into your load balancer, which must reach the hosts in it."
    generated.add_step(step)
