"""Polls `execution_entity` for a load drill's executions."""

from advisor.models.load import CallGroup, DrillRun
from advisor.sources.database.client import ReadOnlyDatabase


class ExecutionPoller:
    def __init__(self, database: ReadOnlyDatabase, tag: str) -> None:
        self._database, self._tag = database, tag
        self._after_id = database.fetch_rows("drill/last_execution")[0][0] or 0
        self.groups: dict[str, CallGroup] = {}
        """The group of each new run, by workflow id. Other workflows are not polled."""
        self._foreign_ids: set[int] = set()
        self.runs: dict[int, DrillRun] = {}

    def poll(self) -> bool:
        """Updates `runs`, and returns whether it changed."""
        workflows = list(self.groups)
        rows = self._database.fetch_rows("drill/runs", after=self._after_id, workflows=workflows)
        calls = self._read_call_indexes([row[0] for row in rows if row[0] not in self.runs])
        runs = {}
        for key, workflow_id, status, created, started, stopped in rows:
            if key in self._foreign_ids:
                continue
            group, call, starts = self.groups[workflow_id], calls.get(key), 1
            if previous := self.runs.get(key):
                # n8n 1.x reruns a dead worker's job in the same row.
                restarted = previous.status == "running" and previous.started not in (None, started)
                group, call, starts = previous.group, previous.call, previous.starts + restarted
            times = (created, started, stopped)
            runs[key] = DrillRun(key, group, status, *times, call=call, starts=starts)
        changed, self.runs = runs != self.runs, runs
        return changed

    def count_sub_workflow_runs(self) -> int:
        rows = self._database.try_fetch_rows("drill/sub_workflow_runs", after=self._after_id)
        return int(rows[0][0]) if rows else 0

    def _read_call_indexes(self, ids: list[int]) -> dict[int, int]:
        """The call index in each execution's tag. An untagged execution is not the drill's."""
        ids = [key for key in ids if key not in self._foreign_ids]
        if not (ids and self._database.can_read("execution_data", "executionId", "data")):
            return {}
        tags = self._database.fetch_rows("drill/tags", tag=self._tag, ids=ids)
        self._foreign_ids.update(key for key, call in tags if call is None)
        return dict(tags)
