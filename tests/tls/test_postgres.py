"""n8n's Postgres password goes only to a server that n8n would accept."""

from pathlib import Path

import pytest

from advisor.actions.drill_restore import run_restore_drill
from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.common.errors import InputError
from tests.actions.test_discover import build_container, docker  # noqa: F401
from tests.deployments.build import IMAGE, write_file
from tests.execution.source import fill_source
from tests.lab.postgres import PASSWORD
from tests.tls.support import (
    POSTGRES_HOST,
    build_command,
    run_command,
    take_snapshot,
    trust_extra_ca,
    write_postgres_deployment,
)

CA = "DB_POSTGRESDB_SSL_CA"
ENABLED = "DB_POSTGRESDB_SSL_ENABLED"


@pytest.fixture
def url(tls_postgres):
    return f"postgres://127.0.0.1:{tls_postgres.port}/postgres"


@pytest.fixture
def get_refusal(tls_postgres):
    """Also asserts that no login reached the server."""

    def get_detail(**target):
        login_count = tls_postgres.count_logins()
        detail = take_snapshot(**target).postgres.detail
        assert tls_postgres.count_logins() == login_count
        return detail

    return get_detail


@pytest.fixture(
    params=["compose", "env file", "docker", "shell", "stack", "shell password", "shell TLS"]
)
def configure(request, monkeypatch, url):
    """Gives n8n's settings through each source, and returns the target."""

    def build_target(host, ca):
        settings = {"DB_TYPE": "postgresdb", "DB_POSTGRESDB_HOST": host}
        settings["DB_POSTGRESDB_USER"] = "postgres"
        password = {"DB_POSTGRESDB_PASSWORD": PASSWORD}
        ca_file = {f"{CA}_FILE": str(ca.certificate)}
        target, shell = {"postgres": url}, {}
        match request.param:
            case "compose":
                target["from_paths"] = write_postgres_deployment(settings | {CA: ca.pem})
            case "env file":
                lines = [f"{name}={text}" for name, text in (settings | password | ca_file).items()]
                target["from_paths"] = (Path(write_file("n8n.env", "\n".join(lines))),)
            case "docker":
                main = build_container(1, "n8n", IMAGE, env=settings | password | {CA: ca.pem})
                request.getfixturevalue("docker")([main], engine="ssh://host.invalid")
                target["docker"] = True
            case "shell":
                shell = settings | password | ca_file
            case "stack":
                write_postgres_deployment(settings | {CA: ca.pem, "DB_POSTGRESDB_PASSWORD": None})
                table = f'postgres = "{url}"\nfrom = "compose.yaml"\npostgres_password_env = "OWN"'
                write_file("advisor.toml", f"[stacks.production]\n{table}")
                target, shell = {"stack": "production"}, {"OWN": PASSWORD}
            case "shell password":
                settings |= {CA: ca.pem, "DB_POSTGRESDB_PASSWORD": None}
                target["from_paths"] = write_postgres_deployment(settings)
                shell = password | {"DB_POSTGRESDB_SSL_REJECT_UNAUTHORIZED": "false"}
            case "shell TLS":
                settings["DB_POSTGRESDB_PASSWORD"] = None
                target["from_paths"] = write_postgres_deployment(settings)
                shell = password | ca_file
        for name, value in shell.items():
            monkeypatch.setenv(name, value)
        return target

    return build_target


def test_each_source_verifies_the_ca_and_the_host_of_n8n(configure, get_refusal, ca, other_ca):
    assert take_snapshot(**configure(POSTGRES_HOST, ca)).postgres.tls
    assert f"not trusted by {CA}" in get_refusal(**configure(POSTGRES_HOST, other_ca))
    detail = get_refusal(**configure("other.n8n.invalid", ca))
    assert "not valid for other.n8n.invalid" in detail
    assert "DB_POSTGRESDB_HOST" in detail


def test_a_tunnel_given_by_name_is_resolved(url, ca):
    paths = write_postgres_deployment({CA: ca.pem})
    target = {"postgres": url.replace("127.0.0.1", "localhost"), "from_paths": paths}
    assert take_snapshot(**target).postgres.tls


