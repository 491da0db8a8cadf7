"""Which variable names may be shown. A missing `=` or a wrapped line puts a secret in a name."""

import re
from functools import cache, lru_cache

from advisor.models.safe_values import MASK, is_misspelling
from advisor.models.settings import load_specs

MISSING_EQUALS = f" {MASK}"
"""Ends a masked name in which other text replaces the `=`."""

_UPPER_CASE_NAME = re.compile(r"_?(N8N|K8S|[A-Z]{1,16}\d?)(_{1,2}(N8N|[A-Z]{1,16}\d?|\d{1,2}))*")
_SECRET_NAME = re.compile(r".*?_(KEY|PASSWORD|PASS|SECRET|TOKEN)")
_OTHER_WORDS = {"FILE", "TAG", "DOMAIN"}
_MAX_LENGTH = 80


@cache
def _collect_setting_words() -> frozenset[str]:
    return frozenset({word for name in load_specs() for word in name.split("_")} | _OTHER_WORDS)


def _has_only_setting_words(text: str) -> bool:
    """One word may be misspelt, among others that are exact."""
    words = set(re.split("[_.-]", text.strip().upper())) - {""}
    misspelt = words - _collect_setting_words()
    if len(misspelt) == 1 < len(words):
        word = misspelt.pop()
        # Comparing with every known word would take 0.6 ms a name.
        candidates = [known for known in _collect_setting_words() if known[0] == word[0]]
        return word.isalpha() and is_misspelling(word, candidates)
    return not misspelt


@lru_cache(maxsize=4096)
def is_safe_name(name: str) -> bool:
    """Upper-case words, or the words of n8n's own settings in any letter case."""
    if name.strip().upper().replace(" ", "_") in load_specs():
        return True
    if not name or len(name) > _MAX_LENGTH:
        return False
    if secret := _SECRET_NAME.match(name):
        # What follows the name of a secret may be its value.
        tail = name[secret.end() :]
        if len(tail) > 2 and not (tail[0] in "_S" and _has_only_setting_words(tail.lstrip("S"))):
            return False
    return bool(_UPPER_CASE_NAME.fullmatch(name)) or _has_only_setting_words(name)


def is_reference_name(name: str) -> bool:
    """Whether `$name` is certainly a reference, and not the rest of a password that holds a `$`."""
    return is_safe_name(name) and ("_" in name or name in _collect_setting_words())


def describe_variable(name: str) -> str:
    return str(name) if is_safe_name(name) else "a variable"


def mask_name(name: str) -> str | None:
    """The setting that an unsafe `name` starts with, then the mask; None if there is none."""
    name = name.strip()
    for length in range(min(len(name), _MAX_LENGTH), 0, -1):
        if (setting := name[:length]).removesuffix("_FILE") in load_specs():
            return setting + (MASK if name.isidentifier() else MISSING_EQUALS)
    return None
