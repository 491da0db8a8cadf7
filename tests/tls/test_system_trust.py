"""A certificate from a CA in the system's bundle is trusted without SSL_CERT_FILE."""

import shlex
import shutil
import ssl
import subprocess
import sys

import pytest

from advisor.models.snapshot import Snapshot
from tests.lab.http_server import WebServer
from tests.lab.postgres import PASSWORD
from tests.lab.process import require_program
from tests.lab.tls import TlsPostgres, TlsRedis
from tests.tls.support import build_command, take_snapshot

SYSTEM_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
PRINT_SNAPSHOT = """
import sys
from advisor.actions.target_options import TargetOptions
from advisor.actions.stack import open_stack
target = dict(argument.split("=", 1) for argument in sys.argv[1:])
print(open_stack(TargetOptions(**target)).take_snapshot().model_dump_json())
"""


def run_with_system_ca(ca, *command):
    """`ca` replaces the bundle in a private mount namespace, so the machine's is untouched."""
    script = f'mount --bind {shlex.quote(str(ca.certificate))} {SYSTEM_BUNDLE} && exec "$@"'
    unshare = [require_program("unshare"), "--map-root-user", "--mount", "--propagation=private"]
    result = subprocess.run(
        [*unshare, "sh", "-c", script, "sh", *command], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def take_isolated_snapshot(ca, **target):
    arguments = [f"{name}={value}" for name, value in target.items()]
    output = run_with_system_ca(ca, sys.executable, "-c", PRINT_SNAPSHOT, *arguments)
    return Snapshot.model_validate_json(output)


@pytest.fixture(scope="module")
def key_pair(ca):
    return ca.issue("localhost")


@pytest.fixture(scope="module")
def public_database(ca, key_pair):
    with TlsPostgres(key_pair, ca.certificate) as server:
        yield server.admin.copy_with(host="localhost")


@pytest.mark.parametrize(
    "query", ["sslmode=verify-full", "sslmode=verify-ca", "sslrootcert=system"]
)
def test_a_postgres_url(public_database, ca, query):
    url = f"{public_database.url}?{query}"
    assert take_isolated_snapshot(ca, postgres=url).postgres.tls
    assert "not trusted by this machine" in take_snapshot(postgres=url).postgres.detail


def test_the_postgres_settings_of_n8n_and_its_offered_command(public_database, ca, monkeypatch):
    settings = public_database.env | {"DB_POSTGRESDB_SSL_ENABLED": "true", "PGPASSWORD": PASSWORD}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert take_isolated_snapshot(ca).postgres.tls
    command = build_command("{{psql}} -At -c 'SELECT 1'")
    assert "PGSSLMODE=verify-full" in command
    assert run_with_system_ca(ca, "bash", "-c", command) == "1\n"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR", "PGSSLROOTCERT", "HOME"])
def test_a_configured_ca_still_counts(public_database, ca, monkeypatch, tmp_path, variable):
    directory = tmp_path / "home" / ".postgresql"
    directory.mkdir(parents=True)
    shutil.copy(ca.certificate, directory / "root.crt")
    subprocess.run([require_program("openssl"), "rehash", directory], check=True)
    directories = {"SSL_CERT_DIR": directory, "HOME": directory.parent}
    monkeypatch.setenv(variable, str(directories.get(variable, ca.certificate)))
    assert take_snapshot(postgres=f"{public_database.url}?sslmode=verify-full").postgres.tls


def test_redis(start, ca, key_pair):
    url = f"rediss://localhost:{start(TlsRedis(key_pair)).port}"
    assert take_isolated_snapshot(ca, redis=url).redis.tls


def test_https(start, ca, other_ca, key_pair):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*key_pair)
    server = start(WebServer(lambda _: (200, '{"status":"ok"}'), context))
    url = f"https://localhost:{server.port}"
    assert take_isolated_snapshot(ca, n8n=url).processes[0].health.ready
    assert "not trusted" in take_isolated_snapshot(other_ca, n8n=url).processes[0].health.detail
