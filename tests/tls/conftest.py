import pytest

from tests.lab.postgres import PASSWORD
from tests.lab.tls import CertificateAuthority, TlsPostgres, TlsRedis
from tests.tls.support import POSTGRES_HOST, REDIS_HOST


@pytest.fixture(autouse=True)
def _unset_trust_variables(monkeypatch, tmp_path):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="session")
def ca(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="session")
def other_ca(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("other-ca"))


@pytest.fixture(scope="session")
def tls_postgres(ca):
    with TlsPostgres(ca.issue(POSTGRES_HOST), ca.certificate) as server:
        server.create_role("advisor")
        server.create_role("mutual")
        yield server


@pytest.fixture(scope="session")
def tls_redis(ca):
    with TlsRedis(ca.issue(REDIS_HOST), password=PASSWORD) as server:
        yield server
