"""SSH signatures, made and checked by OpenSSH's own `ssh-keygen -Y`."""

import io
import os
import re
import shlex
import subprocess
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from advisor.common.child_process import run_child
from advisor.common.errors import InputError
from advisor.common.files import decode_text, expand_home, read_bytes, read_text
from advisor.common.formatting import format_timestamp
from advisor.common.paths import parse_path
from advisor.common.toml import MAX_BYTES

# Keeps a signature made for git or for a file from counting as a sign-off, and the reverse.
NAMESPACE = "n8n-advisor"

_LITERAL_KEY = re.compile(r"key::(.+)|((?:ssh|ecdsa|sk)-\S+ .+)")
_SIGNER_LINE = re.compile(r"|#.*|\S.*\s(?:ssh|ecdsa|sk)-\S+\s+AAAA\S+(\s.*)?")
_FINGERPRINT = re.compile(r"SHA256:\S+")

type SigningKey = Path | str
"""A key file, or a public key whose private half is in ssh-agent."""


class PassphraseRequiredError(InputError):
    """Signing requires a terminal on which ssh-keygen can prompt."""


@dataclass(frozen=True, slots=True)
class AllowedSigners:
    text: str


@dataclass(frozen=True, slots=True)
class SignatureCheck:
    fingerprint: str | None
    """None when the signature is invalid for the message."""
    principals: tuple[str, ...] = ()
    """The key's principals in the allowed signers."""
    is_wrong_key: bool = False
    """The signed name is an allowed signer, but the key belongs to another."""


def get_git_signing_key(directory: Path) -> SigningKey | None:
    """The SSH key that git signs with in `directory`. None if it uses GPG or does not sign."""
    if _get_git_setting(directory, "gpg.format") != "ssh":
        return None
    value = _get_git_setting(directory, "user.signingKey")
    if not value and (command := _get_git_setting(directory, "gpg.ssh.defaultKeyCommand")):
        value = _run_command(shlex.split(command)).stdout.partition("\n")[0]
    return parse_key(value, directory)


def get_git_allowed_signers(directory: Path) -> Path | None:
    value = _get_git_setting(directory, "gpg.ssh.allowedSignersFile")
    return _find_git_root(directory) / value if value else None


def parse_key(text: str, directory: Path | None = None) -> SigningKey | None:
    """A path or a public key. As in git, a relative path starts at the top of the work tree."""
    if literal := _LITERAL_KEY.fullmatch(text := text.strip()):
        return literal[1] or literal[2]
    if not text:
        return None
    return _find_git_root(directory) / expand_home(text) if directory else parse_path(text)


def read_allowed_signers(path: Path) -> AllowedSigners:
    """Validates each line: ssh-keygen skips an invalid one, so its signer would seem unknown."""
    lines = [line.strip() for line in io.StringIO(read_text(path, MAX_BYTES), newline=None)]
    for number, line in enumerate(lines, 1):
        if not _SIGNER_LINE.fullmatch(line):
            fix = "write NAME ssh-ed25519 AAAA…"
            raise InputError(f"{path}:{number}: not an allowed signer; {fix}")
    return AllowedSigners("".join(f"{line}\n" for line in lines))


def sign_message(message: bytes, key: SigningKey, can_prompt: bool = True) -> str:
    """With `can_prompt`, ssh-keygen prompts on the terminal if `key` has a passphrase."""
    if isinstance(key, Path) and not key.is_file():
        raise InputError(f"{key}: no such key file")
    no_prompt: dict[str, Any] = {"start_new_session": True}
    no_prompt["env"] = os.environ | {"SSH_ASKPASS_REQUIRE": "never"}
    with _create_temp_directory() as directory:
        file = _write_file(directory / "key.pub", key) if isinstance(key, str) else key
        # From a file, since ssh-keygen does not prompt on the terminal when stdin is a pipe.
        source = _write_file(directory / "statement", message.decode())
        command = ["ssh-keygen", "-Y", "sign", "-n", NAMESPACE, "-f", str(file), str(source)]
        result = _run_command(command, None) if can_prompt else _run_command(command, **no_prompt)
        if result.returncode:
            _require_plain_key_file(file)
            lines = result.stderr.replace(f"{directory}{os.sep}", "").splitlines()
            lines = [line.strip() for line in lines if not line.startswith(("@", "Signing"))]
            cause = " ".join(filter(None, lines)) or "it failed"
            is_locked = not can_prompt and re.search("passphrase|PIN", cause)
            error_type = PassphraseRequiredError if is_locked else InputError
            raise error_type(f"not signed: ssh-keygen: {cause}")
        return source.with_suffix(".sig").read_text()


