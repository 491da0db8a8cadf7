import pytest

from advisor.models.process import Pool
from tests.lab.http_server import WebServer

OK, NOT_READY = '{"status":"ok"}', '{"status":"error"}'
METRICS = """\
# TYPE P_webhook_request_duration_seconds histogram
P_webhook_request_duration_seconds_count{status_code="200",webhook_path="a}"} 7
P_webhook_request_duration_seconds_count{status_code="503",webhook_path="a"} 2
P_nodejs_version_info{version="v26.1.0"} 1
P_version_info{version="v2.41.1",major="2"} 1
P_process_start_time_seconds 1799177467
P_process_cpu_seconds_total 12.5
P_process_resident_memory_bytes 650000000
P_nodejs_eventloop_lag_p99_seconds NaN
P_scaling_mode_queue_jobs_waiting 0
P_db_pool_connections_max 2
P_db_pool_connections_active 2
P_db_pool_requests_pending 9
"""


@pytest.fixture
def start_server(start):
    def start_server(**pages):
        defaults = {"healthz": (200, OK), "readiness": (200, OK), "metrics": (404, "")}
        return start(WebServer(lambda request: (defaults | pages)[request.path.split("/")[-1]]))

    return start_server


@pytest.mark.parametrize("prefix", ["n8n_", "acme_prod_", ""])
def test_health_and_metrics(start_server, probe_stack, prefix):
    server = start_server(metrics=(200, METRICS.replace("P_", prefix)), readiness=(503, NOT_READY))
    [worker] = probe_stack(workers=(server.url,)).processes
    metrics = worker.metrics
    assert (worker.role, worker.health.ready) == ("worker", False)
    assert (metrics.version, metrics.cpu_s, metrics.memory) == ("2.41.1", 12.5, 650_000_000)
    assert (metrics.queue_waiting, metrics.queue_active, metrics.event_loop_lag_p99_s) == (
        0,
        None,
        None,
    )
    assert (metrics.webhook_calls, metrics.webhook_failures) == (9, 2)
    assert metrics.started_at.year == 2027
    assert metrics.pool == Pool(size=2, active=2, pending=9)
    assert {request.method for request in server.requests} == {"GET"}


@pytest.mark.parametrize("page", [(404, "Cannot GET"), (200, "<html>the editor</html>")])
def test_metrics_that_are_off(start_server, probe_stack, page):
    main = probe_stack(n8n=start_server(metrics=page).url).main
    assert main.health.ready
    assert "N8N_METRICS=true" in main.metrics.detail


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ((503, "no healthy upstream"), "not as n8n does"),
        ((200, "<html>another site</html>"), "not as n8n does"),
        ((401, ""), "answered 401"),
        ((302, "", {"Location": "/login"}), "redirects"),
    ],
)
def test_a_proxy_response_is_not_taken_for_n8n(start_server, probe_stack, page, expected):
    assert expected in probe_stack(n8n=start_server(readiness=page).url).main.health.detail


def test_a_password_is_sent_and_not_kept(start_server, probe_stack):
    server = start_server()
    snapshot = probe_stack(n8n=server.url.replace("//", "//ops:hunter2@") + "/n8n/healthz")
    assert "/n8n/healthz/readiness" in [request.path for request in server.requests]
    assert server.requests[0].headers["Authorization"].startswith("Basic ")
    assert "hunter2" not in snapshot.model_dump_json()


def test_a_secret_health_path_is_requested_and_not_shown(start, probe_stack, monkeypatch):
    secret = "Xk29AbQ7zz"
    monkeypatch.setenv("N8N_ENDPOINT_HEALTH", secret)
    healthy = start(WebServer(lambda request: (200, OK if secret in request.path else "")))
    broken = start(WebServer(lambda request: (403, "")))
    snapshot = probe_stack(n8n=healthy.url, workers=(broken.url,))
    main, worker = snapshot.processes
    assert (main.health.ready, worker.health.detail) == (True, f"{broken.url}/*** answered 403")
    assert secret not in snapshot.model_dump_json()
