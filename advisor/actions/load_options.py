"""The options of `drill load`. Each field is named after its flag."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from advisor.common.errors import InputError
from advisor.common.files import decode_text, read_bytes, read_text
from advisor.common.formatting import MIB
from advisor.models.load import Webhook

_MAX_BYTES = 16 * MIB
"""n8n's default limit for a request body."""
_HEADER = re.compile(r"([\w-]+):\s*([ -~]*)", re.ASCII)


@dataclass(frozen=True, slots=True)
class LoadOptions:
    probe: Literal["sleep", "large", "sub", "isolation"] = "sleep"
    calls: int | None = None
    seconds: float | None = None
    mib: float | None = None
    children: int | None = None
    bulk: int | None = None
    busiest: bool = False
    minutes: float | None = None
    factor: float | None = None
    path: str | None = field(default=None, repr=False)
    bulk_path: str | None = field(default=None, repr=False)
    method: str | None = None
    body: Path | None = None
    header: Sequence[str] | None = field(default=None, repr=False)
    concurrency: int | None = None
    target_wait: float | None = None
    patience: float = 150
    production: str | None = None

    def __post_init__(self) -> None:
        is_isolation, has_path = self.probe == "isolation", bool(self.path or self.bulk_path)
        uses_hold = not self.bulk_path if is_isolation else not (has_path or self.probe == "large")
        accepts_path = self.probe == "sleep" or (is_isolation and not self.busiest)
        conflict = "does not go with the other options"
        for names, is_allowed, reason in (
            (["mib"], self.probe == "large", "needs --probe large"),
            (["children"], self.probe == "sub", "needs --probe sub"),
            (["bulk", "bulk_path"], is_isolation, "needs --probe isolation"),
            (["minutes", "factor"], self.busiest, "needs --busiest"),
            (["method", "body", "header"], has_path, "needs --path"),
            (["path", "busiest"], accepts_path, conflict),
            (["calls"], not self.busiest, conflict),
            (["seconds"], uses_hold and not self.busiest, conflict),
        ):
            for name in names:
                value = getattr(self, name)
                if not is_allowed and value is not None and value is not False:
                    raise InputError(f"--{name.replace('_', '-')} {reason}")

    def build_webhook(self, url_path: str, prefix: str) -> Webhook:
        path, _, query = url_path.strip().partition("?")
        if "://" in path:
            raise InputError("give the webhook's path alone: calls go only to staging's own URL")
        path = unquote(path).strip("/").removeprefix(f"{prefix}/")
        if {".", ".."} & set(path.split("/")):
            raise InputError("a webhook's path has no . or .. in it")
        body = read_bytes(self.body, _MAX_BYTES) if self.body else b""
        headers = {"content-type": "application/json"} if body else {}
        headers |= dict(self._parse_headers())
        # Any other content type may be binary, or name its own charset.
        if self.body and headers.get("content-type") == "application/json":
            body = decode_text(body, self.body).encode()
        return Webhook(path, self.method or "", body=body, headers=headers, query=query)

    def _parse_headers(self) -> Iterator[tuple[str, str]]:
        for argument in self.header or ():
            path = argument[1:] if argument.startswith("@") else None
            lines = [argument] if path is None else read_text(Path(path), _MAX_BYTES).splitlines()
            for number, line in enumerate(map(str.strip, lines), 1):
                location = "--header" if path is None else f"{path}:{number}"
                if not line or line.startswith("#"):
                    continue
                if not (match := _HEADER.fullmatch(line)):
                    raise InputError(f"{location}: not a header like `Name: value`, in ASCII")
                if match[1].lower().endswith("host"):
                    raise InputError(f"{location}: {match[1]} could lead a proxy to another stack")
                yield match[1].lower(), match[2]
