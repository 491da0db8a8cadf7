"""A complete Compose file, for a new installation."""

from pathlib import PurePath

from advisor.analysis.commands.compose import build_compose_command
from advisor.analysis.install import ENCRYPTION_KEY, get_url_setting
from advisor.generators.base import BaseProject, BaseService
from advisor.generators.compose import QueueOptions, QueueOverlay
from advisor.generators.generated_files import GeneratedFiles, add_routes, format_fleet
from advisor.generators.servers import add_postgres
from advisor.generators.variables import add_variable_steps
from advisor.models.deployment import Deployment, Mount, Origin, Process, Setting

STANDALONE_FILE = "compose.yaml"
_VOLUME, _USER_FOLDER = "n8n-data", "/home/node/.n8n"


def describe_new_installation(version: str, output_directory: str) -> BaseProject:
    origin = Origin(str(PurePath(output_directory, STANDALONE_FILE)))
    mode = Setting(origin, "queue")
    main = Process(
        name="n8n",
        origin=origin,
        role="main",
        image=f"n8nio/n8n:{version}",
        version=version,
        settings={ENCRYPTION_KEY: Setting(origin, group=1), "EXECUTIONS_MODE": mode},
        mounts=(Mount(_VOLUME, _USER_FOLDER),),
    )
    deployment = Deployment(kind="compose", files=(origin.file,), processes=(main,))
    return BaseProject(deployment, {main.name: BaseService(fields=("ports",))})


def generate_standalone(base: BaseProject, options: QueueOptions) -> GeneratedFiles:
    main, plan, fleet = base.main, options.plan, format_fleet(options.plan)
    overlay = QueueOverlay(base, options)
    add_postgres(overlay, plan)
    url = get_url_setting(main)
    key_description = "Your n8n's existing key. Only a new n8n gets a new one."
    url_description = "The public URL, such as https://n8n.example.com/"
    variables = {
        ENCRYPTION_KEY: overlay.require_variable(ENCRYPTION_KEY, key_description),
        url: overlay.require_variable(url, url_description),
    }
    overlay.add_environment(main.name, variables)
    overlay.services[main.name] = {
        "image": main.image,
        "restart": "unless-stopped",
        "ports": ["127.0.0.1:5678:5678"],
        "volumes": [f"{_VOLUME}:{_USER_FOLDER}"],
        **overlay.services[main.name],
    }
    overlay.volumes[_VOLUME] = {}
    header = f"# n8n in queue mode: {fleet}.\n# Needs Docker Compose 2.24.4 or later.\n"
    text = overlay.render_with_header(header)
    changes = [change for change in overlay.changes if change.id != "database"]
    generated = GeneratedFiles(plan, {STANDALONE_FILE: text}, changes=changes, subject=fleet)
    add_variable_steps(generated, base, [text], overlay.variable_descriptions)
    generated.add_step("Start it.", build_compose_command(base.deployment, "up", "-d"))
    add_routes(generated, main, overlay.webhooks, options.proxy)
    return generated
