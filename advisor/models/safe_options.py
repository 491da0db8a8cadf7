"""The non-secret type of each option of Redis, Postgres and PgBouncer, and of an image's name."""

import re

from advisor.models.safe_values import NAME, PATH, is_hostname

_SIZE = r"-?[0-9]{1,19}([kmg]b?|b)?"
_PATTERNS_BY_OPTION = {
    r"port|maxmemory(-samples)?|maxclients|databases|timeout|tcp-(backlog|keepalive)|io-threads"
    r"|auto-aof-rewrite-(percentage|min-size)|max_connections|(superuser_)?reserved_connections"
    r"|max_client_conn|default_pool_size": _SIZE,
    r"appendonly|protected-mode": "yes|no",
    r"appendfsync": "always|everysec|no",
    r"loglevel": "debug|verbose|notice|warning|nothing",
    r"maxmemory-policy": "noeviction|(allkeys|volatile)-(lru|lfu|lrm|random|ttl)",
    r"save": r"[0-9]{1,9}( +[0-9]{1,9})*",
    r"client-output-buffer-limit": rf"( *(normal|replica|slave|pubsub)( +{_SIZE}){{3}})+",
    r"pool_mode": "session|transaction|statement",
}
_IMAGE = re.compile(r"([\w.-]+(:[0-9]{1,5})?/)?[a-z0-9._/-]*(:[\w.-]*)?(@sha256:[0-9a-f]+)?")
_REFERENCE = re.compile(r"\$\{[\w./:-]*\}")


def is_safe_option(name: str, text: str) -> bool:
    """Whether `text` parses as the non-secret type of the server option `name`."""
    if not text:
        return True
    if name in ("dir", "dbfilename", "appendfilename", "appenddirname"):
        return PATH.accepts(text)
    if name == "bind":
        hosts = {address.lstrip("-").rstrip("*") for address in text.split()} - {"", "localhost"}
        return all(is_hostname(host) and ("." in host or ":" in host) for host in hosts)
    if name in ("ignore_startup_parameters", "track_extra_parameters"):
        return all(NAME.accepts(part.strip()) for part in text.strip("\"'").split(","))
    return any(
        re.fullmatch(names, name) and re.fullmatch(pattern, text, re.IGNORECASE)
        for names, pattern in _PATTERNS_BY_OPTION.items()
    )


def is_image_reference(text: str) -> bool:
    """Unresolved variables may stand for parts of it."""
    return _IMAGE.fullmatch(_REFERENCE.sub("x", text)) is not None
