"""Removes the characters in user text that a terminal would interpret."""

import re

# Control characters except the newline, bidirectional overrides, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize_text(text: str) -> str:
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda match: " " if match[0] in "\t\r" else "\ufffd", text)


def sanitize_json(document: str) -> str:
    """Escapes the unsafe characters that JSON allows unescaped. The values do not change."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", document)


def sanitize_line(text: str) -> str:
    return sanitize_text(text).replace("\n", " ")
