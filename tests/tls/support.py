import subprocess
from contextlib import closing
from pathlib import Path

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.commands.placeholders import fill_template
from advisor.analysis.engine.missing_value import catch_missing
from tests import snapshots
from tests.deployments.build import write_compose
from tests.lab.postgres import PASSWORD

# These never resolve, and are never looked up: every connection goes to loopback.
POSTGRES_HOST = "db.n8n.invalid"
REDIS_HOST = "cache.n8n.invalid"
COMPOSE_FILES = (Path("compose.yaml"),)


def write_postgres_deployment(settings, **services):
    """Its Redis publishes no port. Returns the value for `from_paths`."""
    defaults = {
        "DB_POSTGRESDB_HOST": POSTGRES_HOST,
        "DB_POSTGRESDB_DATABASE": "postgres",
        "DB_POSTGRESDB_USER": "postgres",
        "DB_POSTGRESDB_PASSWORD": PASSWORD,
    }
    write_compose(defaults | settings, **services)
    return COMPOSE_FILES


def write_redis_deployment(settings, **services):
    """Its Postgres publishes no port. Returns the value for `from_paths`."""
    defaults = {
        "QUEUE_BULL_REDIS_HOST": REDIS_HOST,
        "QUEUE_BULL_REDIS_PASSWORD": PASSWORD,
        "QUEUE_BULL_REDIS_TLS": "true",
    }
    write_compose(defaults | settings, **services)
    return COMPOSE_FILES


def trust_extra_ca(ca):
    """The settings of a Compose service that mounts `ca` as NODE_EXTRA_CA_CERTS."""
    return {"NODE_EXTRA_CA_CERTS": "/ca.crt", "volumes": [f"{ca.certificate}:/ca.crt"]}


def take_snapshot(**target):
    with closing(open_stack(TargetOptions(**target))) as stack:
        return stack.take_snapshot()


def build_command(placeholder, **target):
    with closing(open_stack(TargetOptions(**target))) as stack:
        context = snapshots.make_context(stack.take_snapshot(), deployment=stack.deployment)
    return catch_missing(fill_template)(CommandBuilder(context), placeholder)


def run_command(command):
    return subprocess.run(
        ["bash", "-c", command], capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
