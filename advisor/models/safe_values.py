"""The non-secret type of each setting. Text that does not parse as it is treated as a secret.

This is an allow list: a secret can be pasted anywhere, so no list of patterns finds them all.
"""

import ipaddress
import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import lru_cache
from typing import Literal, NamedTuple

from advisor.models.settings import get_kind, load_specs, parse_value

type Mismatch = Literal["malformed", "key-like"]

MASK = "***"

_MAX_LENGTH = 1024
_ALPHANUMERIC_RUN = re.compile(r"[A-Za-z0-9]+")
_RUN_WITH_LETTERS = re.compile(r"(?=[0-9]*[A-Za-z])[A-Za-z0-9]{2,}")
# Managed databases generate lower-case names of about 20 characters. Keys are longer or mix cases.
_WORD = re.compile(
    r"[a-z0-9]{1,23}|(N8N)?[A-Z]{0,12}\d{0,4}"
    r"|(n8n|[a-z]{0,16})([A-Z][a-z]{1,15}|N8[Nn]|DB|SQL){1,4}\d{0,4}"
)
_DOMAIN_NAME = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?")
_URL = re.compile(r"([a-z]{2,10}://)?(\[[^\]]*\]|[^:/]*)(:[0-9]{1,5})?(/.*)?")
_NUMBER_WITH_UNIT = re.compile(
    r"-?[0-9][0-9.,_]{0,8} ?(ms|s|secs?|seconds?|min|minutes?|h|hours?|d|days?|[kmg]i?b?|%)?"
)
_COMMON_VALUES = (
    *("true", "false", "yes", "no", "y", "n", "on", "off", "enabled", "disabled", "none", "null"),
    *("auto", "unlimited", "mysqldb", "mariadb", "postgres", "pg", "memory", "local", "redis"),
    *("main", "own", "worker", "webhook"),
)


class ValueType(NamedTuple):
    description: str
    accepts: Callable[[str], bool]


def build_type(description: str, pattern: str) -> ValueType:
    """A type whose values match `pattern` and consist of words."""
    return ValueType(
        description, lambda text: is_made_of_words(text) and bool(re.fullmatch(pattern, text))
    )


def is_made_of_words(text: str) -> bool:
    """False if any run of letters and digits looks generated, as a key or a token does."""
    return len(text) <= _MAX_LENGTH and all(map(_WORD.fullmatch, _ALPHANUMERIC_RUN.findall(text)))


def is_hostname(text: str) -> bool:
    """A domain name, an IP address, or the path of a Unix socket."""
    if text.startswith("/"):
        return _SOCKET_PATH.accepts(text)
    if ":" in text:
        try:
            return is_made_of_words(text) and bool(ipaddress.ip_address(text))
        except ValueError:
            return False
    if len(text) > _MAX_LENGTH or not _DOMAIN_NAME.fullmatch(text):
        return False
    # Companies' host names mix cases freely, and cloud load balancers have 32 hex digits.
    max_length = 63 if text.count(".") > 1 else 23
    runs = _ALPHANUMERIC_RUN.findall(text)
    return not any(len(run) > max_length or _is_generated_label(run) for run in runs)


def _is_generated_label(run: str) -> bool:
    run = re.sub("(?i)n8n", "", run)
    if run.islower() or run.isupper() or is_made_of_words(run):
        return False
    return len(run) >= (16 if run.isalpha() else 8)


def _is_url(text: str) -> bool:
    """With no user part, query or fragment. The scheme is optional."""
    match = _URL.fullmatch(text)
    if not match or not is_hostname(match[2].removeprefix("[").removesuffix("]")):
        return False
    return PATH.accepts(match[4] or "/")


def _is_address(text: str) -> bool:
    """Also with a scheme or a port: n8n rejects those, and a finding quotes them."""
    has_stray_path = "://" not in text and "/" in text.rstrip("/")
    return is_hostname(text) or (_is_url(text) and not has_stray_path)


def _is_address_list(text: str) -> bool:
    return all(_is_address(node.strip()) for node in text.rstrip(",").split(","))


NAME = build_type("a plain name", r"[\w.-]{1,253}")
FIELD = build_type("a YAML field", r"[a-z][a-z0-9_.-]{0,62}")
LOGIN = build_type("a user name", r"[\w.-]{1,63}(@[\w.-]{1,63})?")
PATH = build_type("a plain path", r"[\w./~-]+")
KEY_PREFIX = build_type("a key prefix", r"[\w.:{}-]{1,63}")
FILE = build_type("a file's path", r"\.{0,2}/[\w./-]+")
ADDRESS = ValueType("a host name", _is_address)
_SOCKET_PATH = build_type("a socket's path", r"/[\w./-]+|/cloudsql/[\w-]+:[\w-]+:[\w-]+")
_MODULE_LIST = build_type("a list of modules", r"[\w@/.*-]+(, ?[\w@/.*-]+)*")

