"""The load balancer's rules: production paths to the webhook processors, the rest to main."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from advisor.generators.overlay import BehaviorChange
from advisor.models.deployment import Process
from advisor.models.settings import PRODUCTION_PATHS, get_default

PROXY_HOPS = "N8N_PROXY_HOPS"
PROXY_HOPS_CHANGE = BehaviorChange(
    "proxy-hops",
    f"n8n takes the caller's address from one proxy's X-Forwarded-For ({PROXY_HOPS}=1). With a "
    "CDN or another proxy in front of it, set the number on main.",
)


class Routing(NamedTuple):
    paths: Sequence[str]
    """Such as `webhook`, without slashes."""
    main: str
    """As host:port."""
    processors: Sequence[str]
    """Main's address if there is no webhook processor."""
    port: str


def get_routing(main: Process | None, webhooks: Sequence[str]) -> Routing:
    value = main.get_value("N8N_PORT") if main else None
    port = str(value if isinstance(value, int) else get_default("N8N_PORT", None))
    paths = [main.require_path(key) if main else get_default(key, None) for key in PRODUCTION_PATHS]
    address = f"{main.name if main else 'n8n'}:{port}"
    processors = [f"{name}:{port}" for name in webhooks]
    return Routing(list(map(str, paths)), address, processors or [address], port)


def _render_nginx(routing: Routing) -> str:
    pool = "".join(f"    server {address};\n" for address in routing.processors)
    locations = "".join(
        f"    location /{path}/ {{ proxy_pass http://n8n_webhooks; }}\n" for path in routing.paths
    )
    return f"""\
# Add your server_name and TLS. nginx looks names up once: reload it after scaling.
upstream n8n_webhooks {{
{pool}}}

map $http_upgrade $n8n_connection {{
    default upgrade;
    "" close;
}}

server {{
    listen 80;
    client_max_body_size 200m;
    proxy_http_version 1.1;
    proxy_buffering off;
    proxy_read_timeout 1h;
    proxy_set_header Host $http_host;
    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
    proxy_set_header X-Forwarded-Proto $scheme;
    proxy_set_header Upgrade $http_upgrade;
    proxy_set_header Connection $n8n_connection;

{locations}    location / {{ proxy_pass http://{routing.main}; }}
}}
"""


def _render_caddy(routing: Routing) -> str:
    return f"""\
# Put your domain in place of :80.
:80 {{
\t@production path {" ".join(f"/{path}/*" for path in routing.paths)}
\treverse_proxy @production {" ".join(routing.processors)}
\treverse_proxy {routing.main}
}}
"""


def _render_traefik(routing: Routing) -> str:
    rule = " || ".join(f"PathPrefix(`/{path}/`)" for path in routing.paths)
    pool = ", ".join(f'{{url: "http://{address}"}}' for address in routing.processors)
    return f"""\
# For Traefik's file provider. Add your Host(…), entry points and TLS to both routers.
http:
  routers:
    n8n-webhooks:
      rule: "{rule}"
      priority: 1000
      service: n8n-webhooks
    n8n-main:
      rule: "PathPrefix(`/`)"
      service: n8n-main
  services:
    n8n-webhooks:
      loadBalancer:
        servers: [{pool}]
    n8n-main:
      loadBalancer:
        servers: [{{url: "http://{routing.main}"}}]
"""


PROXIES: Mapping[str, tuple[str, Callable[[Routing], str]]] = {
    "nginx": ("n8n-routes.conf", _render_nginx),
    "caddy": ("n8n-routes.Caddyfile", _render_caddy),
    "traefik": ("n8n-routes.traefik.yaml", _render_traefik),
}
