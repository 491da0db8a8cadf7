"""Decides which overlays a Compose project needs, and generates them."""

from typing import Literal

from advisor.actions.write_project import ComposeFiles
from advisor.analysis.commands.compose import build_compose_command
from advisor.analysis.install import POSTGRES_HOST, REDIS_HOST, find_server, get_integer_option
from advisor.analysis.limits.connections import MAX_CONNECTIONS
from advisor.analysis.limits.redis import get_response_limit_mib, is_buffer_sufficient
from advisor.generators import servers
from advisor.generators.compose import QueueOptions, QueueOverlay
from advisor.generators.generated_files import GeneratedFiles, add_routes, format_fleet
from advisor.generators.overlay import Overlay
from advisor.generators.variables import add_variable_steps
from advisor.models.generated_names import OVERLAYS, POSTGRES_OVERLAY, QUEUE_OVERLAY, REDIS_OVERLAY
from advisor.models.plan import Plan

type ServerPart = Literal["postgres", "redis"]

_SERVER_OVERLAYS = (POSTGRES_OVERLAY, REDIS_OVERLAY)
_TITLES = {
    POSTGRES_OVERLAY: "Postgres for n8n. Without this file, n8n returns to its old database.",
    REDIS_OVERLAY: "Redis for n8n's queue. In regular mode, n8n does not use it.",
    QUEUE_OVERLAY: "Queue mode for n8n: {fleet}.",
}


def generate_server(files: ComposeFiles, plan: Plan | None, part: ServerPart) -> GeneratedFiles:
    main, subject = files.previous.main or files.own_base.main, part.capitalize()
    generated = GeneratedFiles(plan, subject=subject)
    exists = servers.has_redis(main) if part == "redis" else not _needs_postgres_overlay(files)
    if exists:
        origin = main.locate_setting(REDIS_HOST if part == "redis" else POSTGRES_HOST, "DB_TYPE")
        generated.notice = f"{main.name} already has a {subject} ({origin}): nothing to write."
        return generated
    name = REDIS_OVERLAY if part == "redis" else POSTGRES_OVERLAY
    overlay = _add_server(generated, files, name)
    base = files.read_base(OVERLAYS[: OVERLAYS.index(name) + 1])
    add_variable_steps(generated, base, files.read_overlay_texts(), overlay.variable_descriptions)
    if added := [service for service in overlay.services if service not in overlay.base.services]:
        args, paths = ("up", "-d", "--no-deps", *added), files.read_source(OVERLAYS).files
        command = build_compose_command(base.deployment, *args, files=paths)
        generated.steps.append(("Start it. From then on, Compose needs every -f.", command))
    _add_migration_step(generated)
    return generated


def generate_queue(files: ComposeFiles, options: QueueOptions) -> GeneratedFiles:
    plan = options.plan
    generated = GeneratedFiles(plan, subject=format_fleet(plan))
    if _needs_postgres_overlay(files) or _needs_more_connections(files, plan):
        _add_server(generated, files, POSTGRES_OVERLAY)
    if _needs_larger_buffer(files):
        _add_server(generated, files, REDIS_OVERLAY)
    base = files.read_base(_SERVER_OVERLAYS)
    overlay = QueueOverlay(base, options)
    _add_overlay(generated, files, overlay, QUEUE_OVERLAY)
    add_variable_steps(generated, base, files.read_overlay_texts(), overlay.variable_descriptions)
    _add_migration_step(generated)
    generated.steps += overlay.steps
    paths = files.read_source(OVERLAYS).files
    command = build_compose_command(base.deployment, "up", "-d", files=paths)
    text = "In the window, start it. From then on, Compose needs every -f."
    generated.steps.append((text, command))
    if not overlay.uses_labels:
        add_routes(generated, base.main, overlay.webhooks, options.proxy)
    return generated


def _needs_postgres_overlay(files: ComposeFiles) -> bool:
    """Release 0.2.0 put Postgres in the queue overlay, where a rollback removes it."""
    if files.has_overlay(POSTGRES_OVERLAY):
        return False
    return bool(files.previous.postgres) or files.own_base.main.get_value("DB_TYPE") == "sqlite"


def _needs_more_connections(files: ComposeFiles, plan: Plan) -> bool:
    if not (files.previous.postgres and files.previous.postgres.name):
        return False
    base = files.read_base(_SERVER_OVERLAYS)
    server = find_server(base.main, POSTGRES_HOST, base.deployment.postgres)
    limit = get_integer_option(server, "max_connections", MAX_CONNECTIONS) if server else None
    return limit is not None and limit < servers.compute_max_connections(plan)


def _needs_larger_buffer(files: ComposeFiles) -> bool:
    if not (files.previous.redis and files.previous.redis.overlay == REDIS_OVERLAY):
        return False
    base = files.read_base(_SERVER_OVERLAYS)
    server = find_server(base.main, REDIS_HOST, base.deployment.redis)
    response_mib = get_response_limit_mib([base.main])
    return server is not None and not is_buffer_sufficient(server, response_mib)


def _add_server(generated: GeneratedFiles, files: ComposeFiles, name: str) -> Overlay:
    overlay = Overlay(files.own_base)
    if name == POSTGRES_OVERLAY:
        servers.add_postgres(overlay, generated.plan)
    else:
        servers.add_redis(overlay)
    servers.preserve_key(overlay)
    if name == POSTGRES_OVERLAY and files.previous.postgres and not files.has_overlay(name):
        text = (
            f"Postgres moves from {QUEUE_OVERLAY} to {POSTGRES_OVERLAY}, with the same volume and "
            "password, so that a rollback keeps it. Add that file to your scripts' -f."
        )
        overlay.add_change("postgres-overlay", text)
    _add_overlay(generated, files, overlay, name)
    return overlay


def _add_overlay(result: GeneratedFiles, files: ComposeFiles, overlay: Overlay, name: str) -> None:
    result.files[name] = overlay.render(_TITLES[name].format(fleet=result.subject))
    result.changes += overlay.changes
    files.add_overlay(name, result.files[name])


def _add_migration_step(generated: GeneratedFiles) -> None:
    if any(change.id == "database" for change in generated.changes):
        text = (
            f"Main now uses SQLite, and {POSTGRES_OVERLAY} points it at a new, empty Postgres. "
            "Follow the SQLite to Postgres checklist before you recreate main."
        )
        generated.steps.append((text, ""))
