"""The options of a Redis, Postgres or PgBouncer container: from its command, file or variables."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from advisor.models.deployment import DOCKER_HOST, HOST_NETWORK, Origin, is_under
from advisor.sources.deployment.container import Container
from advisor.sources.deployment.entrypoint import get_image_name
from advisor.sources.deployment.shell import get_program, list_commands, split_args
from advisor.sources.deployment.source_text import SourceText, find_unresolved
from advisor.sources.deployment.units import parse_size, parse_uint

type ServerKind = Literal["redis", "postgres", "pgbouncer"]

_IMAGES: dict[ServerKind, str] = {
    "pgbouncer": r"(docker-)?pgbouncer",
    "redis": r"redis(-stack(-server)?)?|valkey|keydb",
    "postgres": r"postgres(ql)?|postgis|pgvector|timescaledb(-ha)?|pgautoupgrade",
}
_RESERVED_SLOTS = ("superuser_reserved_connections", "reserved_connections")
_RETAINED_OPTIONS = {
    "redis": (
        *("port", "requirepass", "user", "maxmemory", "maxmemory-policy", "appendonly", "save"),
        *("client-output-buffer-limit", "dir", "bind", "protected-mode"),
    ),
    "postgres": ("port", "max_connections", *_RESERVED_SLOTS),
    "pgbouncer": (
        *("pool_mode", "max_client_conn", "default_pool_size"),
        *("ignore_startup_parameters", "track_extra_parameters"),
    ),
}
_BITNAMI = {"PASSWORD": "requirepass", "AOF_ENABLED": "appendonly", "PORT_NUMBER": "port"}
_EXTRA_FLAGS = {
    "stack": "REDIS_ARGS",
    "bitnami": "REDIS_EXTRA_FLAGS",
    "valkey": "VALKEY_EXTRA_FLAGS",
}
_SCRIPTED = "a script starts it"
_LOCAL_ADDRESSES = ("127.", "::1", "localhost", *DOCKER_HOST)


@dataclass(repr=False)
class ServerOptions:
    values: dict[str, SourceText] = field(default_factory=dict)
    unread_reason: str = ""


def detect_server_kind(container: Container) -> ServerKind | None:
    name = get_image_name(container)
    return next((kind for kind, images in _IMAGES.items() if re.fullmatch(images, name)), None)


def read_options(container: Container, kind: ServerKind) -> ServerOptions:
    readers = {"redis": _read_redis, "postgres": _read_postgres, "pgbouncer": _read_pgbouncer}
    options, names = readers[kind](container), _RETAINED_OPTIONS[kind]
    options.values = {name: text for name, text in options.values.items() if name in names}
    if container.is_built and not options.unread_reason:
        options.unread_reason = "its image is built with settings of its own"
    return options


def find_public_ports(
    container: Container, kind: ServerKind, options: ServerOptions
) -> tuple[list[int], str]:
    """The ports that other machines may reach, and the reason if that is uncertain."""
    public = [port for port in container.ports if not port.address.startswith(_LOCAL_ADDRESSES)]
    if kind == "redis" and container.network == HOST_NETWORK and not _is_local_only(options):
        bind, port = options.values.get("bind"), parse_uint(options.values.get("port"))
        return [port or 6379], options.unread_reason if bind is None else bind.unresolved
    is_uncertain = public and all("$" in port.address for port in public)
    reason = "the address of its published port is a variable with no value" if is_uncertain else ""
    return [port.published or port.target for port in public], reason


def _is_local_only(redis: ServerOptions) -> bool:
    """The images turn protected mode off, and it never applies with a password."""
    values = redis.values
    addresses = values.get("bind", "*").split()
    protected = values.get("protected-mode") == "yes" and not values.get("requirepass")
    local = all(address.lstrip("-").startswith(_LOCAL_ADDRESSES) for address in addresses)
    return local or protected or values.get("port") == "0"


def has_data_volume(container: Container, options: ServerOptions) -> bool:
    mounts = (item for item in container.mounts if item.shared or item.source.startswith("claim "))
    targets = [mount.target.rstrip("/") for mount in mounts]
    directory = options.values.get("dir", "")
    if directory.startswith("/") and "$" not in directory:
        return any(is_under(directory, target) for target in targets)
    # The images write to a directory named data, unless an unreadable configuration changes `dir`.
    alternative = "/redis$" if options.unread_reason or directory else "^/bitnami(/redis)?$"
    return any(re.search(f"/data(/|$)|{alternative}", target) for target in targets)


def _get_server_args(container: Container, programs: str) -> list[SourceText] | None:
    """The arguments of the server's executable, or None when another program starts it."""
    for args in list_commands(container.argv, container):
        if get_program(args) == "docker-entrypoint.sh":
            args = args[1:]
        if re.fullmatch(programs, get_program(args)):
            return args[1:]
        if not args or args[0].startswith("-") or args[0].endswith(".conf"):
            return args
    return None


