"""The header line that identifies a generated file and detects edits to it."""

import hashlib
import re

_PREFIX = "# Written by n8n-advisor. Checksum: "
_CHECKSUM_LINE = re.compile(f"^{re.escape(_PREFIX)}([0-9a-f]+)\n", re.MULTILINE)
# Release 0.2.0 wrote no checksum.
_LEGACY_HEADER = re.compile(
    r"# (Queue mode for n8n|n8n in queue mode): \d+ workers? × \d+"
    r"|# Add these to \.env, and fill them in\.\n"
    r"|# Add your server_name and TLS\. nginx looks names up once"
    r"|# Put your domain in place of :80\.\n"
    r"|# For Traefik's file provider\. Add your Host"
)


def add_checksum(text: str) -> str:
    first_line, _, rest = text.partition("\n")
    return f"{first_line}\n{_PREFIX}{_compute_checksum(text)}\n{rest}"


def is_generated(text: str) -> bool:
    return bool(_CHECKSUM_LINE.search(text) or _LEGACY_HEADER.match(text))


def is_unedited(text: str) -> bool:
    match = _CHECKSUM_LINE.search(text)
    return match is not None and match[1] == _compute_checksum(_CHECKSUM_LINE.sub("", text))


def _compute_checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
