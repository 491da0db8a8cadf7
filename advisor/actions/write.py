"""Generates the files for a plan. They are added to the user's own, which stay unchanged."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from advisor.actions.target_options import TargetOptions
from advisor.actions.write_files import compare_files
from advisor.actions.write_history import find_longest_run, get_recorded_longest_run
from advisor.actions.write_overlays import ServerPart, generate_queue, generate_server
from advisor.actions.write_project import ComposeFiles
from advisor.analysis.deployment.runner import run_deployment_rules
from advisor.common.errors import FloatingVersionError, InputError
from advisor.generators import standalone
from advisor.generators.base import PreviousOverlays
from advisor.generators.checksum import is_generated, is_unedited
from advisor.generators.compose import QueueOptions
from advisor.generators.generated_files import GeneratedFiles
from advisor.generators.routes import PROXIES
from advisor.generators.settings import generate_settings
from advisor.generators.shutdown import LongestRun
from advisor.models.deployment import Deployment, split_image
from advisor.models.generated_names import OVERLAYS
from advisor.models.plan import Plan
from advisor.models.settings import NEWEST_TEXT
from advisor.sources.compose.project import load_scope
from advisor.sources.compose.reader import read_compose
from advisor.sources.deployment.assemble import Assembler
from advisor.sources.deployment.container import ContainerSet
from advisor.sources.deployment.source_text import get_directory, read_if_exists
from advisor.sources.discovery.files import COMPOSE_NAMES
from advisor.sources.discovery.source import get_compose_options, read_containers
from advisor.sources.urls import parse_redis_url

_MINIMAL_PLAN = Plan(workers=1, concurrency=10)


def find_plan(record_path: Path | None, overrides: Mapping[str, int | None]) -> Plan | None:
    """`overrides` take precedence over the record's accepted plan."""
    fields = {name: value for name, value in overrides.items() if value is not None}
    if record_path:
        from advisor.procedures.store import read_record

        if accepted := read_record(record_path)[0].plan:
            fields = accepted.model_dump() | fields
    return Plan.model_validate(fields) if {"workers", "concurrency"} <= fields.keys() else None


def require_plan(record_path: Path | None, overrides: Mapping[str, int | None]) -> Plan:
    if plan := find_plan(record_path, overrides):
        return plan
    reason = f"{record_path} has no accepted plan" if record_path else "there is no plan"
    raise InputError(f"{reason}: give --workers and --concurrency (`size` recommends them)")


def read_recorded_longest_run(record_path: Path | None) -> LongestRun | None:
    from advisor.procedures.store import read_record

    return get_recorded_longest_run(read_record(record_path)[0].sections) if record_path else None


def _measure_longest_run(target: TargetOptions) -> LongestRun | None:
    from advisor.actions.stack import open_stack

    with open_stack(target) as stack:
        return find_longest_run(stack.load_fact("history"))


def generate_files(
    target: TargetOptions,
    plan: Plan,
    version: str | None = None,
    proxy: str | None = None,
    output_directory: Path | None = None,
    *,
    recorded_run: LongestRun | None = None,
    measure: Callable[[TargetOptions], LongestRun | None] = _measure_longest_run,
) -> GeneratedFiles:
    """`recorded_run` is used if `measure` finds no run in the target's history."""
    version = version and parse_exact_version(version)
    source = _find_source(target, output_directory or Path())
    deployment = Assembler().build_deployment(source) if source else None
    compose_source = _get_compose_source(source)
    default_directory = get_directory(compose_source.files[0]) if compose_source else ""
    directory = output_directory or Path(default_directory)
    has_target = bool(target.from_paths) or target.has_stack_address
    options = QueueOptions(
        _inherit_pool_size(plan, deployment),
        version,
        proxy or _find_previous_proxy(directory),
        (measure(target) if has_target else None) or recorded_run,
    )
    if (source is None and not has_target) or _is_standalone(compose_source):
        generated = _generate_new_installation(target, compose_source, options, directory)
    elif compose_source and deployment:
        files = ComposeFiles(compose_source, output_directory)
        main = files.own_base.main
        if version and main.version not in (None, version):
            raise InputError(
                f"{main.locate_key('image')}: {main.name} is version {main.version}, "
                f"not {version}: --n8n-version is only for a tag that floats"
            )
        version = version or _find_version(files, deployment, lambda: _query_version(target))
        generated = generate_queue(files, replace(options, version=version))
        _add_findings(generated, files.read_source(OVERLAYS))
    else:
        redis = parse_redis_url(target.redis).address if target.redis else None
        generated = generate_settings(deployment, options, redis)
    return compare_files(generated, directory)


def generate_server_files(
    target: TargetOptions, plan: Plan | None, part: ServerPart, output_directory: Path | None = None
) -> GeneratedFiles:
    source = _get_compose_source(_find_source(target, output_directory or Path()))
    if source is None:
        raise InputError(f"--only {part} adds to Compose files on this machine: give --from")
    files = ComposeFiles(source, output_directory)
    generated = generate_server(files, plan, part)
    if generated.files:
        _add_findings(generated, files.read_source(OVERLAYS))
    return compare_files(generated, Path(files.output_directory))