def _iter_lines(content: SourceText) -> Iterable[SourceText]:
    file, first = content.origin.file, content.origin.line or 1
    for number, line in enumerate(content.split("\n"), first):
        if line.strip() and not line.lstrip().startswith(("#", ";")):
            yield SourceText(line.strip(), Origin(file, number))


def _read_redis(container: Container) -> ServerOptions:
    image, options = container.image or "", ServerOptions()
    args = _get_server_args(container, r"(redis|valkey|keydb)(-stack)?-server|run\.sh")
    if args is None:
        return ServerOptions(unread_reason=_SCRIPTED)
    if "bitnami" in image:
        options.values["appendonly"] = SourceText("yes", container.origin)
        for prefix in ("REDIS", "VALKEY"):
            for suffix, name in _BITNAMI.items():
                if value := container.get_variable(f"{prefix}_{suffix}"):
                    options.values[name] = value
        options.unread_reason = container.unread_reason
        if any("etc" in mount.target for mount in container.mounts):
            options.unread_reason = "its image joins several files"
    for marker, name in _EXTRA_FLAGS.items():
        if marker in image and (extra := container.variables.get(name)):
            args = [*args, *split_args(extra)]
    directives: list[list[SourceText]] = []
    if args and not args[0].startswith("--"):
        if (content := container.read_file(args[0])) is None:
            options.unread_reason = "its configuration file cannot be read from here"
        directives += [split_args(line) for line in _iter_lines(content)] if content else []
        args = args[1:]
    for arg in args:
        if arg.startswith("--") and not (directives and directives[-1] == ["requirepass"]):
            # Redis joins its arguments, so "--appendonly yes" may be one argument.
            directives.append([arg.derive(part) for part in arg[2:].split(" ", 1)])
        elif directives:
            directives[-1].append(arg)
    for name, *values in filter(None, directives):
        if name.lower() in ("include", "aclfile"):
            options.unread_reason = "part of its configuration is in another file"
        text = " ".join(values).strip("\"'") if name != "requirepass" else " ".join(values)
        if name.lower() == "maxmemory":
            text = str(parse_size(text, 1000) or 0)
        options.values[name.lower()] = SourceText(text, name.origin, find_unresolved(values))
    return options


def _read_postgres(container: Container) -> ServerOptions:
    args = _get_server_args(container, r"postgres|run\.sh")
    if args is None:
        return ServerOptions(unread_reason=_SCRIPTED)
    flags: dict[str, SourceText] = {}
    for arg, next_arg in zip(args, [*args[1:], None], strict=False):
        if match := re.fullmatch(r"(?:-c ?|--)?([\w.-]+)=(.*)", arg):
            flags[match[1].replace("-", "_").lower()] = arg.derive(match[2])
        elif arg in ("-N", "-p") and next_arg:
            flags["max_connections" if arg == "-N" else "port"] = next_arg
    options = ServerOptions()
    variable = container.variables.get
    if port := variable("PGPORT") or variable("POSTGRESQL_PORT_NUMBER"):
        options.values["port"] = port
    data = variable("PGDATA", "/var/lib/postgresql/data")
    content = container.read_file(flags.get("config_file", f"{data}/postgresql.conf"))
    for line in _iter_lines(content) if content else ():
        if match := re.match(r"(\w+)\s*=?\s*'?([^\s'#]*)", line):
            options.values[match[1].lower()] = line.derive(match[2])
    if "config_file" in flags and content is None:
        options.unread_reason = "its configuration file cannot be read from here"
    elif not re.search("(^|/)(postgres|postgis|pgvector)(:|@|$)", container.image or ""):
        options.unread_reason = "its image chooses its own settings"
    if "bitnami" in (container.image or ""):
        options.unread_reason = container.unread_reason
        if limit := variable("POSTGRESQL_MAX_CONNECTIONS"):
            options.values["max_connections"] = limit
    options.values |= flags
    return options


def _read_pgbouncer(container: Container) -> ServerOptions:
    paths = [*container.command, *container.binds, *container.contents]
    files = [path for path in paths if path.endswith(".ini")]
    defaults = [f"{path}/pgbouncer.ini" for path in container.binds if "pgbouncer" in path]
    for path in files + defaults:
        if content := container.read_file(path):
            lines = ((line, *line.partition("=")) for line in _iter_lines(content))
            values = {key.strip(): line.derive(value.strip()) for line, key, _, value in lines}
            return ServerOptions(values)
    if files:
        return ServerOptions(unread_reason="its pgbouncer.ini cannot be read from here")
    variables = container.variables.items()
    values = {name.removeprefix("PGBOUNCER_").lower(): value for name, value in variables}
    return ServerOptions(values, container.unread_reason)
