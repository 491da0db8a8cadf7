"""Compose projects for the tests of `write`, and readers of what it generates."""

from pathlib import Path

from advisor.actions.target_options import TargetOptions
from advisor.actions.write import generate_files
from advisor.actions.write_files import save_files
from advisor.models.generated_names import OVERLAY_SECRETS
from advisor.models.plan import Plan
from advisor.sources.compose.reader import read_compose
from tests.deployments.build import read_deployment, write_compose, write_file

CWD_TARGET = TargetOptions(from_paths=(Path(),))
TWO_WORKERS = Plan(workers=2, concurrency=10)
WITH_WEBHOOKS = Plan(workers=2, concurrency=10, webhook_processors=2)
PLAN_ARGUMENTS = ("--workers", 2, "--concurrency", 10)
NO_QUEUE = dict.fromkeys(["EXECUTIONS_MODE", "QUEUE_BULL_REDIS_HOST", "QUEUE_BULL_REDIS_PASSWORD"])
SQLITE_COMPOSE_FILE = """\
services:
  n8n:
    image: n8nio/n8n:2.41.1
    ports: ["5678:5678"]
    volumes: ["data:/home/node/.n8n"]
volumes: {data: {}}
"""
# What release 0.2.0 wrote for SQLITE_COMPOSE_FILE.
LEGACY_OVERLAY = Path(__file__).with_name("queue-overlay-0.2.0.yaml").read_text()


def create_env_file(names=OVERLAY_SECRETS, file=".env"):
    write_file(file, "".join(f"{name}=secret-{name.lower()}\n" for name in names))


def create_sqlite_project():
    write_file("compose.yaml", SQLITE_COMPOSE_FILE)
    create_env_file()


def create_regular_project(main=None, **services):
    """A main on Postgres in regular mode."""
    write_compose(**{"worker": None, "redis": None, "main": NO_QUEUE | (main or {})} | services)
    create_env_file()


def write_plan(plan=TWO_WORKERS, **options):
    return save_files(generate_files(CWD_TARGET, plan, output_directory=Path(), **options), Path())


def read_services():
    source = read_compose(read_deployment().files, {})
    return {container.name: container for container in (*source.containers, *source.inactive)}


def get_changes(generated):
    return {change.id: change.text for change in generated.changes}


def read_directory():
    return {path.name: path.read_bytes() for path in Path().iterdir()}
