"""Gets the commands that the product prints, runs them, and reads the API server's request log."""

import subprocess
from pathlib import Path

from advisor.actions.export import export_procedure
from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.commands.builder import CommandBuilder
from advisor.analysis.commands.placeholders import fill_template
from advisor.analysis.engine.missing_value import MissingValue, catch_missing
from advisor.models.addresses import Addresses
from tests import snapshots


def read_deployment(path):
    return open_stack(TargetOptions(from_paths=(Path(path),))).deployment


def make_builder(path):
    sample = snapshots.make_snapshot(addresses=Addresses())
    return CommandBuilder(snapshots.make_context(sample, deployment=read_deployment(path)))


def fill_placeholder(name, path):
    return catch_missing(fill_template)(make_builder(path), f"{{{{{name}}}}}")


def get_reason(offer):
    assert isinstance(offer, MissingValue), offer
    return offer.reason


def run_command(api, command, *, check=True, stdin=b""):
    assert isinstance(command, str), command
    result = subprocess.run(
        ["sh", "-c", command], env=api.environment, input=stdin, capture_output=True, timeout=50
    )
    if check:
        assert (result.returncode, result.stderr.decode()) == (0, ""), command
    return result


def run_step(api, procedure, step_id, path):
    """Runs the step's kubectl commands, exported from the files as they are now."""
    export = export_procedure(procedure, TargetOptions(from_paths=(Path(path),)), None)
    (offers,) = (exported.commands for exported in export.steps if exported.step.id == step_id)
    commands = [
        offer for _, offer in offers if isinstance(offer, MissingValue) or "kubectl" in offer
    ]
    assert commands
    return [run_command(api, command) for command in commands]


def apply_manifests(api, args):
    """Applies the initial state, and clears the server's log of requests and started pods."""
    run_command(api, f"kubectl apply {args}")
    api.requests.clear()
    api.cluster.started_pods.clear()


def list_writes(api):
    """The requests that change something, without those that only record the last apply."""
    return [
        request
        for request in api.requests
        if request.method != "GET"
        if request.body.keys() - {"metadata"} or "fieldManager" in request.query
    ]


def get_app_container(document):
    """The last container of a pod, a workload or a patch, which follows the sidecars."""
    spec = document["spec"]
    return spec.get("template", document)["spec"]["containers"][-1]


def get_env(document):
    return {
        variable["name"]: variable.get("value") for variable in get_app_container(document)["env"]
    }
