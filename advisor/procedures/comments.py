"""Carries the comments of a record's file over to the text that replaces it.

Each comment is anchored to the key path of a line. The style-preserving TOML libraries do not
fit: they delete a key's comments with the key, and tomlkit needs over 100 ms for each dump.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from advisor.procedures.attempts import CUTOVER
from advisor.procedures.toml_lines import KeyPath, iter_lines

type _Lines = dict[KeyPath, str]
"""In file order, without comments. A table header includes the blank line before it."""

_FILE_START: KeyPath = ()


@dataclass(slots=True)
class _LineComments:
    above: list[str] = field(default_factory=list)
    inline: str = ""
    """Includes the whitespace before its `#`."""
    below: list[str] = field(default_factory=list)

    def list_lines(self) -> list[str]:
        inline = [self.inline.lstrip()] if self.inline else []
        return [line for line in (*self.above, *inline, *self.below) if line]

    def attach_to(self, line: str) -> str:
        separator = "\n" if line.startswith("\n") else ""
        return separator + "\n".join([*self.above, line.lstrip("\n") + self.inline, *self.below])


class RecordComments:
    def __init__(self, text: str) -> None:
        self._comments: dict[KeyPath, _LineComments] = {}
        self._lines: _Lines = {}
        """Of the text that `_comments` is anchored to."""
        self._lines_by_chunk: dict[str, _Lines] = {}
        self._header: list[str] = []
        self._footer: list[str] = []
        self._extract_comments(text)

    def insert_into(self, chunks: Sequence[str]) -> str:
        """`chunks` is tomli_w's output, split before table headers. Only new chunks are scanned."""
        cache = self._lines_by_chunk
        self._lines_by_chunk = {chunk: cache.get(chunk) or _index_lines(chunk) for chunk in chunks}
        lines: _Lines = {}
        for chunk_lines in self._lines_by_chunk.values():
            lines |= chunk_lines
        attempt_path = self._find_new_attempt(lines)
        if attempt_path or not self._comments.keys() <= lines.keys():
            self._reanchor_comments(lines, attempt_path)
        for path, comments in self._comments.items():
            lines[path] = comments.attach_to(lines[path])
        self._lines = lines
        return "\n".join([*self._header, *lines.values(), *self._footer, ""])

    def _extract_comments(self, text: str) -> None:
        previous_path = _FILE_START
        trivia: list[str] = []
        for path, code, comment, is_header in iter_lines(text):
            if path is None:
                trivia.append(code.replace(",", "") + comment if comment else "")
                continue
            if any(trivia):
                self._assign_trivia(trivia, previous_path, path, is_header)
            if comment:
                self._get_comments(path).inline = code[len(code.rstrip()) :] + comment
            self._lines[path] = code
            previous_path, trivia = path, []
        if any(trivia):
            self._footer = trivia

    def _assign_trivia(
        self, trivia: list[str], previous_path: KeyPath, path: KeyPath, is_header: bool
    ) -> None:
        """`trivia` is the comment lines and blank lines between two lines of code."""
        if previous_path == _FILE_START:
            self._header = trivia
        elif is_header and "" in trivia:
            # Comments before the first blank line belong to the table that ends there.
            blank_index = trivia.index("")
            self._append_below(previous_path, trivia[:blank_index])
            self._get_comments(path).above = trivia[blank_index + 1 :]
        else:
            self._get_comments(path).above = trivia

    def _find_new_attempt(self, lines: _Lines) -> KeyPath | None:
        index = 0
        while ("attempts", index, "ended_at") in self._lines:
            index += 1
        return ("attempts", index) if ("attempts", index, "ended_at") in lines else None

    def _reanchor_comments(self, lines: _Lines, attempt_path: KeyPath | None) -> None:
        old_comments, self._comments = self._comments, {}
        previous_path = _FILE_START
        for old_path, next_path in pairwise([*self._lines, _FILE_START]):
            path, comments = old_path, old_comments.get(old_path)
            if attempt_path and _is_archived(path, attempt_path, lines):
                path = attempt_path + path
            if path in lines:
                previous_path = path
            if comments is None:
                continue
            if path in lines:
                comments.above[:0] = self._get_comments(path).above
                self._comments[path] = comments
            elif next_path in lines and next_path[: len(path)] == path:
                # The table or array remains, but has no line of its own in this layout.
                self._get_comments(next_path).above += comments.list_lines()
            else:
                self._append_below(previous_path, comments.list_lines())

    def _get_comments(self, path: KeyPath) -> _LineComments:
        return self._comments.setdefault(path, _LineComments())

    def _append_below(self, path: KeyPath, comment_lines: list[str]) -> None:
        if path == _FILE_START:
            self._header += comment_lines
        else:
            self._get_comments(path).below += comment_lines


def _index_lines(chunk: str) -> _Lines:
    lines = iter_lines(chunk)
    return {path: f"\n{code}" if is_header else code for path, code, _, is_header in lines if path}


def _is_archived(path: KeyPath, attempt_path: KeyPath, lines: _Lines) -> bool:
    """The cutover's own keys are only copied into an attempt; its production step is moved."""
    if path[:2] == ("procedures", CUTOVER) and path[2:3] != ("steps",):
        return False
    return attempt_path + path in lines
