""".env files and `${VAR:-default}`, by Compose's rules."""

import io
import re
from collections.abc import Callable

from advisor.common.errors import InputError
from advisor.common.formatting import MIB
from advisor.models.deployment import Origin
from advisor.models.safe_names import describe_variable, is_reference_name
from advisor.models.safe_values import is_made_of_words
from advisor.sources.deployment.source_text import MAX_VALUE_LENGTH, SourceText

type Lookup = Callable[[str], str | None]

_REFERENCE = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(\}|:?[-+?])|\{)", re.ASCII)
_BRACES = re.compile(r"[{}]")
_WITH_COLON = re.compile(r"^([ \t]*\w+):[ \t]+", re.MULTILINE)
_MAX_DEPTH = 20


def read_env(content: str, file: str, outer: Lookup | None = None) -> dict[str, SourceText]:
    """Without `outer` nothing is interpolated, as when n8n or systemd reads the file."""
    from dotenv.parser import parse_stream

    if len(content) > MIB:
        raise InputError(f"{file}: larger than 1 MiB, the limit for a file of variables")
    values: dict[str, SourceText] = {}

    def lookup(name: str) -> str | None:
        value = outer(name) if outer else None
        return values.get(name) if value is None else value

    stream = io.StringIO(_WITH_COLON.sub(r"\1=", content))
    for key, value, (raw_line, line), error in parse_stream(stream):
        blank = raw_line[: len(raw_line) - len(raw_line.lstrip())]
        origin = Origin(file, line + blank.count("\n"))
        if error:
            raise InputError(f"{origin}: not a NAME=value line; is a quote left open?")
        if key and value is None and (inherited := lookup(key)) is not None:
            values[key] = SourceText(inherited, origin)
        elif key and value is not None:
            quote = raw_line.partition("=")[2].lstrip()[:1]
            if outer is None or quote == "'":
                values[key] = SourceText(value, origin)
            else:
                value = value.replace("\\$", "$$") if quote == '"' else value
                values[key] = interpolate(SourceText(value, origin), lookup)
    return values


def interpolate(template: SourceText, lookup: Lookup, missing_file: str = "") -> SourceText:
    """An undefined variable stays as `${NAME}`, and marks the result as unresolved."""
    if "$" not in template:
        return template
    expansion = _Expansion(lookup, template.origin, missing_file)
    value = expansion.expand(template, 0)
    return SourceText(value, template.origin, expansion.unresolved, tuple(expansion.names))


class _Expansion:
    def __init__(self, lookup: Lookup, origin: Origin, missing_file: str) -> None:
        self._lookup, self._origin, self._missing_file = lookup, origin, missing_file
        self.unresolved = ""
        self.names: list[str] = []

    def expand(self, template: str, depth: int) -> str:
        parts, position, size = [], 0, 0
        while match := _REFERENCE.search(template, position):
            parts.append(template[position : match.start()])
            position, name, operator = match.end(), match[2] or match[3], match[4] or "}"
            if match[1]:
                parts.append("$")
            elif not name or depth > _MAX_DEPTH:
                reason = "a ${…} reference is not in Compose's syntax"
                parts.append(self._add_unresolved("", reason))
            elif operator == "}":
                parts.append(self._resolve(name, "", "", depth, is_braced=not match[2]))
            elif (end := _find_closing_brace(template, position)) is None:
                return self._add_unresolved(name, "a ${…} reference is not closed")
            else:
                parts.append(self._resolve(name, operator, template[position:end], depth))
                position = end + 1
            if (size := size + len(parts[-1])) > MAX_VALUE_LENGTH:
                raise InputError(f"{self._origin}: this value expands to more than 256 KiB")
        return "".join([*parts, template[position:]])

    def _resolve(
        self, name: str, operator: str, operand: str, depth: int, is_braced: bool = True
    ) -> str:
        self.names.append(name)
        value = self._lookup(name)
        absent = value is None or (operator.startswith(":") and not value)
        if operator.endswith("+"):
            return "" if absent else self.expand(operand, depth + 1)
        if value is not None and not absent:
            if isinstance(value, SourceText):
                self.unresolved = self.unresolved or value.unresolved
            return value
        # An empty default usually means that the value comes from the missing .env file.
        if operator.endswith("-") and (operand or not self._missing_file):
            return self.expand(operand, depth + 1)
        # Text after a stray "$" in a password is not a name. The "?" excludes it from templates.
        if not (is_made_of_words(name) if is_braced else is_reference_name(name)):
            name = f"{name}?"
        if self._missing_file:
            return self._add_unresolved(name, f"there is no {self._missing_file}")
        reason = f"{describe_variable(name)} has no value in .env or in this shell"
        return self._add_unresolved(name, reason)

    def _add_unresolved(self, name: str, reason: str) -> str:
        self.unresolved = self.unresolved or reason
        return f"${{{name}}}"


def _find_closing_brace(template: str, start: int) -> int | None:
    depth = 1
    for brace in _BRACES.finditer(template, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    return None
