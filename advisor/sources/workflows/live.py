"""The workflows that can run in production, from n8n's database."""

from collections.abc import Iterator
from typing import Any

import msgspec

from advisor.models.unavailable import Unavailable
from advisor.models.workflow import Workflow, WorkflowSet
from advisor.sources.database.client import QuerySource, ReadOnlyDatabase
from advisor.sources.errors import run_probe
from advisor.sources.source import ReadRequest
from advisor.sources.workflows.executions import read_executions
from advisor.sources.workflows.schema import UNDECODABLE, build_workflow, decode_workflow

_PAGE_SIZE = 500
_DRAFT_TRIGGERS = {"called", "error-trigger"}


class WorkflowSource(QuerySource[WorkflowSet]):
    def query_fact(self, database: ReadOnlyDatabase, request: ReadRequest) -> WorkflowSet:
        result = _read_workflows(database)
        workflows, progress = result.workflows, request.report_progress
        stats = run_probe(lambda: read_executions(database, workflows, progress))
        if isinstance(stats, Unavailable):
            return msgspec.structs.replace(result, executions_error=stats)
        return msgspec.structs.replace(result, executions=stats)


def _read_workflows(database: ReadOnlyDatabase) -> WorkflowSet:
    workflows: list[Workflow] = []
    inactive, unreadable = {}, {}
    for key, name, archived, published, settings, nodes, connections in _iter_rows(database):
        if archived or nodes is None:
            inactive[key] = name
            continue
        connections, settings = connections or "{}", settings or "{}"
        text = f'{{"nodes":{nodes},"connections":{connections},"settings":{settings}}}'
        try:
            saved = decode_workflow(text)
            saved.id, saved.name, saved.active = key, name, bool(published)
            workflow = build_workflow(saved)
        except UNDECODABLE as error:
            unreadable[key] = f'"{name}" is not a valid workflow: {error}'
            continue
        if published or any(not _DRAFT_TRIGGERS.isdisjoint(node.traits) for node in workflow.nodes):
            workflows.append(workflow)
        else:
            inactive[key] = name
    return WorkflowSet(tuple(workflows), True, inactive, unreadable)


def _iter_rows(database: ReadOnlyDatabase) -> Iterator[tuple[Any, ...]]:
    if database.get_columns("workflow_published_version"):
        query = "workflows/published"
    elif "activeVersionId" in database.get_columns("workflow_entity"):
        query = "workflows/active_version"
    else:
        query = "workflows/drafts"
    after = ""
    while True:
        rows = database.fetch_rows(query, after=after, page=_PAGE_SIZE)
        yield from rows
        if len(rows) < _PAGE_SIZE:
            return
        after = rows[-1][0]
