"""Suggests the n8n setting that an unknown variable name is a typo of."""

import re
from difflib import get_close_matches
from functools import cache

from advisor.models.settings import READ_DIRECTLY, is_supported, load_specs

FLAG = "--concurrency"
_N8N_PREFIX = re.compile("(N8N|QUEUE|EXECUTIONS?|DB|OFFLOAD|WEBHOOK|GENERIC)_", re.IGNORECASE)
_TYPO_PATTERNS = (
    (r"(N8N_|QUEUE_)+(WORKERS?_)?CONCURRENCY(_LIMIT)?|EXECUTIONS_CONCURRENCY", FLAG),
    (r"(N8N_)?DB_(POSTGRESDB_)?(MAX_CONNECTIONS|POOL_SIZE|POOL_MAX)", "DB_POSTGRESDB_POOL_SIZE"),
    (r"(?:N8N_|QUEUE_)+(?:BULL_)?(?:REDIS_)(\w+)", r"QUEUE_BULL_REDIS_\1"),
    (r"QUEUE_BULL_REDIS_PREFIX", "QUEUE_BULL_PREFIX"),
    (r"DB_POSTGRES(?:QL)?_(\w+)", r"DB_POSTGRESDB_\1"),
    (r"DB_POSTGRESDB_(DB|NAME)", "DB_POSTGRESDB_DATABASE"),
    (r"QUEUE_BULL_REDIS_(DATABASE|DB_\w+)", "QUEUE_BULL_REDIS_DB"),
    (r"(\w+_(?:HOST|USER))NAME", r"\1"),
    (r"(\w+_USER)", r"\1NAME"),
    (r"(\w+)_(PASS|PWD)", r"\1_PASSWORD"),
    (r"(\w+)_ENABLED?", r"\1_ACTIVE"),
    (r"(\w+)_(ENABLED?|ACTIVE)", r"\1"),
    (r"(QUEUE_BULL_REDIS)_SSL", r"\1_TLS"),
    (r"N8N_(\w+)", r"\1"),
    (r"((?:QUEUE|EXECUTIONS)_\w+)", r"N8N_\1"),
    (f"({'|'.join(READ_DIRECTLY)})_FILE", r"\1"),
)


@cache
def suggest_setting(unknown_name: str) -> str | None:
    name = re.sub(r"\W", "_", unknown_name.strip().upper())
    if name in load_specs():
        return name
    misspelt_prefix = get_close_matches(name[:10], ["EXECUTIONS", "QUEUE_BULL"], 1, 0.8)
    if not (_N8N_PREFIX.match(name) or misspelt_prefix):
        return None
    for pattern, replacement in _TYPO_PATTERNS:
        candidate = match.expand(replacement) if (match := re.fullmatch(pattern, name)) else None
        if candidate and (candidate == FLAG or is_supported(candidate, None)):
            return candidate
    current = [setting for setting in load_specs() if is_supported(setting, None)]
    # Most names share long prefixes, so a match must be within about two edits.
    candidates = [setting for setting in current if abs(len(setting) - len(name)) <= 3]
    matches = get_close_matches(name, candidates, 1, max(0.85, 1 - 2.1 / len(name)))
    tokens = set(name.split("_"))
    if matches or len(tokens) <= 2:
        return next(iter(matches), None)
    # The only setting that has all the tokens of `name`, and at most one more.
    by_name = {setting: set(setting.split("_")) for setting in current}
    longer = [key for key, parts in by_name.items() if tokens <= parts and len(parts - tokens) < 2]
    return longer[0] if len(longer) == 1 else None