def test_a_published_port_is_verified_against_the_service_name(tls_postgres, ca, get_refusal):
    service = {"ports": [f"127.0.0.1:{tls_postgres.port}:5432"], "container_name": POSTGRES_HOST}
    paths = write_postgres_deployment({CA: ca.pem}, db=service)
    assert take_snapshot(from_paths=paths).postgres.tls
    write_postgres_deployment({CA: ca.pem, "DB_POSTGRESDB_HOST": "db"}, db=service)
    assert "not valid for db," in get_refusal(from_paths=paths)


@pytest.mark.parametrize(
    "settings", [{ENABLED: "true"}, {"DB_POSTGRESDB_SSL_REJECT_UNAUTHORIZED": "0"}]
)
def test_a_server_without_tls_is_refused(postgres_server, settings):
    url = f"postgres://127.0.0.1:{postgres_server.port}/postgres"
    snapshot = take_snapshot(postgres=url, from_paths=write_postgres_deployment(settings))
    assert "does not offer TLS, which DB_POSTGRESDB_SSL_*" in snapshot.postgres.detail


def test_reject_unauthorized_false_verifies_nothing(url, other_ca):
    settings = {CA: other_ca.pem, "DB_POSTGRESDB_SSL_REJECT_UNAUTHORIZED": "false"}
    assert take_snapshot(postgres=url, from_paths=write_postgres_deployment(settings)).postgres.tls


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({CA: "${POSTGRES_CA}"}, f"{CA} is unknown"),
        ({f"{CA}_FILE": "/run/secrets/ca"}, f"{CA} is unknown"),
        ({ENABLED: "${POSTGRES_SSL}"}, f"{ENABLED} is unknown"),
        ({"env_file": "missing.env"}, f"{ENABLED} is unknown"),
        ({CA: "/etc/ca.crt"}, f"{CA} holds no PEM certificate"),
        ({ENABLED: "true"}, f"not trusted by this machine: give its CA as {CA}"),
    ],
)
def test_unusable_settings_allow_no_login(url, get_refusal, settings, expected):
    assert expected in get_refusal(postgres=url, from_paths=write_postgres_deployment(settings))


def test_an_unreadable_file_in_the_shell_allows_no_login(url, get_refusal, monkeypatch):
    monkeypatch.setenv("DB_POSTGRESDB_PASSWORD", PASSWORD)
    monkeypatch.setenv(f"{CA}_FILE", "/missing/ca.crt")
    assert f"{CA}_FILE: cannot read /missing/ca.crt" in get_refusal(postgres=url)


def test_the_url_or_the_shell_supplies_an_unresolved_ca(url, ca, monkeypatch):
    paths = write_postgres_deployment({CA: "${POSTGRES_CA}"})
    with_ca = f"{url}?sslrootcert={ca.certificate}"
    assert take_snapshot(postgres=with_ca, from_paths=paths).postgres.tls
    monkeypatch.setenv(f"{CA}_FILE", str(ca.certificate))
    assert take_snapshot(postgres=url, from_paths=paths).postgres.tls


@pytest.mark.parametrize("sslmode", ["disable", "prefer", "require"])
def test_a_weaker_sslmode_needs_its_own_password(url, get_refusal, other_ca, monkeypatch, sslmode):
    paths = write_postgres_deployment({CA: other_ca.pem})
    target = {"postgres": f"{url}?sslmode={sslmode}", "from_paths": paths}
    assert "sslmode is weaker than the verify-full" in get_refusal(**target)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert take_snapshot(**target).postgres.tls == (sslmode != "disable")