def _require_plain_key_file(path: Path) -> None:
    """ssh-keygen reports each of these causes as a missing file or an invalid format."""
    content = read_bytes(path, MAX_BYTES)
    text = decode_text(content, path)
    # A private key is never copied, so it cannot be normalised here.
    if content.startswith(BOM_UTF8) or ("PRIVATE KEY" in text and "\r\n" in text):
        raise InputError(
            f"{path}:1: OpenSSH cannot read a key with a byte order mark or CRLF line endings; "
            "save it as UTF-8 without a BOM, with LF"
        )


def verify_signature(
    message: bytes, signature: str, name: str, at: datetime, allowed: AllowedSigners | None
) -> SignatureCheck:
    """As in git, a key is accepted if it was allowed at the signature's time, `at`."""
    with _create_temp_directory() as directory:
        file = _write_file(directory / "signature", signature)
        # In UTC through TZ: the "Z" suffix needs OpenSSH 9.1.
        time_option = "-Overify-time=" + re.sub(r"\D", "", format_timestamp(at, seconds=True))

        def run_keygen(action: str, *args: str) -> str | None:
            command = ["ssh-keygen", "-Y", action, "-n", NAMESPACE, "-s", str(file), time_option]
            command += args
            result = _run_command(command, message.decode(), env=os.environ | {"TZ": "UTC"})
            return None if result.returncode else result.stdout

        match = _FINGERPRINT.search(run_keygen("check-novalidate") or "")
        if not match or allowed is None:
            return SignatureCheck(match[0] if match else None)
        signers = ("-f", str(_write_file(directory / "allowed", allowed.text)))
        listed = (run_keygen("find-principals", *signers) or "").splitlines()
        name = name.replace("\0", "")
        candidates = dict.fromkeys([name, *listed])
        principals = tuple(key for key in candidates if run_keygen("verify", *signers, "-I", key))
        lookup = ["ssh-keygen", "-Y", "match-principals", *signers, "-I", name]
        is_other_signer = bool(principals) and name not in principals
        is_wrong_key = is_other_signer and _run_command(lookup).returncode == 0
        return SignatureCheck(match[0], principals, is_wrong_key)


def _run_git(directory: Path, *args: str) -> str:
    try:
        return _run_command(["git", "-C", str(directory), *args]).stdout.strip()
    except InputError:
        return ""  # No git, so no setting.


def _get_git_setting(directory: Path, name: str) -> str:
    return _run_git(directory, "config", "--type=path", "--get", name)


def _find_git_root(directory: Path) -> Path:
    return Path(_run_git(directory, "rev-parse", "--show-toplevel") or directory)


@contextmanager
def _create_temp_directory() -> Iterator[Path]:
    try:
        with TemporaryDirectory() as directory:
            yield Path(directory)
    except OSError as error:
        raise InputError(f"ssh-keygen needs a temporary file: {error.strerror}") from None


def _write_file(path: Path, text: str) -> Path:
    path.write_bytes(text.encode())
    return path


def _run_command(
    command: list[str], stdin: str | None = "", **options: Any
) -> subprocess.CompletedProcess[str]:
    """If `stdin` is None, the command inherits this process's standard input."""
    try:
        return run_child(command, stdin, **options)
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
