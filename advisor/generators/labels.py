"""Traefik labels that route main's production paths to the webhook processors."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

_HTTP_LABEL = re.compile(r"traefik\.http\.(routers|services|middlewares)\.([^.]+)\.(.+)")
_PATH_PREFIX = r"PathPrefix\(`([^`]*)`\)"
_ALTERNATIVES = rf"{_PATH_PREFIX}(?:\s*\|\|\s*{_PATH_PREFIX})*"
_TRAILING_PATHS = re.compile(rf"(?:^|\s*&&\s*)(?:\({_ALTERNATIVES}\)|{_PATH_PREFIX})\s*$")
# Any other middleware may hold a password or a token.
_COPYABLE_OPTION = re.compile(
    r"headers\.(?!custom)|(redirectscheme|stripprefix|ratelimit|buffering)\.|compress\b",
    re.IGNORECASE,
)

type _Options = dict[str, dict[str, str]]


def has_routers(labels: Mapping[str, str]) -> bool:
    return labels.get("traefik.enable") != "false" and bool(_get_routers(labels))


def build_webhook_labels(
    labels: Mapping[str, str], paths: Sequence[str], port: str, base_path: str
) -> dict[str, str]:
    """A router for each of main's `labels`, narrowed to `paths`. `base_path` is N8N_PATH."""
    routers = _get_routers(labels)
    service = f"{next(iter(routers))}-webhooks"
    result = {"traefik.enable": "true"}
    if network := labels.get("traefik.docker.network"):
        result["traefik.docker.network"] = network
    # Higher priorities than all of main's routers, in the same relative order.
    offset = max(map(_get_priority, routers.values())) + 1000
    for name, options in routers.items():
        if rule := _narrow_rule(options["rule"], paths, base_path):
            priority = str(_get_priority(options) + offset)
            narrowed = options | {"rule": rule, "priority": priority, "service": service}
            result |= _format_labels("routers", f"{name}-webhooks", narrowed)
    main_service = next(iter(_group_options(labels, "services").values()), {})
    server = main_service | {"loadbalancer.server.port": port}
    result |= _format_labels("services", service, server)
    # Traefik drops main's definitions while main restarts.
    for name, options in _group_options(labels, "middlewares").items():
        if all(_COPYABLE_OPTION.match(option) for option in options):
            result |= _format_labels("middlewares", name, options)
    return result


def _get_routers(labels: Mapping[str, str]) -> _Options:
    routers = _group_options(labels, "routers")
    return {name: options for name, options in routers.items() if "rule" in options}


def _group_options(labels: Mapping[str, str], section: str) -> _Options:
    groups: _Options = defaultdict(dict)
    for label, value in labels.items():
        if (match := _HTTP_LABEL.fullmatch(label)) and match[1] == section:
            groups[match[2]][match[3]] = value
    return groups


def _format_labels(section: str, name: str, options: Mapping[str, str]) -> dict[str, str]:
    return {f"traefik.http.{section}.{name}.{option}": value for option, value in options.items()}


def _get_priority(options: Mapping[str, str]) -> int:
    """Traefik's default is the length of the rule."""
    priority = options.get("priority", "")
    return int(priority) if priority.isdecimal() and int(priority) else len(options["rule"])


def _narrow_rule(rule: str, paths: Sequence[str], base_path: str) -> str | None:
    """None when `rule` matches none of `paths`."""
    base_path = base_path.rstrip("/") if base_path.rstrip("/") in rule else ""
    prefixes = [f"{base_path}/{path}/" for path in paths]
    match = _TRAILING_PATHS.search(rule)
    left_sides = (rule[: operator.start()] for operator in re.finditer(r"\|\|", rule))
    has_top_level_or = any(text.count("(") == text.count(")") for text in left_sides)
    if match and "$" not in match[0] and not has_top_level_or:
        allowed = tuple(re.findall(_PATH_PREFIX, match[0]))
        narrower = [prefix for prefix in allowed if prefix.startswith(tuple(prefixes))]
        prefixes = [prefix for prefix in prefixes if prefix.startswith(allowed)] or narrower
        rule = rule[: match.start()]
    if not prefixes:
        return None
    condition = " || ".join(f"PathPrefix(`{prefix}`)" for prefix in prefixes)
    return f"({rule}) && ({condition})" if rule else condition
