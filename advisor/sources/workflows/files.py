"""Workflows in JSON files: one from the editor, an array from the CLI, or a page from the API."""

import codecs
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter

import msgspec

from advisor.common.errors import EncodingError, InputError
from advisor.common.files import require_utf8
from advisor.common.formatting import MIB, format_bytes
from advisor.models.workflow import Workflow, WorkflowSet
from advisor.sources.deployment.paths import STDIN
from advisor.sources.workflows import schema
from advisor.sources.workflows.schema import UNDECODABLE, SavedWorkflow

type _Lines = dict[int, dict[str, int]]

MAX_FILE_BYTES = 512 * MIB
MAX_VALUES = 10_000_000
_MAX_INVALID = 100
_SPLIT_HINT = "export the workflows with --separate"
_AT_BYTE = re.compile(r" \(byte (\d+)\)$")


class _Document(SavedWorkflow):
    data: msgspec.Raw = msgspec.Raw()


_decode_document = msgspec.json.Decoder(_Document | list[msgspec.Raw], strict=False).decode


class WorkflowFiles(msgspec.Struct):
    workflows: list[Workflow] = []
    archived: dict[str, str] = {}
    files: list[str] = []
    invalid: list[str] = []
    invalid_files: dict[str, str] = {}
    """The file of each message in `invalid`."""
    foreign: list[str] = []
    stdin: bytes | None = None

    def to_workflow_set(self) -> WorkflowSet:
        unreadable = {message: message for message in self.invalid}
        return WorkflowSet(tuple(self.workflows), inactive=self.archived, unreadable=unreadable)

    def read(self, file: str) -> None:
        before = len(self.workflows) + len(self.archived), len(self.invalid)
        try:
            data = self._read_content(file)
            require_utf8(data, file)
            # A decoded value is far larger than its text. Each follows one of these characters.
            if len(data) > MAX_VALUES and sum(map(data.count, b",[{")) > MAX_VALUES:
                raise InputError(f"more than {MAX_VALUES:,} values; {_SPLIT_HINT}")
        except InputError as error:
            prefix = "" if isinstance(error, EncodingError) else f"{file}: "
            self.invalid.append(f"{prefix}{error}")
            return
        try:
            self._read_document(file, data, data)
        except UNDECODABLE as error:
            self._add_error(file, data, data, 0, error)
        if len(self.workflows) + len(self.archived) > before[0]:
            self.files.append(file)
        elif len(self.invalid) == before[1]:
            self.foreign.append(file)

    def locate_lines(self, nodes: Iterable[tuple[Workflow, str]]) -> _Lines:
        """The line of each node in `nodes`, by the `id` of its workflow and by its name."""
        lines: _Lines = defaultdict(dict)
        for workflow, name in nodes:
            lines[id(workflow)][name] = 1
        requested = (workflow for workflow in self.workflows if id(workflow) in lines)
        for file, workflows in groupby(requested, key=attrgetter("file")):
            # Read again, since caching every file would use too much memory.
            with suppress(InputError):
                _locate_nodes(self._read_content(file), workflows, lines)
        return lines

    def _read_content(self, file: str) -> bytes:
        data = self.stdin if file == STDIN and self.stdin is not None else _read_bytes(file)
        return data.removeprefix(codecs.BOM_UTF8)

    def _read_document(self, file: str, data: bytes, part: bytes | msgspec.Raw) -> None:
        document = _decode_document(part)
        if isinstance(document, list):
            self._read_entries(file, data, document)
        elif document.nodes is not None:
            self._add_workflow(document, file, (0, len(data)))
        elif document.data and part is data:
            self._read_document(file, data, document.data)

    def _read_entries(self, file: str, data: bytes, entries: list[msgspec.Raw]) -> None:
        """An invalid entry does not prevent reading the others."""
        end, max_invalid = 0, len(self.invalid) + _MAX_INVALID
        for entry in entries:
            offset = data.find(entry, end)
            end = offset + len(entry)
            if data.find(b'"nodes"', offset, end) < 0:
                continue
            if len(self.invalid) == max_invalid:
                self.invalid.append(f"{file}: not read past {_MAX_INVALID} damaged workflows")
                return
            try:
                saved = schema.decode_workflow(entry)
                if saved.nodes is not None:
                    self._add_workflow(saved, file, (offset, end))
            except UNDECODABLE as error:
                self._add_error(file, data, bytes(entry), offset, error)

    def _add_workflow(self, saved: SavedWorkflow, file: str, span: tuple[int, int]) -> None:
        workflow = schema.build_workflow(saved, file, span)
        if saved.is_archived is True and workflow.id:
            self.archived[workflow.id] = workflow.name
        else:
            self.workflows.append(workflow)

    def _add_error(
        self, file: str, data: bytes, part: bytes, offset: int, error: Exception
    ) -> None:
        if isinstance(error, msgspec.ValidationError):
            if b'"nodes"' not in part or (b'"connections"' not in part and b"n8n" not in part):
                return
            cause = f"not a valid workflow: {error}"
        elif isinstance(error, RecursionError):
            cause = "nested far deeper than any workflow"
        elif match := _AT_BYTE.search(str(error)):
            offset, cause = int(match[1]), str(error)[: match.start()]
        else:
            offset = len(data)
            cause = "the JSON is cut off" if data.strip() else "the file is empty"
        self.invalid.append(f"{file}:{data.count(b'\n', 0, offset) + 1}: {cause}")


def read_files(
    paths: Sequence[str | os.PathLike[str]], stdin: bytes | None = None
) -> WorkflowFiles:
    result = WorkflowFiles(stdin=stdin)
    files = [os.fspath(path) for path in paths]
    for file in dict.fromkeys(files if stdin is None else [*files, STDIN]):
        invalid_count = len(result.invalid)
        result.read(file)
        for message in result.invalid[invalid_count:]:
            result.invalid_files[message] = file
    return result


def _read_bytes(file: str) -> bytes:
    # Three system calls a file: a buffered reader would cost as much as decoding does.
    try:
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise InputError("not a regular file")
            if status.st_size > MAX_FILE_BYTES:
                raise InputError(f"larger than {format_bytes(MAX_FILE_BYTES)}; {_SPLIT_HINT}")
            return os.read(descriptor, status.st_size)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(error.strerror) from None


def _locate_nodes(data: bytes, workflows: Iterable[Workflow], lines: _Lines) -> None:
    """Fills `lines` in one pass over `data`, since the JSON decoder reports no positions."""
    escapes: bool | None = None
    line, counted = 1, 0
    for workflow in workflows:
        node_lines, (start, end) = lines[id(workflow)], workflow.span
        offset = data.find(b'"nodes"', start, end)
        for node in workflow.nodes:
            if (name := node.name) not in node_lines:
                continue
            if escapes is None and not name.isascii():
                escapes = data.isascii()
            quoted = _encode_ascii(name) if escapes else msgspec.json.encode(name)
            offset = _find_name_offset(data, offset, end, quoted)
            if offset > counted:
                line, counted = line + data.count(b"\n", counted, offset), offset
            node_lines[name] = line


def _encode_ascii(name: str) -> bytes:
    """As a JSON string with non-ASCII characters escaped."""
    import json

    return json.dumps(name).encode()


def _find_name_offset(data: bytes, start: int, end: int, quoted: bytes) -> int:
    """The offset of `quoted` as the value of a "name" key, or else `start`."""
    offset = start
    while (offset := data.find(quoted, offset + 1, end)) > 0:
        if data[max(0, offset - 16) : offset].rstrip(b": \t\r\n").endswith(b'"name"'):
            return offset
    return start
