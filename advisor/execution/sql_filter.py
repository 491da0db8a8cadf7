"""Filters a pg_dump script down to the statements that affect only the current database."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from advisor.common.errors import InputError

_HEADER = b"-- PostgreSQL database dump"
_TRAILER = b"-- PostgreSQL database dump complete"
_END_OF_DATA = (b"\\.\n", b"\\.\r\n", b"\\.")
_MAX_LINES = 1_000_000
"""Per statement, which is buffered in memory until it has been validated."""

_TOKEN = re.compile(
    rb"""
    "\w+" | [;\\'"] | -- | /\* | [Ee]'
    | \$ (?: [A-Za-z_\x80-\xff] [\w\x80-\xff]* )? \$
    | [A-Za-z_\x80-\xff] [\w\x80-\xff$]*
    """,
    re.VERBOSE,
)
_ESCAPED_TEXT = re.compile(rb"(?:[^'\\]++|\\.|'')*+'", re.DOTALL)
_COMMENT_DELIMITER = re.compile(rb"/\*|\*/")


def _compile_pattern(text: str) -> re.Pattern[bytes]:
    return re.compile(text.encode(), re.IGNORECASE)


# The patterns match a statement's tokens, joined by single spaces, without string literals.
_REFUSED = {
    _compile_pattern(r"(CREATE|DROP|ALTER) DATABASE\b"): (
        "would create, change or drop a database; dump without --create"
    ),
    _compile_pattern(r"(CREATE|DROP|ALTER) (ROLE|USER|GROUP|TABLESPACE|SYSTEM|OWNED)\b"): (
        "would change the whole server; use pg_dump, not pg_dumpall"
    ),
    _compile_pattern(
        r'(CREATE|DROP|ALTER) (SUBSCRIPTION|SERVER|FOREIGN|EXTENSION (\w+ )*"?dblink)\b'
    ): "could reach another database; dump n8n's schema alone, with --schema",
}
_OMITTED = _compile_pattern(
    r"(GRANT|REVOKE|COMMENT|SECURITY LABEL|BEGIN|COMMIT|ALTER DEFAULT PRIVILEGES)\b"
    r"|ALTER .*\bOWNER TO\b|(RE)?SET (SESSION AUTHORIZATION|transaction_timeout)\b|$"
    # --clean has nothing to remove from an empty database, which has this schema already.
    r'|DROP |ALTER TABLE .*\bDROP (CONSTRAINT|DEFAULT)\b|CREATE SCHEMA "?public"?$'
)
_COPY = _compile_pattern(r"COPY\b.* FROM stdin$")
_ALLOWED = _compile_pattern(
    r"(CREATE|ALTER|INSERT INTO|REFRESH MATERIALIZED VIEW|SET)\b"
    r"|SELECT (FROM )?(pg_catalog )?(setval|set_config|lo_(create|open|close)|lowrite"
    r"|pg_restore_(relation|attribute|extended)_stats)\b"
)
# With these settings, psql and this tokenizer would disagree on where a string literal ends.
_UNSAFE_QUOTING = _compile_pattern(
    r"(?s).*?(standard_conforming_strings(?! = on;)"
    r"|client_encoding\W+(SJIS|SHIFT_JIS|BIG5|GBK|UHC|GB18030|JOHAB))"
)


class TruncatedDumpError(Exception):
    """The script ends inside a statement, or before its trailer."""


class ScriptFilter:
    """Yields the script without owners, grants and transactions, with line numbers preserved.

    No part of a statement is yielded before all of it has been validated.
    """

    def __init__(self, lines: Iterable[bytes], name: str) -> None:
        self._lines, self._name = enumerate(lines, 1), name
        self._line_number = 0
        self._line = b""
        self._offset = 0
        self._previous_lines: list[bytes] = []
        """The current statement's lines before `_line`."""
        self._tokens: list[bytes] = []
        self._expects_trailer = False

    def __iter__(self) -> Iterator[bytes]:
        while self._read_line():
            while token := _TOKEN.search(self._line, self._offset):
                self._offset = token.end()
                if token[0] == b";":
                    yield from self._filter_statement()
                else:
                    self._consume_token(token)
        if self._tokens or self._expects_trailer:
            raise TruncatedDumpError

    def _read_line(self) -> bool:
        self._previous_lines.append(self._line)
        if len(self._previous_lines) > _MAX_LINES:
            raise self._build_error(f"a statement of over {_MAX_LINES:,} lines; dump with COPY")
        self._line_number, self._line = next(self._lines, (self._line_number, b""))
        self._offset = 0
        return bool(self._line)

    def _consume_token(self, token: re.Match[bytes]) -> None:
        match token[0]:
            case b"--":
                if not self._tokens and self._line.rstrip() in (_HEADER, _TRAILER):
                    self._expects_trailer = self._line.rstrip() == _HEADER
                self._offset = len(self._line)
            case b"\\":
                self._drop_command(token.start())
            case b"/*":
                self._skip_comment()
            case b"E'" | b"e'":
                while not (end := _ESCAPED_TEXT.match(self._line, self._offset)):
                    self._require_line()
                self._offset = end.end()
            case quote if quote in (b"'", b'"') or quote.startswith(b"$"):
                while (offset := self._line.find(quote, self._offset)) < 0:
                    self._require_line()
                self._offset = offset + len(quote)
            case word:
                self._tokens.append(word)

    def _require_line(self) -> None:
        if not self._read_line():
            raise TruncatedDumpError

    def _skip_comment(self) -> None:
        depth = 1
        while depth:
            if delimiter := _COMMENT_DELIMITER.search(self._line, self._offset):
                depth, self._offset = depth + (1 if delimiter[0] == b"/*" else -1), delimiter.end()
            else:
                self._require_line()

    def _drop_command(self, start: int) -> None:
        command = self._line[start + 1 :]
        if re.match(rb"c(onnect)?\b", command):
            raise self._build_error("\\connect would enter another database; dump without --create")
        if not re.fullmatch(rb"(un)?restrict \w+\s*", command):
            raise self._build_error("a psql command that pg_dump does not write")
        self._line, self._offset = self._line[:start] + b"\n", start

    def _filter_statement(self) -> Iterable[bytes]:
        text = b"".join((*self._previous_lines, self._line[: self._offset]))
        tokens = b" ".join(self._tokens)
        self._previous_lines, self._tokens = [], []
        self._line, self._offset = self._line[self._offset :], 0
        for pattern, reason in _REFUSED.items():
            if match := pattern.match(tokens):
                command = b" ".join(match[0].upper().split()[:2]).decode()
                raise self._build_error(f"{command} {reason}")
        if _OMITTED.match(tokens):
            return [b"\n" * text.count(b"\n")]
        if _COPY.match(tokens) and not self._line.strip():
            return chain([text], self._iter_copy_rows())
        if not _ALLOWED.match(tokens):
            raise self._build_error("not a statement that pg_dump writes")
        if tokens[:2].upper() == b"SE" and _UNSAFE_QUOTING.match(text):
            raise self._build_error("the dump's quoting is unusual; dump with --encoding=UTF8")
        return [text]

    def _iter_copy_rows(self) -> Iterator[bytes]:
        yield self._line
        for number, row in self._lines:
            yield row
            if row in _END_OF_DATA:
                self._line_number, self._line = number, b""
                return
        raise TruncatedDumpError

    def _build_error(self, cause: str) -> InputError:
        return InputError(f"{self._name}:{self._line_number}: {cause}. Nothing was restored")
