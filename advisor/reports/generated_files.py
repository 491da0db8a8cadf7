"""The report of `write`: the generated files and the next steps."""

from collections.abc import Iterator
from pathlib import PurePath

from advisor.common.formatting import format_count
from advisor.generators.generated_files import GeneratedFiles
from advisor.reports.builders import add_heading, select_fields
from advisor.reports.document import Block, Command, Heading, Item, Report, Text
from advisor.reports.findings import build_finding_items, serialize_finding


def build_write_report(generated: GeneratedFiles, save_hint: str = "") -> Report:
    findings = generated.remaining_findings
    data: dict[str, object] = {
        "plan": generated.plan.model_dump() if generated.plan else None,
        "folder": generated.directory,
        "files": generated.files,
        "steps": [{"text": text, "command": command or None} for text, command in generated.steps],
        "findings": findings and [serialize_finding(finding) for finding in findings],
        "changes": generated.changes,
        "diff": "".join(update.diff for update in generated.updates.values()),
        "updates": {
            name: select_fields(update, "status", "backup", "reason")
            for name, update in generated.updates.items()
        },
        "notice": generated.notice,
    }
    if generated.notice:
        return Report("Write", [Item(generated.notice, "pass", label="done", strong=True)], data)
    blocks = [*_build_summary(generated, save_hint), *_build_details(generated)]
    failed = any(finding.severity == "error" for finding in findings or ())
    return Report("Write", blocks, data, "fail" if failed else "pass")


def _build_summary(generated: GeneratedFiles, save_hint: str) -> Iterator[Block]:
    directory, updates = generated.directory, generated.updates
    changed = {name: update for name, update in updates.items() if update.status != "unchanged"}
    if not changed:
        yield Item(f"The files are up to date for {generated.subject}.", "pass", (), "done", True)
    elif directory is None:
        yield Text(f"For {generated.subject}. Nothing is written yet. {save_hint}", "strong")
    else:
        paths = [f"{PurePath(directory, name)}: {changed[name].status}" for name in changed]
        yield Item(f"Wrote {generated.subject}:", "pass", paths, "done", strong=True)
    for name, update in changed.items():
        if update.reason:
            yield Item(f"{name} cannot be written: {update.reason}.", "warn")
        elif update.backup:
            tense = "will be" if directory is None else "is"
            text = f"{name} was edited, or has no checksum. The old file {tense} kept as"
            advice = "carry over what you need from it, and delete it"
            yield Item(f"{text} {update.backup}: {advice}.", "warn")


def _build_details(generated: GeneratedFiles) -> Iterator[Block]:
    if items := list(build_finding_items(generated.remaining_findings or ())):
        remaining = format_count(len(items), "finding")
        yield from add_heading(f"With these files in place, {remaining} left to fix", items)
    elif generated.remaining_findings is not None:
        yield Item("With these files in place, no rule finds an error or a warning.", "pass")
    yield from add_heading("What changes", (Item(change.text) for change in generated.changes))
    if generated.steps:
        yield Heading("Next")
    for number, (text, command) in enumerate(generated.steps, 1):
        yield Text(f"{number}. {text}")
        if command:
            yield Command(command)
    for name, update in generated.updates.items():
        if update.diff or update.status == "refused":
            yield Heading(name)
            yield Command((update.diff or generated.files[name]).rstrip("\n"))
