"""The steps that define the variables which the generated files require."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from advisor.analysis.commands.compose import build_key_command, build_secret_command
from advisor.analysis.install import ENCRYPTION_KEY
from advisor.generators.base import BaseProject
from advisor.generators.checksum import add_checksum
from advisor.generators.generated_files import GeneratedFiles
from advisor.models import generated_names

_REQUIRED_VARIABLE = re.compile(r"\$\{(\w+):\?set it in ")
_RANDOM_SECRETS = {
    generated_names.POSTGRES_PASSWORD: "Postgres's password",
    generated_names.REDIS_PASSWORD: "Redis's password",
    generated_names.RUNNERS_TOKEN: "the task runners' token",
}


def add_variable_steps(
    generated: GeneratedFiles, base: BaseProject, texts: Iterable[str], descriptions: dict[str, str]
) -> None:
    """Adds a step for each undefined variable in the Compose files `texts`."""
    required = (name for text in texts for name in _REQUIRED_VARIABLE.findall(text))
    env_file, template = base.deployment.env_file, ""
    for name in dict.fromkeys(required):
        if name in base.defined_variables:
            continue
        if name in _RANDOM_SECRETS:
            description = "A new one, such as `openssl rand -hex 24` prints."
            text = f"Generate {_RANDOM_SECRETS[name]}, as {name} in {env_file}."
            command = build_secret_command(name, env_file)
        elif name == ENCRYPTION_KEY and name not in descriptions:
            description = f"The `encryptionKey` of the running {base.main.name}; never a new one."
            text = f"Copy the key of the running {base.main.name} to {env_file}, as {name}."
            command = build_key_command(base.deployment, base.main.name)
        else:
            description = descriptions.get(name, "The value that it had.")
            text, command = f"Set {name} in {env_file}. {description}", ""
        generated.add_step(text, command)
        template += f"# {description}\n{name}=\n"
    if template:
        header = f"# Add these to {PurePath(env_file).name}, and fill them in there.\n"
        generated.files[generated_names.ENV_FRAGMENT] = add_checksum(header + template)
