"""A workflow as n8n saves and exports it."""

from typing import Any

import msgspec

from advisor.models.workflow import NodeConnections, Workflow
from advisor.sources.workflows.nodes import read_nodes
from advisor.sources.workflows.parameters import SavedNode

# The exceptions that msgspec raises. Invalid UTF-8 raises a ValueError.
UNDECODABLE = (ValueError, msgspec.DecodeError, RecursionError)


class SavedSettings(msgspec.Struct, rename="camel", gc=False):
    error_workflow: Any = None
    caller_policy: Any = None
    caller_ids: Any = None


class SavedVersion(msgspec.Struct, rename="camel", gc=False):
    nodes: list[SavedNode] | None = None
    connections: NodeConnections | None = None


class SavedWorkflow(SavedVersion):
    id: str | int | None = None
    name: str | None = None
    active: Any = None
    active_version_id: Any = None
    node_groups: msgspec.Raw = msgspec.Raw()
    """Only n8n 2 exports it, and only there must an error workflow be published."""
    is_archived: Any = None
    settings: SavedSettings | None = None
    active_version: SavedVersion | None = None
    """The published version, which the API gives beside the draft."""


decode_workflow = msgspec.json.Decoder(SavedWorkflow, strict=False).decode


def build_workflow(
    saved: SavedWorkflow, file: str | None = None, span: tuple[int, int] = (0, 0)
) -> Workflow:
    version = saved.active_version if saved.active_version and saved.active_version.nodes else saved
    settings = saved.settings or SavedSettings()
    callers: tuple[str, ...] | None = None
    if settings.caller_policy == "none":
        callers = ()
    elif settings.caller_policy == "workflowsFromAList":
        callers = tuple(part.strip() for part in str(settings.caller_ids).split(","))
    error_workflow = settings.error_workflow
    workflow_id = None if saved.id is None else str(saved.id)
    published = False if saved.node_groups else None
    if saved.active is True or saved.active_version_id:
        published = True
    return Workflow(
        workflow_id,
        saved.name or (file or "").rpartition("/")[2].removesuffix(".json") or str(workflow_id),
        read_nodes(version.nodes or []),
        version.connections or {},
        published,
        str(error_workflow) if error_workflow and error_workflow != "DEFAULT" else None,
        callers,
        file,
        span,
    )
