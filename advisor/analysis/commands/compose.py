"""Builds `docker compose` commands, and commands that append a secret to an env file."""

import shlex
from collections.abc import Sequence
from pathlib import PurePath

from advisor.models.deployment import Deployment
from advisor.models.generated_names import OVERLAYS

READ_KEY = (
    "node",
    "-p",
    "JSON.parse(fs.readFileSync((process.env.N8N_USER_FOLDER || os.homedir()) + "
    '"/.n8n/config")).encryptionKey',
)


def build_compose_command(
    deployment: Deployment, *args: str, files: Sequence[str] | None = None
) -> str:
    """With every option that selects the project. `files` replaces the deployment's own."""
    options = deployment.options
    argv = ["docker", "compose"]
    if options.project_name:
        argv += ["-p", options.project_name]
    if options.project_directory:
        argv += ["--project-directory", options.project_directory]
    for flag, values in (
        ("--env-file", options.env_files),
        ("--profile", options.profiles),
        ("-f", deployment.files if files is None else files),
    ):
        argv += [arg for value in values for arg in (flag, value)]
    # Pasted into a shell that lacks one of these, the command must fail instead of using "".
    creates = bool(args) and args[0] in ("up", "run", "create")
    guards = [f'{name}="${{{name}:?}}"' for name in options.shell_variables if creates]
    return " ".join([*guards, shlex.join([*argv, *args])])


def build_secret_command(name: str, env_file: str) -> str:
    """Appends a random value for `name`, unless `env_file` has one."""
    file = shlex.quote(env_file)
    return (
        f"(umask 077; grep -qsE '^(export )?{name}=[^[:space:]]' {file} || "
        f"{{ v=$(openssl rand -hex 24) && printf '\\n{name}=%s\\n' \"$v\" >> {file}; }})"
    )


def build_key_command(deployment: Deployment, main_name: str) -> str:
    """Copies the running main's key to the project's env file."""
    # Compose refuses to load an overlay while one of its variables is undefined.
    files = [file for file in deployment.files if PurePath(file).name not in OVERLAYS]
    read = build_compose_command(deployment, "exec", "-T", main_name, *READ_KEY, files=files)
    return build_key_append(read, deployment.env_file)


def build_key_append(read_command: str, env_file: str) -> str:
    """Appends the key that `read_command` prints, unless `env_file` holds it already."""
    file = shlex.quote(env_file)
    quote = """case $v in *[!A-Za-z0-9+/=_-]*) v="'$v'";; esac"""
    return (
        f'(umask 077; v=$({read_command}) || exit; printf %s "$v" | grep -qsFf - {file} || '
        f"{{ {quote}; printf '\\nN8N_ENCRYPTION_KEY=%s\\n' \"$v\" >> {file}; }})"
    )