def test_pgpassword_for_the_user_of_n8n_is_protected_too(url, get_refusal, other_ca, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    monkeypatch.setenv("PGSSLMODE", "disable")
    paths = write_postgres_deployment({CA: other_ca.pem, "DB_POSTGRESDB_PASSWORD": "${SECRET}"})
    assert "not trusted" in get_refusal(postgres=url, from_paths=paths)


def test_another_user_connects_despite_unresolved_settings_but_gets_no_psql(url, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    paths = write_postgres_deployment({CA: "${POSTGRES_CA}"})
    target = {"postgres": url.replace("//", "//advisor@"), "from_paths": paths}
    assert take_snapshot(**target).postgres.max_connections
    assert f"{CA} is unknown" in build_command("{{psql}}", **target).reason


def test_the_shell_settings_do_not_apply_to_another_password(tls_postgres, other_ca, monkeypatch):
    monkeypatch.setenv("DB_POSTGRESDB_PASSWORD", "of another server")
    monkeypatch.setenv(CA, other_ca.pem)
    assert take_snapshot(postgres=tls_postgres.admin.url).postgres.max_connections


def test_the_client_certificate_is_sent(url, ca, get_refusal):
    certificate, key = ca.issue("mutual")
    settings = {CA: ca.pem, "DB_POSTGRESDB_USER": "mutual"}
    target = {"postgres": url, "from_paths": write_postgres_deployment(settings)}
    assert "requires a client certificate that it trusts" in get_refusal(**target)
    settings["DB_POSTGRESDB_SSL_CERT"] = certificate.read_text()
    write_postgres_deployment(settings | {"DB_POSTGRESDB_SSL_KEY": "not a key"})
    assert "or its key does not load" in get_refusal(**target)
    write_postgres_deployment(settings | {"DB_POSTGRESDB_SSL_KEY": key.read_text()})
    assert take_snapshot(**target).postgres.tls


def test_node_extra_ca_certs_counts_only_without_ssl_ca(url, ca, other_ca, get_refusal):
    paths = write_postgres_deployment({ENABLED: "true"} | trust_extra_ca(ca))
    assert take_snapshot(postgres=url, from_paths=paths).postgres.tls
    write_postgres_deployment({CA: other_ca.pem} | trust_extra_ca(ca))
    assert "not trusted" in get_refusal(postgres=url, from_paths=paths)


@pytest.mark.parametrize("placeholder", ["{{psql}} -c 'SELECT 1'", "{{pg_dump}}"])
def test_offered_commands_verify_as_n8n_does(url, ca, other_ca, monkeypatch, placeholder):
    paths = write_postgres_deployment({CA: ca.pem})
    command = build_command(placeholder, postgres=url, from_paths=paths)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert "set it to the CA file" in run_command(command).stderr
    monkeypatch.setenv("PGSSLROOTCERT", str(other_ca.certificate))
    assert "certificate verify failed" in run_command(command).stderr
    monkeypatch.setenv("PGSSLROOTCERT", str(ca.certificate))
    assert run_command(command).returncode == 0


def test_an_offered_command_has_the_certificate_files_of_the_url(tls_postgres, ca, monkeypatch):
    certificate, key = ca.issue("mutual")
    options = f"sslmode=verify-ca&sslrootcert={ca.certificate}&sslcert={certificate}&sslkey={key}"
    url = f"{tls_postgres.admin.copy_with(user='mutual').url}?{options}"
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    command = build_command("{{psql}} -At -c 'SELECT current_user'", postgres=url)
    assert run_command(command).stdout == "mutual\n"


def test_the_restore_drill_verifies_as_n8n_does(tls_postgres, ca, other_ca, monkeypatch):
    source, scratch = tls_postgres.create_database(), tls_postgres.create_database()
    fill_source(source)
    source.run_tool("pg_dump", "--file", "backup.sql")
    server = f"127.0.0.1:{tls_postgres.port}"

    def restore_backup(settings, into):
        paths = write_postgres_deployment(settings)
        request = TargetOptions(postgres=f"postgres://{server}/{source.name}", from_paths=paths)
        return run_restore_drill(Path("backup.sql"), into, open_stack(request))

    with pytest.raises(InputError, match="wants a password"):
        restore_backup({CA: ca.pem}, f"postgres://postgres@{server}/{scratch.name}?sslmode=disable")
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    for into in (scratch.name, f"postgres://advisor@{server}/{scratch.name}"):
        with pytest.raises(InputError, match=f"--into: .* not trusted by {CA}"):
            restore_backup({CA: other_ca.pem}, into)
    assert restore_backup({ENABLED: "true"} | trust_extra_ca(ca), scratch.name).failure is None
