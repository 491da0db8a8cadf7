"""The CA certificates that this machine trusts, for Postgres, Redis and HTTPS alike.

The OpenSSL inside psycopg's wheel, and inside some builds of Python, looks only in the directory
that it was compiled with.
"""

import os
import ssl
from pathlib import Path

import certifi

_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Alpine, Arch
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora, RHEL, Amazon Linux
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",  # macOS, BSD
)
# OpenSSL finds a certificate in a directory by the hash of its subject.
_HASHED_NAME = "[0-9a-f]" * 8 + ".[0-9]"


def find_ca_bundle() -> Path:
    """SSL_CERT_FILE, else the operating system's bundle, else Mozilla's from certifi."""
    candidates = (os.environ.get("SSL_CERT_FILE", ""), *_SYSTEM_BUNDLES)
    return Path(next(filter(_is_readable, candidates), None) or certifi.where())


def list_ca_files() -> list[Path]:
    """The bundle, then the certificates in SSL_CERT_DIR."""
    files = [find_ca_bundle()]
    for directory in filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)):
        files += filter(_is_readable, Path(directory).glob(_HASHED_NAME))
    return files


def create_ssl_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Node.js accepts a private CA that lacks the extensions which strict mode requires.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if "SSL_CERT_FILE" not in os.environ:
        context.load_verify_locations(find_ca_bundle())
    return context


def _is_readable(path: str | Path) -> bool:
    return os.access(path, os.R_OK) and Path(path).is_file()
