"""A load balancer's rules, from Traefik's labels or a mounted nginx or Caddy configuration.

Unsupported syntax makes all routes unknown, since a partial list would cause false findings.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from advisor.models.deployment import Origin, Route
from advisor.sources.deployment.container import Container
from advisor.sources.deployment.entrypoint import get_image_name
from advisor.sources.deployment.source_text import SourceText, read_if_exists

_TOKEN = re.compile(r"""#.*|"[^"\n]*"|'[^'\n]*'|(?:\$?\{[$\w][^\s{};]*\}|[^\s{};])+|[{};\n]""")
_ALTERNATIVES = re.compile(r"\^?/\(?(?:\?:)?([\w|-]+)\)?(/|\(/\|\$\))?(?:\.\*|\(\.\*\))?\$?")
_MATCHER = re.compile(r"(\w+)\(([^()]*)\)")
_QUOTED = re.compile(r"""[`"]([^`"]*)[`"]""")
_MAX_DEPTH = 20


class _UnsupportedSyntaxError(Exception):
    pass


@dataclass
class _Directive:
    args: list[str]
    origin: Origin
    children: list[_Directive] = field(default_factory=list)


def read_routes(containers: Sequence[Container], services: Mapping[str, str]) -> list[Route]:
    """`services` gives the n8n service behind each host name."""
    routes: list[Route] = []
    try:
        for container in containers:
            if container.name in services.values():
                routes += _read_traefik(container)
            elif (image_name := get_image_name(container)).startswith("nginx"):
                files = _read_nginx_files(container)
                directives = [item for file in files for item in _parse_directives(file, ";")]
                routes += _read_nginx(directives, services)
            elif image_name == "caddy" and (content := container.read_file("/etc/caddy/Caddyfile")):
                for site in _parse_directives(content, "\n"):
                    routes += _read_caddy(site.children, ["/"], str(site.origin), {}, services)
    except _UnsupportedSyntaxError:
        return []
    return routes


def _read_traefik(container: Container) -> Iterator[Route]:
    for name, rule in container.labels.items():
        if not re.fullmatch(r"traefik\.http\.routers\.[^.]+\.rule", name):
            continue
        matchers = [(kind, _QUOTED.findall(args)) for kind, args in _MATCHER.findall(rule)]
        if "!" in rule or any(kind not in ("Host", "PathPrefix") for kind, _ in matchers):
            raise _UnsupportedSyntaxError
        host = next((values[0] for kind, values in matchers if kind == "Host" and values), "")
        prefixes = [path for kind, values in matchers if kind == "PathPrefix" for path in values]
        for prefix in prefixes or ["/"]:
            yield Route(prefix, container.name, rule.origin, host)


def _read_nginx_files(container: Container) -> Iterator[SourceText]:
    for target, path in container.binds.items():
        if target.startswith("/etc/nginx"):
            children = [str(file) for depth in ("*", "*/*") for file in Path(path).glob(depth)]
            for file in sorted(children) or [path]:
                if (file if children else target).endswith((".conf", ".template")):
                    yield from filter(None, [read_if_exists(file)])
    yield from (text for path, text in container.contents.items() if path.startswith("/etc/nginx"))


def _parse_directives(content: SourceText, end: str) -> list[_Directive]:
    """In nginx and Caddy, a directive is a list of tokens ended by `end` or a block in braces."""
    line = content.origin.line or 1
    stack: list[list[_Directive]] = [[]]
    args: list[str] = []
    for token in _TOKEN.findall(f"{content}\n"):
        if token in ("{", "}", end):
            if args or token == "{":
                stack[-1].append(_Directive(args, Origin(content.origin.file, line)))
            args = []
            if token == "{":
                stack.append(stack[-1][-1].children)
            elif token == "}":
                stack.pop()
            if not 0 < len(stack) < _MAX_DEPTH:
                raise _UnsupportedSyntaxError
        elif token != "\n" and not token.startswith("#"):
            args.append(token.strip("\"'"))
        line += token == "\n"
    return stack[0]


def _find_directives(directives: Sequence[_Directive], name: str) -> Iterator[_Directive]:
    for directive in directives:
        if directive.args[:1] == [name] and (len(directive.args) > 1 or directive.children):
            yield directive
        else:
            yield from _find_directives(directive.children, name)


def _parse_host(address: str) -> str:
    return re.split("[:/]", address.rpartition("://")[2])[0]


def _read_nginx(directives: Sequence[_Directive], services: Mapping[str, str]) -> Iterator[Route]:
    pools = {
        pool.args[-1]: [_parse_host(server.args[1]) for server in pool.children if server.args[1:]]
        for pool in _find_directives(directives, "upstream")
    }
    for server in _find_directives(directives, "server"):
        for location in _find_directives(server.children, "location"):
            for target in _find_directives(location.children, "proxy_pass"):
                host = _parse_host(target.args[-1])
                if "$" in host:
                    raise _UnsupportedSyntaxError
                backends = [services[name] for name in pools.get(host, [host]) if name in services]
                if backends and location.args[1:2] != ["="]:
                    for prefix in _list_prefixes(location.args):
                        for service in backends:
                            yield Route(prefix, service, location.origin, str(server.origin))


def _list_prefixes(args: list[str]) -> list[str]:
    if not args[1:2] or not args[1].startswith("~"):
        return args[-1:]
    if "\\." in args[-1]:
        return []  # static files, by their extension
    if not (match := _ALTERNATIVES.fullmatch(args[-1])):
        raise _UnsupportedSyntaxError
    return [f"/{name}{'/' if match[2] else ''}" for name in match[1].split("|")]


def _read_caddy(
    directives: Sequence[_Directive],
    paths: list[str],
    site: str,
    matchers: dict[str, list[str]],
    services: Mapping[str, str],
) -> Iterator[Route]:
    for directive in directives:
        if directive.args and directive.args[0].startswith("@"):
            tests = [child.args for child in directive.children] or [directive.args[1:]]
            if all(test[:1] == ["path"] for test in tests):
                matchers[directive.args[0]] = [path for test in tests for path in test[1:]]
    for directive in directives:
        name, *args = directive.args or [""]
        if name not in ("handle", "route", "reverse_proxy"):
            continue
        own_paths = paths
        if args and args[0].startswith("@"):
            if args[0] not in matchers:
                raise _UnsupportedSyntaxError
            own_paths = matchers[args.pop(0)]
        elif args and args[0].startswith(("/", "*")):
            own_paths = [args.pop(0)]
        if name != "reverse_proxy":
            yield from _read_caddy(directive.children, own_paths, site, matchers, services)
            continue
        has_placeholder = any("{" in _parse_host(arg) for arg in args)
        if has_placeholder or any(_find_directives(directive.children, "dynamic")):
            raise _UnsupportedSyntaxError
        args += [arg for to in _find_directives(directive.children, "to") for arg in to.args[1:]]
        for service in filter(None, (services.get(_parse_host(arg)) for arg in args)):
            for path in own_paths:
                if path.endswith("*") or path == "/":
                    yield Route(path.rstrip("*") or "/", service, directive.origin, site)
