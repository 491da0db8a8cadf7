"""Debian packages of any suite, unpacked into a directory. No maintainer script runs."""

import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from tests.lab.process import CACHE

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
APT_LOCK = CACHE / "apt.lock"  # CI installs several parts concurrently.
_updated_suites = set()


def find_mirror_url():
    """The Debian mirror in the machine's apt configuration, or None."""
    if not (shutil.which("apt-get") and KEYRING.exists()):
        return None
    command = ["apt-get", "indextargets", "--no-release-info", "--format=$(RELEASE) $(REPO_URI)"]
    targets = map(str.split, subprocess.check_output(command, text=True).splitlines())
    return next((url for suite, url in targets if suite in ("bookworm", "trixie")), None)


def unpack_packages(suite, packages, output_directory, *, with_dependencies=False, excluded=()):
    """`excluded` holds name prefixes of dependencies to omit. /bin and /lib link into /usr."""
    state_directory = CACHE / "apt" / suite
    archive_directory = state_directory / "archives"
    state_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(state_directory / "apt.lock"):
        apt = _configure_apt(suite, state_directory)
        if with_dependencies:
            command = [*apt, "install", "--simulate", "--no-install-recommends", *packages]
            lines = subprocess.check_output(command, text=True).splitlines()
            packages = [line.split()[1] for line in lines if line.startswith("Inst ")]
            packages = [name for name in packages if not name.startswith(tuple(excluded))]
        shutil.rmtree(archive_directory, ignore_errors=True)
        archive_directory.mkdir()
        subprocess.run([*apt, "download", *packages], cwd=archive_directory, check=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (output_directory / "usr" / name).mkdir(parents=True, exist_ok=True)
            if not (output_directory / name).is_symlink():
                (output_directory / name).symlink_to(f"usr/{name}")
        for archive in sorted(archive_directory.iterdir()):
            subprocess.run(
                ["tar", "--extract", "--keep-directory-symlink", "--exclude=./usr/share/doc"],
                input=subprocess.check_output(["dpkg-deb", "--fsys-tarfile", archive]),
                cwd=output_directory,
                check=True,
            )
        shutil.rmtree(archive_directory)


def _configure_apt(suite, state_directory):
    """The apt-get command line for private sources and lists, with no package installed."""
    mirror_url = find_mirror_url()
    if not mirror_url:
        raise SystemExit(f"No Debian mirror is configured in apt, so {suite} is unavailable.")
    (state_directory / "lists/partial").mkdir(parents=True, exist_ok=True)
    (state_directory / "status").touch()
    sources = state_directory / "sources.list"
    sources.write_text(f"deb [signed-by={KEYRING}] {mirror_url} {suite} main\n")
    options = {
        "Dir::Etc::SourceList": sources,
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": state_directory / "lists",
        "Dir::State::status": state_directory / "status",
        "Dir::Cache": state_directory,
        "Dir::Cache::pkgcache": "pkgcache.bin",
        "Acquire::Retries": 3,
        "APT::Sandbox::User": "root",  # The user _apt cannot write below a private home directory.
    }
    apt = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in options.items())]
    if suite not in _updated_suites:
        with FileLock(APT_LOCK):  # An update hook can delete the downloads of another apt-get.
            subprocess.run([*apt, "update", "--error-on=any"], check=True)
        _updated_suites.add(suite)
    return apt
