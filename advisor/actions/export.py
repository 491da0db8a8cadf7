"""Fills in a procedure's commands from the deployment and the record. Contacts no server."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from advisor.actions.binding import select_record_offline
from advisor.actions.context import build_absent_staging_context, build_context
from advisor.actions.records import add_record
from advisor.actions.stack import Stack, find_staging_target, open_stack
from advisor.actions.target import apply_profile, find_named_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.engine.context import Context
from advisor.common.errors import InputError
from advisor.models.unavailable import Unavailable, get_or_none
from advisor.procedures.export import ExportedStep, ProcedureExport
from advisor.procedures.library import load_procedures, read_procedure
from advisor.procedures.schema import Procedure, StepCommand
from advisor.procedures.step_commands import build_commands
from advisor.sources.discovery.source import read_containers

_NOT_PROBED = Unavailable("not yet", "an export contacts no server")


def export_procedure(name: str, target: TargetOptions, record_path: Path | None) -> ProcedureExport:
    if record_path and not record_path.exists():
        raise InputError(f"{record_path}: no such record")
    library = load_procedures()
    if name not in library and Path(name).is_file():
        library, custom = load_procedures([Path(name)]), read_procedure(Path(name))
        name = custom.extends or custom.id
    if name not in library:
        raise InputError(f"there is no procedure {name!r}; there are {', '.join(library)}")
    exporter = _Exporter(library, target, record_path)
    steps = tuple(exporter.export_steps(library[name], (name,)))
    pending_files = tuple(dict.fromkeys(exporter.pending_files))
    return ProcedureExport(library[name], target.to_args(), steps, pending_files)


class _Exporter:
    def __init__(
        self, library: dict[str, Procedure], target: TargetOptions, record_path: Path | None
    ) -> None:
        self._library, self._target = library, target
        stack = open_stack(target)
        self._file = select_record_offline(stack, record_path)
        self._production = self._build_context(stack)
        self._project = cache(self._project_context)
        self.pending_files: list[str] = []

    def export_steps(
        self, procedure: Procedure, ancestors: tuple[str, ...], prefix: str = ""
    ) -> Iterator[ExportedStep]:
        for number, step in enumerate(procedure.steps, 1):
            commands = tuple(
                built
                for command in step.commands
                for built in build_commands([command], self._select_context(step.stack, command))
            )
            yield ExportedStep(f"{prefix}{number}", step, procedure, commands)
            if step.include and step.include not in ancestors:
                included = self._library[step.include]
                ancestor_ids = (*ancestors, included.id)
                yield from self.export_steps(included, ancestor_ids, f"{prefix}{number}.")

    def _select_context(self, stack: str, command: StepCommand) -> Context:
        if stack == "staging":
            return self._staging
        return self._project(command.after_write) if command.after_write else self._production

    def _project_context(self, part: Literal["postgres", "redis", "queue"]) -> Context:
        """The production context as it will be once `write` has added the overlay `part`."""
        from advisor.actions.write import project_overlays

        context, deployment = self._production, get_or_none(self._production.deployment)
        desired = deployment and deployment.desired
        if not (desired and desired.is_compose_files and desired.mains):
            return context
        if self._target.replay or desired.mains[0].get_value("EXECUTIONS_MODE") == "queue":
            return context
        source = read_containers(apply_profile(self._target, find_named_stack(self._target)))
        try:
            projected = project_overlays(source, context.plan, part)
        except InputError:
            return context  # Each command then reports its missing value.
        self.pending_files += [file for file in projected.files if file not in desired.files]
        if part == "queue" and context.plan is None:
            # The number of workers, and so their services, come from the plan.
            mains = tuple(process for process in projected.processes if process.role == "main")
            projected = replace(projected, processes=mains)
        return replace(context, deployment=projected)

    @cached_property
    def _staging(self) -> Context:
        if staging := find_staging_target(self._target):
            context = self._build_context(open_stack(staging))
        else:
            context = add_record(build_absent_staging_context(), self._file)
        return replace(context, production=self._production)

    def _build_context(self, stack: Stack) -> Context:
        blank = stack.build_blank_snapshot(_NOT_PROBED)
        blank = blank.model_copy(update={"addresses": stack.connections.addresses})
        samples = stack.get_recorded_samples(0)[-1:] or (blank,)
        return add_record(build_context(stack, samples=samples), self._file)
