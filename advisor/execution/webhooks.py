"""The webhooks that a stack has published."""

import re
from dataclasses import replace

from advisor.common.errors import InputError
from advisor.models.load import Webhook
from advisor.sources.database.client import ReadOnlyDatabase


class WebhookIndex:
    def __init__(self, database: ReadOnlyDatabase, stack: str) -> None:
        self._rows = database.fetch_rows("drill/webhooks")
        self._stack = stack

    def find_webhook(self, requested: Webhook) -> Webhook:
        """Returns `requested` with its workflow filled in, and its method if that was empty."""
        matches = [
            replace(requested, method=method, workflow_id=workflow_id, workflow_name=name)
            for path, webhook_id, method, workflow_id, name in self._rows
            if _matches_path(requested.path, path, webhook_id) and requested.method in ("", method)
        ]
        if len(matches) == 1:
            return matches[0]
        if requested.is_probe:
            problem = f"{self._stack} has not published the probe {requested.path}"
            raise InputError(f"{problem}: `n8n-advisor drill workflows --help` shows how")
        if matches:
            methods = " and ".join(sorted(webhook.method for webhook in matches))
            raise InputError(f"{requested.path} takes {methods}: choose with --method")
        kind = f"{requested.method} webhook".strip()
        raise InputError(f"{self._stack} has published no {kind} at {requested.path}")


def _matches_path(request_path: str, path: str, webhook_id: str | None) -> bool:
    """A path with `:parameters` is served under its webhook's id."""
    parts = path.split("/")
    if not any(part.startswith(":") for part in parts):
        return request_path == path
    patterns = ("[^/]+" if part.startswith(":") else re.escape(part) for part in parts)
    return bool(re.fullmatch("/".join((re.escape(webhook_id or ""), *patterns)), request_path))
