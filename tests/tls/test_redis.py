"""n8n's Redis password goes only to a server that n8n would accept."""

import pytest

from tests.lab.postgres import PASSWORD
from tests.lab.process import find_free_port, wait_until
from tests.lab.redis import Redis
from tests.lab.tcp_proxy import TcpProxy
from tests.lab.tls import TlsRedis
from tests.tls.support import (
    REDIS_HOST,
    build_command,
    run_command,
    take_snapshot,
    trust_extra_ca,
    write_redis_deployment,
)

SERVERNAME = "QUEUE_BULL_REDIS_TLS_SERVERNAME"
VALIDATE = "QUEUE_BULL_REDIS_TLS_VALIDATE_CERTIFICATE"


@pytest.fixture
def url(tls_redis):
    return f"redis://127.0.0.1:{tls_redis.port}"


@pytest.mark.parametrize("source", ["file", "shell", "shell password", "unresolved"])
def test_the_password_is_never_sent_in_clear_text(start, monkeypatch, source):
    tunnel = start(TcpProxy(start(Redis(password=PASSWORD)).port))
    target = {"redis": f"redis://127.0.0.1:{tunnel.port}"}
    file_settings = {
        "file": {},
        "shell password": {"QUEUE_BULL_REDIS_PASSWORD": None},
        "unresolved": {"QUEUE_BULL_REDIS_TLS": "${REDIS_TLS}"},
    }
    if source.startswith("shell"):
        monkeypatch.setenv("QUEUE_BULL_REDIS_PASSWORD", PASSWORD)
    if source == "shell":
        monkeypatch.setenv("QUEUE_BULL_REDIS_TLS", "true")
    else:
        target["from_paths"] = write_redis_deployment(file_settings[source])
    assert "QUEUE_BULL_REDIS_TLS" in take_snapshot(**target).redis.detail
    assert PASSWORD.encode() not in tunnel.sent


def test_a_tunnel_is_verified_against_the_host_of_n8n(url, ca, other_ca):
    target = {"redis": url, "from_paths": write_redis_deployment(trust_extra_ca(ca))}
    assert take_snapshot(**target).redis.tls
    write_redis_deployment(trust_extra_ca(other_ca))
    assert (
        "not trusted here: give its CA as n8n's NODE_EXTRA" in take_snapshot(**target).redis.detail
    )
    write_redis_deployment(trust_extra_ca(ca) | {"QUEUE_BULL_REDIS_HOST": "other.n8n.invalid"})
    expected = f"not valid for other.n8n.invalid: set {SERVERNAME}"
    assert expected in take_snapshot(**target).redis.detail


def test_servername_is_the_name_that_is_verified(tls_redis, ca):
    service = {"ports": [f"127.0.0.1:{tls_redis.port}:6379"]}
    settings = trust_extra_ca(ca) | {"QUEUE_BULL_REDIS_HOST": "redis"}
    paths = write_redis_deployment(settings, redis=service)
    assert "not valid for redis:" in take_snapshot(from_paths=paths).redis.detail
    write_redis_deployment(settings | {SERVERNAME: REDIS_HOST}, redis=service)
    assert take_snapshot(from_paths=paths).redis.tls


def test_servername_in_the_shell_applies_to_a_url(tls_redis, ca, monkeypatch):
    monkeypatch.setenv(SERVERNAME, REDIS_HOST)
    assert take_snapshot(redis=f"{tls_redis.url}?ssl_ca_certs={ca.certificate}").redis.tls


def test_servername_applies_to_every_cluster_node(start, ca, monkeypatch):
    key_pair, bus_ports = ca.issue(REDIS_HOST), [find_free_port(), find_free_port()]
    config = ["cluster-enabled yes", "tls-cluster yes", f"tls-ca-cert-file {ca.certificate}"]
    entry, owner = (start(TlsRedis(key_pair, [*config, f"cluster-port {n}"])) for n in bus_ports)
    entry_client, owner_client = (
        start(node.create_client(ssl_cert_reqs=None)) for node in (entry, owner)
    )
    owner_client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    owner_client.execute_command("CLUSTER", "MEET", entry.host, entry.port, bus_ports[0])
    for client in (entry_client, owner_client):
        wait_until(
            lambda client=client: client.execute_command("CLUSTER INFO")["cluster_state"] == "ok",
            "the cluster to form",
        )
    owner_client.rpush("{bull}:jobs:wait", "1")
    monkeypatch.setenv("QUEUE_BULL_REDIS_CLUSTER_NODES", f"{entry.host}:{entry.port}")
    monkeypatch.setenv("QUEUE_BULL_REDIS_TLS", "true")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(ca.certificate))
    assert SERVERNAME in take_snapshot().redis.detail
    monkeypatch.setenv(SERVERNAME, REDIS_HOST)
    assert take_snapshot().queues[0].waiting == 1


def test_validate_certificate_counts_only_where_n8n_reads_it(url):
    target = {"redis": url, "from_paths": write_redis_deployment({VALIDATE: "false"})}
    assert take_snapshot(**target).redis.tls
    write_redis_deployment({VALIDATE: "false", "image": "n8nio/n8n:1.123.81"})
    assert "not trusted" in take_snapshot(**target).redis.detail


def test_a_url_without_verification_needs_its_own_password(tls_redis):
    paths = write_redis_deployment({})
    without_password = f"{tls_redis.build_url()}?ssl_cert_reqs=none"
    detail = take_snapshot(redis=without_password, from_paths=paths).redis.detail
    assert "was not tried: n8n verifies Redis" in detail
    assert take_snapshot(redis=f"{tls_redis.url}?ssl_cert_reqs=none", from_paths=paths).redis.tls


def test_another_user_keeps_a_plain_port_but_gets_no_redis_cli(start):
    server = start(Redis(users={"advisor": ">own ~* +@all"}))
    target = {"redis": server.build_url("advisor", "own"), "from_paths": write_redis_deployment({})}
    assert take_snapshot(**target).redis.tls is False
    assert "give a rediss:// URL" in build_command("{{redis_cli}}", **target).reason


@pytest.mark.parametrize("trust", ["extra CA", "no validation"])
def test_the_offered_command_connects_as_n8n_does(tls_redis, ca, start, monkeypatch, trust):
    tunnel = start(TcpProxy(tls_redis.port))
    settings = trust_extra_ca(ca) if trust == "extra CA" else {VALIDATE: "false"}
    paths = write_redis_deployment(settings | {SERVERNAME: "sni.n8n.invalid"})
    url = f"redis://127.0.0.1:{tunnel.port}"
    command = build_command("{{redis_cli}} PING", redis=url, from_paths=paths)
    tunnel.sent.clear()
    monkeypatch.setenv("REDISCLI_AUTH", PASSWORD)
    assert run_command(command).stdout == "PONG\n"
    assert b"sni.n8n.invalid" in tunnel.sent


def test_the_offered_command_has_the_certificate_files_of_the_url(start, ca):
    certificate, key = ca.issue("localhost")
    config = ["tls-auth-clients yes", f"tls-ca-cert-file {ca.certificate}"]
    server = start(TlsRedis(ca.issue("localhost"), config))
    options = f"ssl_ca_certs={ca.certificate}&ssl_certfile={certificate}&ssl_keyfile={key}"
    url = f"rediss://localhost:{server.port}?{options}"
    assert take_snapshot(redis=url).redis.tls
    assert run_command(build_command("{{redis_cli}} PING", redis=url)).stdout == "PONG\n"
    assert "is missing" in take_snapshot(redis=f"{url}.missing").redis.detail
