"""Offers that are configuration. A shell would accept `NAME=value`, which proves nothing."""

import re

from advisor.models.settings import is_supported, parse_value

_ASSIGNMENT = re.compile(r"[A-Z][A-Z0-9_]*=[\w.:-]*")


def is_settings(text):
    return all(_ASSIGNMENT.fullmatch(line) for line in text.split("\n"))


def parse_settings(text):
    """The values by name. n8n's newest release must read each name and accept its value."""
    assert is_settings(text), f"not NAME=value lines: {text!r}"
    settings = dict(line.split("=") for line in text.split("\n"))
    for name, value in settings.items():
        assert is_supported(name, None), f"n8n does not read {name}"
        assert parse_value(name, value, None) is not None, f"n8n ignores {name}={value}"
    return settings
