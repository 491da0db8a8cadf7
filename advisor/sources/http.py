"""The health checks and metrics of an n8n process."""

import re
import ssl
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from math import isfinite

import httpx
from prometheus_client.parser import text_string_to_metric_families

from advisor.models.process import Health, Metrics, Pool, ProcessStatus
from advisor.sources.connections import Endpoint
from advisor.sources.errors import SOCKET_TIMEOUT_S, ProbeError
from advisor.sources.probe_task import ProbeTask
from advisor.sources.source import ReadRequest, Source
from advisor.sources.trust import create_ssl_context

_MAX_BODY_BYTES = 32 << 20
_STATUS = re.compile(r'\s*\{\s*"status"\s*:\s*"(ok|error)"')
_WEBHOOKS = "webhook_request_duration_seconds"
# Selects the lines to parse, and strips N8N_METRICS_PREFIX from them.
_METRIC_LINE = re.compile(
    r"^\w*?(?<!nodejs_)((?:version_info|process_cpu_seconds_total|process_resident_memory_bytes"
    r"|process_start_time_seconds|nodejs_eventloop_lag_p99_seconds"
    r"|scaling_mode_queue_jobs_(?:waiting|active)"
    rf"|db_pool_(?:connections|requests)_[a-z]+|{_WEBHOOKS}_count)[ {{].*)",
    re.MULTILINE,
)


@cache
def _get_ssl_context(*, secure: bool) -> ssl.SSLContext:
    # Loading the trusted certificates takes longer than a whole probe.
    return create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class ProcessSource(Source[tuple[ProcessStatus, ...]]):
    label = "n8n"

    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self._tasks = {
            endpoint: (ProbeTask(_HealthSource(endpoint)), ProbeTask(_MetricsSource(endpoint)))
            for endpoint in endpoints
        }

    def read(self, request: ReadRequest) -> tuple[ProcessStatus, ...]:
        for health, metrics in self._tasks.values():
            health.start(request)
            metrics.start(request)
        return tuple(
            ProcessStatus(
                role=endpoint.role,
                url=endpoint.url,
                health=health.wait_for_result(),
                metrics=metrics.wait_for_result(),
            )
            for endpoint, (health, metrics) in self._tasks.items()
        )

    def close(self) -> None:
        for health, metrics in self._tasks.values():
            health.close()
            metrics.close()


class _EndpointClient:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._client = httpx.Client(
            verify=_get_ssl_context(secure=endpoint.url.startswith("https")),
            timeout=SOCKET_TIMEOUT_S,
            # Node.js closes a connection that is idle for 5 s.
            limits=httpx.Limits(keepalive_expiry=4),
            headers={"User-Agent": "n8n-advisor"},
        )
        self.label = f"{endpoint.role} at {endpoint.url}"

    def close(self) -> None:
        self._client.close()

    def _fetch_path(self, path: str) -> tuple[int, str]:
        endpoint = self._endpoint
        url, body = endpoint.describe_url(path), bytearray()
        deadline, real_url = time.monotonic() + SOCKET_TIMEOUT_S, f"{endpoint.url}/{path}"
        try:
            with self._client.stream("GET", real_url, auth=endpoint.auth) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > _MAX_BODY_BYTES:
                        raise ProbeError("failed", f"{url} is over {_MAX_BODY_BYTES >> 20} MiB")
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
        except httpx.TimeoutException:
            raise ProbeError("timed out", f"{self.label} did not answer") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise self._map_error(str(error)) from None
        if response.status_code in (401, 403):
            raise ProbeError("denied", f"{url} answered {response.status_code}")
        if response.is_redirect:
            raise ProbeError("missing", f"{url} redirects: give the address that it leads to")
        return response.status_code, body.decode(errors="replace")

    def _map_error(self, message: str) -> ProbeError:
        if "refused" in message:
            worker = self._endpoint.role == "worker"
            hint = " (a worker listens only with QUEUE_HEALTH_CHECK_ACTIVE=true)" if worker else ""
            return ProbeError("refused", f"{self.label} refused the connection{hint}")
        if "disconnected" in message or "reset by peer" in message:
            return ProbeError("refused", f"{self.label} closed the connection")
        if "CERTIFICATE_VERIFY_FAILED" in message:
            cause = "has a certificate that is not trusted here: set SSL_CERT_FILE"
            return ProbeError("failed", f"{self.label} {cause}")
        return ProbeError("failed", f"{self.label}: {message}")


class _HealthSource(_EndpointClient):
    def read(self, request: ReadRequest) -> Health:
        path = self._endpoint.health_path
        # Requested first, so that `latency_s` excludes connection setup.
        readiness = self._read_status(f"{path}/readiness")
        started = time.perf_counter()
        self._read_status(path)
        return Health(ready=readiness == "ok", latency_s=time.perf_counter() - started)

    def _read_status(self, path: str) -> str:
        """Requires n8n's JSON body, since a proxy or another site can also return 200 or 503."""
        code, body = self._fetch_path(path)
        if code in (200, 503) and (match := _STATUS.match(body)):
            return match[1]
        reason = f"{self._endpoint.describe_url(path)} answered {code}, but not as n8n does"
        raise ProbeError("failed" if code >= 500 else "missing", reason)


class _MetricsSource(_EndpointClient):
    def read(self, request: ReadRequest) -> Metrics:
        code, body = self._fetch_path("metrics")
        if code >= 500:
            raise ProbeError("failed", f"{self._endpoint.url}/metrics answered {code}")
        try:
            metrics = _parse_metrics(body)
        except ValueError:
            raise ProbeError("failed", f"{self.label} serves metrics that do not parse") from None
        if metrics == Metrics():
            raise ProbeError("missing", f"{self.label} serves no metrics: set N8N_METRICS=true")
        return metrics


def _parse_metrics(body: str) -> Metrics:
    sums: defaultdict[str, float] = defaultdict(float)
    version = None
    if f"{_WEBHOOKS} histogram" in body:
        sums |= {f"{_WEBHOOKS}_count": 0, "webhook_failures": 0}
    for family in text_string_to_metric_families("\n".join(_METRIC_LINE.findall(body))):
        for name, labels, value, *_ in family.samples:
            if isfinite(value):
                sums[name] += value
                version = labels.get("version", "").removeprefix("v") or version
                if labels.get("status_code", "").startswith(("5", "429")):
                    sums["webhook_failures"] += value

    def get_int(name: str) -> int | None:
        return round(sums[name]) if name in sums else None

    started, pool = sums.get("process_start_time_seconds"), None
    if (size := get_int("db_pool_connections_max")) is not None:
        names = ("connections_active", "connections_idle", "requests_pending")
        active, idle, pending = (get_int(f"db_pool_{name}") or 0 for name in names)
        pool = Pool(size=size, active=active, idle=idle, pending=pending)
    return Metrics(
        version=version,
        started_at=datetime.fromtimestamp(started, UTC) if started and started < 2**33 else None,
        cpu_s=sums.get("process_cpu_seconds_total"),
        memory=get_int("process_resident_memory_bytes"),
        event_loop_lag_p99_s=sums.get("nodejs_eventloop_lag_p99_seconds"),
        queue_waiting=get_int("scaling_mode_queue_jobs_waiting"),
        queue_active=get_int("scaling_mode_queue_jobs_active"),
        webhook_calls=get_int(f"{_WEBHOOKS}_count"),
        webhook_failures=get_int("webhook_failures"),
        pool=pool,
    )
