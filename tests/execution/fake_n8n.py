"""A fake n8n, for failures that cannot be injected into a real one."""

import contextlib
import json
from datetime import UTC, datetime, timedelta

from advisor.models.load import PROBE_PATHS
from tests.lab.http_server import WebServer
from tests.lab.tables import create_tables


class FakeN8n(WebServer):
    """Simulates main and one worker. Replace `serve(request)` to change how calls are handled."""

    def __init__(self, database, redis):
        super().__init__(self._route_request)
        self.tables, self.redis = create_tables(database), redis
        self.profile = {"n8n": self.url, "postgres": database.url, "redis": redis.url}
        self.serve = self.run_probe_workflow
        for path in (*PROBE_PATHS, "orders"):
            self.publish(path)

    def __enter__(self):
        self._stack = contextlib.ExitStack()
        self.client = self._stack.enter_context(self.redis.create_client())
        self.worker = self._stack.enter_context(
            self.redis.create_client(client_name="bull:am9icw==")
        )
        self.worker_pubsub, self.main_pubsub = (
            self._stack.enter_context(client.pubsub()) for client in (self.worker, self.client)
        )
        self.worker_pubsub.subscribe("bull:jobs:progress", "bull:jobs:delayed")
        self.main_pubsub.subscribe("bull:jobs:progress")
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self._stack.close()

    @property
    def calls(self):
        return [request for request in self.requests if request.path.startswith("/webhook/")]

    def publish(self, path, method="GET", **columns):
        key = f"{path}-{method}"
        self.tables.insert("workflow_entity", {"id": key, "name": path.title()})
        hook = {"webhookPath": path, "method": method, "workflowId": key, **columns}
        self.tables.insert("webhook_entity", hook)

    def run_probe_workflow(self, request, status="success"):
        """Inserts a probe's execution row with the requested duration, without sleeping."""
        self.client.incr("bull:jobs:id")
        started = datetime.now(UTC)
        workflow = f"{request.path.removeprefix('/webhook/')}-{request.method}"
        self.tables.location.execute(
            'WITH run AS (INSERT INTO execution_entity (status, "workflowId", "startedAt", '
            '"stoppedAt") VALUES (%(status)s, %(workflow)s, %(began)s, %(ended)s) RETURNING id) '
            'INSERT INTO execution_data ("executionId", data) SELECT id, %(data)s FROM run',
            {
                "status": status,
                "workflow": workflow,
                "began": started,
                "ended": started + timedelta(seconds=float(request.query.get("seconds", 0))),
                "data": json.dumps(request.headers),
            },
        )
        return 200, "x" * int(request.query.get("bytes", 0)) or "{}"

    def _route_request(self, request):
        return self.serve(request) if request.path.startswith("/webhook/") else (404, "")
