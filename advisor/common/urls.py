"""Parses a URL that the user enters. No error quotes it, since it may hold a password."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import SplitResult, unquote, urlsplit

from advisor.common.errors import InputError

REDIS_SCHEMES = ("redis", "rediss", "valkey", "valkeys", "unix")
POSTGRES_SCHEMES = ("postgres", "postgresql")
HTTP_SCHEMES = ("http", "https")

# Passwords may contain unescaped "@", "#", "/" and "?", which urlsplit treats as delimiters.
_CREDENTIALS = re.compile(
    r"(?P<scheme>[\w+]+://)(?:(?P<credentials>.*?)@)??"
    r"(?P<rest>(?:\[[^\]]*\]|[^@?/:#]*)(?::\d+)?(?:/[^@?]*)?(?:\?\w+=.*|\?[^@]*)?)"
)
_HOST = re.compile(r"[\w.,:%-]*")
_WELL_ESCAPED = re.compile(r"(?:[^%@#/?]|%[0-9A-Fa-f]{2})*")
_MAX_LENGTH = 8192
# What a browser or a client shows after the base path. n8n redirects /workflow and /workflows at
# once, so by themselves they are base paths.
_PAGE = re.compile(
    r"/((workflow|templates|collections|instance-ai|reviews)/(?!(workflow|home|projects)(/|$)).+"
    r"|workflows/(demo|onboarding|templates)(/.*)?"
    r"|(home|shared|projects/[^/]+)/(workflows|credentials|executions|variables|datatables"
    r"|folders|settings|agents|chat)(/.*)?"
    r"|(settings|insights|credentials|executions|variables|entity-not-[a-z]+|saml|oauth)(/.*)?"
    r"|home|templates|instance-ai|resource-center|setup|sign(in|out|up)|(forgot|change)-password"
    r"|(webhook|form|mcp)(-test|-waiting)?/.+|api/v1(/.*)?|rest/.+)$"
)


@dataclass(frozen=True, slots=True, repr=False)
class Url:
    parts: SplitResult
    """Without the user part."""
    user: str | None
    password: str | None
    has_separator: bool
    """Whether a `:` in the user part shows that `user` is no password or token."""
    options: dict[str, str]


def split_url(url: str, server: str, schemes: Sequence[str]) -> Url:
    """`server` names the URL in errors."""
    url = url.strip()
    if len(url) > _MAX_LENGTH or not url.isprintable():
        raise InputError(f"the {server} URL is too long, or holds a control character")
    if url.partition("://")[0].lower() not in schemes or "://" not in url:
        raise InputError(f"the {server} URL must start with {schemes[0]}:// or {schemes[1]}://")
    bad_address = InputError(
        f"the {server} URL's host or port is not valid: a port is a number from 1 to 65535, "
        "and an IPv6 address goes in [brackets]"
    )
    if not (match := _CREDENTIALS.fullmatch(url)):
        raise bad_address
    try:
        parts = urlsplit(match["scheme"] + match["rest"], allow_fragments=False)
        (parts.hostname or "").encode("idna")
        if parts.port == 0 or not _HOST.fullmatch(parts.hostname or ""):
            raise bad_address
    except ValueError:
        raise bad_address from None
    user, separator, password = (match["credentials"] or "").partition(":")
    pairs = (pair.partition("=") for pair in parts.query.split("&") if pair)
    options = {name: _unescape_part(value) or "" for name, _, value in pairs}
    return Url(parts, _unescape_part(user), _unescape_part(password), bool(separator), options)


def get_base_url(url: Url, health_path: str = "healthz") -> str:
    """The URL of an n8n process, from that of any of its pages. It has no final slash."""
    path = url.parts.path.partition("#")[0].rstrip("/")
    probe = re.search(rf"/({re.escape(health_path)}(/readiness)?|metrics)$", path)
    if page := probe or _PAGE.search(path):
        path = path[: page.start()]
    if not re.fullmatch(r"[\w./~%+-]*", path):
        raise InputError("an n8n URL's path has a character that no base path has")
    return f"{url.parts.scheme}://{url.parts.netloc}{path}"


def _unescape_part(text: str) -> str | None:
    """Text that is not validly escaped, such as `p@ss%41` or `100%`, is returned unchanged."""
    try:
        decoded = unquote(text, errors="strict") if _WELL_ESCAPED.fullmatch(text) else text
    except UnicodeDecodeError:
        return text
    return decoded or None