# Any other free-text setting is a secret.
_TYPES_BY_NAME = {
    r"DB_POSTGRESDB_HOST|QUEUE_BULL_REDIS_(HOST|TLS_SERVERNAME)"
    r"|N8N_(HOST|(RUNNERS_BROKER_LISTEN|LISTEN|WORKER_SERVER)_ADDRESS)": ADDRESS,
    r"QUEUE_BULL_REDIS_CLUSTER_NODES": ValueType("a list of host:port", _is_address_list),
    r"(N8N_)?WEBHOOK_URL|N8N_RUNNERS_TASK_BROKER_URI": ValueType("a plain URL", _is_url),
    r"DB_POSTGRESDB_USER|QUEUE_BULL_REDIS_USERNAME": LOGIN,
    r"DB_(POSTGRESDB_(DATABASE|SCHEMA)|TABLE_PREFIX)|N8N_(WORKER_POOL_NAME"
    r"|EVENTBUS_LOGWRITER_LOGBASENAME|EXTERNAL_STORAGE_(S3_BUCKET|AZURE_CONTAINER)_NAME)": NAME,
    r"QUEUE_BULL_PREFIX|N8N_REDIS_KEY_PREFIX": KEY_PREFIX,
    r"DB_SQLITE_DATABASE|N8N_(PATH|USER_FOLDER|ENDPOINT_[A-Z_]+|(BINARY_DATA_)?STORAGE_PATH"
    r"|EVENTBUS_LOGWRITER_LOGFULLPATH)": PATH,
    r"GENERIC_TIMEZONE": build_type("a time zone", r"[\w+-]+(/[\w+-]+){0,2}"),
    r"EXECUTIONS_PROCESS": build_type("main or own", "main|own"),
    r"EXECUTIONS_DATA_SAVE_ON_(ERROR|SUCCESS)": build_type("all or none", "all|none"),
    r"NODE_FUNCTION_ALLOW_(BUILTIN|EXTERNAL)": _MODULE_LIST,
    r"N8N_RUNNERS_MAX_OLD_SPACE_SIZE": build_type("a number", r"[0-9]{1,7}"),
}


@lru_cache(maxsize=4096)
def get_value_type(name: str) -> ValueType | None:
    """The non-secret type of the free-text setting `name`; None if it is a secret."""
    if name not in load_specs():
        return FILE if name.endswith("_FILE") else None
    return next((item for names, item in _TYPES_BY_NAME.items() if re.fullmatch(names, name)), None)


def is_safe_value(name: str, text: str) -> bool:
    """Whether `text` parses as the non-secret type of n8n's setting `name`."""
    if get_kind(name, None) != "text":
        return parse_value(name, text, None) is not None
    value_type = get_value_type(name)
    return not text or (value_type is not None and value_type.accepts(text))


def classify_mismatch(name: str, text: str) -> Mismatch | None:
    """For `text` that is not safe. None if the setting `name` is a secret in any case."""
    if get_value_type(name) is None:
        return None
    if len(text) > _MAX_LENGTH:
        return "malformed"
    # A key-like value has the right syntax, so n8n may accept it.
    return "key-like" if is_safe_value(name, _RUN_WITH_LETTERS.sub("xx", text)) else "malformed"


def describe_mismatch(name: str, mismatch: Mismatch) -> str:
    value_type = get_value_type(name)
    if mismatch == "malformed" and value_type:
        return f"is not {value_type.description}"
    return "has a part that looks like a key"


def is_mistyped_value(name: str, text: str) -> bool:
    """Whether invalid `text` is only a number with a unit, or a misspelling of a known value."""
    value = text.strip().strip("\"'").strip().lower()
    if not value or _NUMBER_WITH_UNIT.fullmatch(value):
        return True
    return is_misspelling(value, [*_COMMON_VALUES, *get_kind(name, None).lower().split("|")])


def is_misspelling(text: str, words: list[str]) -> bool:
    """Whether `text` is one of `words`, or differs from one by a few characters."""
    if text in words:
        return True
    candidates = [word for word in words if abs(len(word) - len(text)) <= 2]
    return bool(get_close_matches(text, candidates, 1, 0.75))
