"""A private CA, and servers with certificates that it signed."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.lab.postgres import Postgres
from tests.lab.process import require_program
from tests.lab.redis import Redis

_REQUEST = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"


class KeyPair(NamedTuple):
    certificate: Path
    key: Path


class CertificateAuthority:
    """Like most private CAs, it has no keyUsage extension, which strict verification requires."""

    def __init__(self, directory):
        self._directory = directory
        self.certificate, self._key = self._create_key_pair(directory.name, "CA:TRUE")
        self.pem = self.certificate.read_text()

    def issue(self, name):
        options = ["-CA", self.certificate, "-CAkey", self._key]
        options += ["-addext", f"subjectAltName=DNS:{name}"]
        return self._create_key_pair(name, "CA:FALSE", *options)

    def _create_key_pair(self, name, constraint, *options):
        pair = KeyPair(self._directory / f"{name}.crt", self._directory / f"{name}.key")
        command = [require_program("openssl"), *_REQUEST.split(), "-subj", f"/CN={name}", *options]
        command += ["-addext", f"basicConstraints={constraint}"]
        command += ["-out", pair.certificate, "-keyout", pair.key]
        subprocess.run(command, check=True, capture_output=True)
        return pair


class TlsPostgres(Postgres):
    """Accepts plain connections too. `client_ca` makes the role `mutual` need a certificate."""

    def __init__(self, key_pair, client_ca):
        files = {"ssl_cert_file": "server.crt", "ssl_key_file": "server.key"}
        super().__init__(ssl="on", ssl_ca_file="ca.crt", log_connections="on", **files)
        self._sources = dict(zip([*files.values(), "ca.crt"], [*key_pair, client_ca], strict=True))

    def prepare(self):
        super().prepare()
        data = self.directory / "data"
        for name, source in self._sources.items():
            copy = shutil.copy(source, data / name)
            os.chown(copy, data.stat().st_uid, -1)
            copy.chmod(0o600)
        rules = data / "pg_hba.conf"
        rule = "hostssl all mutual all scram-sha-256 clientcert=verify-full\n"
        rules.write_text(rule + rules.read_text())

    def count_logins(self):
        return self.read_log().count("connection authenticated")


class TlsRedis(Redis):
    def __init__(self, key_pair, config=(), **options):
        files = [f"tls-cert-file {key_pair.certificate}", f"tls-key-file {key_pair.key}"]
        super().__init__(tls=True, config=[*files, *config], **options)
