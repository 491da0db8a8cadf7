"""Compares generated files with those on disk, and saves all of them or none."""

import difflib
import os
import re
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from advisor.common.errors import InputError
from advisor.generators.checksum import is_generated, is_unedited
from advisor.generators.generated_files import FileUpdate, GeneratedFiles
from advisor.models.safe_names import is_safe_name
from advisor.models.safe_options import is_image_reference
from advisor.models.safe_values import FIELD, MASK, PATH, is_made_of_words, is_safe_value
from advisor.sources.deployment.source_text import read_if_exists

_UNCHANGED = "nothing was written"
_BASE_FILE = re.compile(r"^# An addition to (.+); needs", re.MULTILINE)
_ASSIGNMENT = re.compile(r"(\s*(?:# ?|- |export )?)([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)(=|: )(.*)")
_YAML_ENTRY = re.compile(r"(\s*)([a-z][\w.-]*):(?: (.*))?")
_REFERENCE = re.compile(r"\$\{\w+(:\?set it in [\w.-]+)?\}")
_SAFE_FIELDS = (
    *("restart", "stop_grace_period", "replicas", "scale", "condition", "service"),
    *("file", "interval", "timeout", "retries", "start_period", "memory", "mem_limit", "cpus"),
)
_SAFE_LINE = re.compile(
    r"\s*|# (Queue mode for n8n|n8n in queue mode): \d+ workers? × \d+[\w, ]* of \d+\."
    r"|# Written by n8n-advisor\. Checksum: [0-9a-f]{16}"
    r"|\s*command: \[(webhook|worker, --concurrency=\d+)\]|\s*- ([\w-]+:)?/[\w./-]+"
)


def compare_files(generated: GeneratedFiles, directory: Path) -> GeneratedFiles:
    files = generated.files
    updates = {name: _compare_file(directory / name, text) for name, text in files.items()}
    return replace(generated, updates=updates)


def save_files(generated: GeneratedFiles, directory: Path) -> GeneratedFiles:
    generated, changed = compare_files(generated, directory), {}
    for name, update in generated.updates.items():
        if update.status == "refused":
            raise InputError(f"cannot write {directory / name}: {update.reason}; {_UNCHANGED}")
        if update.status != "unchanged":
            changed[name] = update
    try:
        if changed:
            _replace_files(directory, changed, generated.files)
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror}; {_UNCHANGED}") from None
    return replace(generated, directory=str(directory))


def _compare_file(path: Path, text: str) -> FileUpdate:
    if not os.path.lexists(path):
        return FileUpdate("created", _build_diff(path.name, None, text))
    old_text = read_if_exists(str(path))
    if old_text == text:
        return FileUpdate("unchanged")
    if old_text is None or path.is_symlink() or not is_generated(old_text):
        return FileUpdate("refused", reason="it exists")
    old_base, new_base = _BASE_FILE.findall(old_text), _BASE_FILE.findall(text)
    if old_base and old_base != new_base:
        return FileUpdate("refused", reason="it is an addition to another Compose file")
    backup = None
    if not is_unedited(old_text):
        names = chain([f"{path.name}.bak"], (f"{path.name}.{number}.bak" for number in count(2)))
        backup = next(name for name in names if not os.path.lexists(path.with_name(name)))
    return FileUpdate("updated", _build_diff(path.name, old_text, text), backup)


def _replace_files(directory: Path, updates: dict[str, FileUpdate], texts: dict[str, str]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".n8n-advisor-", dir=directory) as temporary:
        staging = Path(temporary)
        for name, update in updates.items():
            with (staging / name).open("x", encoding="utf-8") as file:
                file.write(texts[name])
                file.flush()
                os.fsync(file.fileno())
            if update.status == "updated":
                shutil.copymode(directory / name, staging / name)
                shutil.copy2(directory / name, staging / f"{name}.old")
            if update.backup:
                # The user may have put a secret into the edited file.
                shutil.copyfile(directory / name, staging / update.backup)
                (staging / update.backup).chmod(0o600)
        with ExitStack() as rollback:
            for name, update in updates.items():
                if update.backup:
                    (staging / update.backup).replace(directory / update.backup)
                    rollback.callback((directory / update.backup).unlink)
                (staging / name).replace(directory / name)
                if update.status == "updated":
                    rollback.callback((staging / f"{name}.old").replace, directory / name)
                else:
                    rollback.callback((directory / name).unlink)
            rollback.pop_all()


def _build_diff(name: str, old_text: str | None, new_text: str) -> str:
    """Masks removed lines that `new_text` lacks, since a user may have put a secret there."""
    old_lines, new_lines = (old_text or "").splitlines(), new_text.splitlines()
    old_name = "/dev/null" if old_text is None else f"a/{name}"
    lines = list(difflib.unified_diff(old_lines, new_lines, old_name, f"b/{name}", lineterm=""))
    if old_text and not is_unedited(old_text):
        generated = {line.strip() for line in new_lines}
        for index, line in enumerate(lines[2:], 2):
            if line.startswith("-") and line[1:].strip() not in generated:
                lines[index] = f"-{_mask_line(line[1:])}"
    return "".join(f"{line}\n" for line in lines)


def _mask_line(line: str) -> str:
    if _SAFE_LINE.fullmatch(line) and is_made_of_words(line):
        return line
    if (match := _ASSIGNMENT.fullmatch(line)) and is_safe_name(match[2]):
        prefix, name, separator, value = match.groups()
        bare = value.strip("'\"")
        is_reference = _REFERENCE.fullmatch(bare) and is_made_of_words(bare)
        is_safe = not bare or is_reference or is_safe_value(name, bare)
        return line if is_safe else f"{prefix}{name}{separator}{MASK}"
    if (match := _YAML_ENTRY.fullmatch(line)) and FIELD.accepts(match[2]):
        indent, key, value = match.groups()
        if value in (None, "{}") or (key in _SAFE_FIELDS and PATH.accepts(value)):
            return line
        return line if key == "image" and is_image_reference(value) else f"{indent}{key}: {MASK}"
    return line[: len(line) - len(line.lstrip())] + MASK