def project_overlays(
    source: ContainerSet, plan: Plan | None, part: Literal["postgres", "redis", "queue"]
) -> Deployment:
    """The deployment as it will be once `write` has added the overlay `part`. Only reads files."""
    deployment, compose_source = Assembler().build_deployment(source), _get_compose_source(source)
    if compose_source is None:
        return deployment
    files = ComposeFiles(compose_source)
    if part == "queue":
        tag = split_image(files.own_base.main.image)[1] or "latest"
        version = _find_version(files, deployment, lambda: tag)
        plan = _inherit_pool_size(plan or _MINIMAL_PLAN, deployment)
        generate_queue(files, QueueOptions(plan, version))
    else:
        generate_server(files, plan, part)
    return Assembler().build_deployment(files.read_projected(source))


def parse_exact_version(text: str) -> str:
    if not re.fullmatch(r"\d{1,4}\.\d{1,4}\.\d{1,4}", text, re.ASCII):
        raise InputError(f"{text!r} is not a version like {NEWEST_TEXT}")
    return text


def _find_source(target: TargetOptions, directory: Path) -> ContainerSet | None:
    if target.stack:
        from advisor.actions.target import apply_profile, find_named_stack

        target = apply_profile(target, find_named_stack(target))
    if target.from_paths or target.docker:
        return read_containers(target)
    if any((directory / name).exists() for name in COMPOSE_NAMES) and not target.has_stack_address:
        return read_containers(replace(target, from_paths=(directory,)))
    return None


def _get_compose_source(source: ContainerSet | None) -> ContainerSet | None:
    if source is None or source.platform != "docker" or not source.is_local:
        return None
    return source if source.files and all(map(os.path.isfile, source.files)) else None


def _inherit_pool_size(plan: Plan, deployment: Deployment | None) -> Plan:
    pool_size = deployment.processes[0].pool_size if deployment and deployment.processes else None
    if pool_size and pool_size > 0 and "pool_size" not in plan.model_fields_set:
        return plan.model_copy(update={"pool_size": pool_size})
    return plan


def _find_previous_proxy(directory: Path) -> str | None:
    for proxy, (name, _) in PROXIES.items():
        if is_generated(read_if_exists(str(directory / name)) or ""):
            return proxy
    return None


def _find_version(files: ComposeFiles, current: Deployment, pin: Callable[[], str]) -> str | None:
    """From the user's tag, the running container, an earlier overlay, or else from `pin`."""
    base = files.own_base
    for main in (base.main, *current.mains, files.previous.main):
        if main and main.version:
            return main.version
    return pin() if base.main.floats and not base.services[base.main.name].is_built else None


def _query_version(target: TargetOptions) -> str:
    """Contacts only servers that `target` names."""
    if target.has_stack_address:
        from advisor.actions.stack import open_stack
        from advisor.analysis.fleet import get_n8n_version

        with open_stack(target) as stack:
            if version := get_n8n_version(stack.take_snapshot()):
                return version
    raise FloatingVersionError


def _add_findings(generated: GeneratedFiles, source: ContainerSet) -> None:
    findings = run_deployment_rules(Assembler().build_deployment(source)).findings
    generated.remaining_findings = [
        finding for finding in findings if finding.severity != "note" and not finding.waived
    ]


def _generate_new_installation(
    target: TargetOptions, source: ContainerSet | None, options: QueueOptions, directory: Path
) -> GeneratedFiles:
    """A complete Compose file. `source` is one that an earlier `write` generated."""
    compose_options = source.options if source else get_compose_options(target)
    previous = PreviousOverlays()
    if source:
        deployment = Assembler().build_deployment(source)
        services = {
            "worker": [process.name for process in deployment.workers],
            "webhook": [process.name for process in deployment.webhooks],
        }
        previous = PreviousOverlays(deployment.mains[0], services=services)
    version = options.version or (previous.main and previous.main.version) or NEWEST_TEXT
    base = standalone.describe_new_installation(version, str(directory))
    base = replace(
        base,
        deployment=replace(base.deployment, options=compose_options),
        defined_variables=set(load_scope(str(directory), compose_options.env_files).env_values),
        previous=previous,
    )
    generated = standalone.generate_standalone(base, replace(options, version=version))
    path, text = base.deployment.files[0], generated.files[standalone.STANDALONE_FILE]
    _add_findings(generated, read_compose([path], {path: text}, compose_options))
    return generated


def _is_standalone(source: ContainerSet | None) -> bool:
    """An edited file counts as the user's own, and gets overlays."""
    if source is None or [Path(file).name for file in source.files] != [standalone.STANDALONE_FILE]:
        return False
    return is_unedited(read_if_exists(source.files[0]) or "")
