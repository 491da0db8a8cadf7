"""A single n8n on SQLite, with unrelated servers and data that the cutover must preserve."""

import base64
import hashlib
import hmac
import re

import httpx

from tests.docker.workflows import build_code_workflow, build_waiting_workflow
from tests.lab.n8n import OWNER
from tests.lab.process import wait_until
from tests.lab.workflows import build_chain, make_node, make_webhook
from tests.n8n.cutover_lab import EVERY_FEW_SECONDS

URL = "http://127.0.0.1:5678"
CACHE_PASSWORD = "password-of-the-cache"
COMPOSE = "docker compose -p flows --env-file prod.env"
COMPOSE_FILE = """\
services:
  vectors:
    image: pgvector/pgvector:pg17
    environment: {POSTGRES_PASSWORD: "${VECTORS_PASSWORD}"}
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1], interval: 1s}
  cache:
    image: redis:7
    command: redis-server --requirepass ${CACHE_PASSWORD} --maxmemory-policy allkeys-lru
  app:
    image: n8nio/n8n:${N8N_VERSION}
    restart: unless-stopped
    ports: ["127.0.0.1:5678:5678"]
    environment:
      N8N_WEBHOOK_URL: ${PUBLIC_URL}
      NODE_FUNCTION_ALLOW_BUILTIN: os
    volumes: ["data:/home/node/.n8n"]
volumes:
  data:
"""
ENV_FILE = f"""\
N8N_VERSION=2.41.1
PUBLIC_URL={URL}/
VECTORS_PASSWORD=password-of-the-vectors
CACHE_PASSWORD={CACHE_PASSWORD}
"""


class SqliteStack:
    def __init__(self, project):
        self.project = project
        self.http = httpx.Client(base_url=URL, trust_env=False, timeout=60)
        self.stages = []
        self.execution_ids = set()
        self.resume_urls = {}
        """By the text of the binary file that the waiting execution holds."""
        self._cookie = {}

    def start(self):
        (self.project.directory / "compose.yaml").write_text(COMPOSE_FILE)
        (self.project.directory / "prod.env").write_text(ENV_FILE)
        self.project.run_shell(f"git init -q && {COMPOSE} up -d --wait")
        self.project.wait_until_ready("app")
        owner = {**OWNER, "firstName": "Lab", "lastName": "Owner"}
        response = self.http.post("/rest/owner/setup", json=owner).raise_for_status()
        self._cookie = {"Cookie": f"n8n-auth={response.cookies['n8n-auth']}"}
        self.publish_workflow(build_waiting_workflow())
        self.publish_workflow(build_code_workflow())
        self.call_api("POST", "workflows", build_chain("schedule", "Poll", EVERY_FEW_SECONDS))
        self._run_in_cache("SET bull:jobs:wait not-of-n8n")
        self._run_in_vectors("CREATE TABLE embeddings AS SELECT 1 AS id")

    def call_api(self, method, path, body=None):
        response = self.http.request(method, f"/rest/{path}", json=body, headers=self._cookie)
        assert response.is_success, response.text
        return response.json().get("data")

    def publish_workflow(self, workflow):
        self.call_api("POST", "workflows", {**workflow, "active": False})
        self.set_published(workflow["id"], True)

    def set_published(self, workflow_id, is_published):
        version_id = self.call_api("GET", f"workflows/{workflow_id}")["versionId"]
        action = "activate" if is_published else "deactivate"
        self.call_api("POST", f"workflows/{workflow_id}/{action}", {"versionId": version_id})

    def call_webhook(self, path, **query):
        """n8n registers a webhook shortly after it publishes the workflow, or starts."""

        def get_response():
            response = self.http.get(f"/webhook/{path}", params=query)
            return response.status_code != 404 and response

        response = wait_until(get_response, f"the webhook {path}", interval=0.2)
        assert response.is_success, response.text
        return response.json()

    def create_data(self, stage):
        """A credential, executions, and two binary files: for the next stage and for the end."""
        data = {"keyType": "passphrase", "secret": f"secret-of-{stage}", "algorithm": "HS256"}
        saved = self.call_api(
            "POST", "credentials", {"name": stage, "type": "jwtAuth", "data": data}
        )
        sign = make_node("Sign", "jwt", 1, useJson=True, claimsJson='{"sub": "lab"}', options={})
        sign["credentials"] = {"jwtAuth": {"id": saved["id"], "name": stage}}
        # Main waits for a job's end only after enqueuing it, and can miss that of a fast job,
        # which leaves a lastNode response hanging. It waits for a Respond node from the start.
        respond = make_node(
            "Respond", "respondToWebhook", 1.1, respondWith="firstIncomingItem", options={}
        )
        nodes = (make_webhook(stage, "responseNode"), sign, respond)
        self.publish_workflow(build_chain(stage, f"Sign in {stage}", *nodes))
        self.stages.append(stage)
        self.assert_credential_works(stage)
        for text in (f"{stage}-next", f"{stage}-end"):
            self.resume_urls[text] = self.call_webhook("store", text=text)["resumeUrl"]
            self._wait_until_suspended(self.resume_urls[text])
        self.execution_ids |= self.list_execution_ids()

    def assert_credential_works(self, stage):
        message, _, signature = self.call_webhook(stage)["token"].rpartition(".")
        digest = hmac.digest(f"secret-of-{stage}".encode(), message.encode(), hashlib.sha256)
        assert signature == base64.urlsafe_b64encode(digest).decode().rstrip("=")

    def assert_file_is_read(self, text):
        response = self.http.get(self.resume_urls[text])
        assert response.is_success, response.text
        assert response.json()["text"] == text

    def list_execution_ids(self):
        return {int(row["id"]) for row in self.call_api("GET", "executions?limit=100")["results"]}

    def describe_unrelated_servers(self):
        """Changes if either is recreated, restarted, reconfigured or written to."""
        containers = [self.project.inspect_service(name)[0] for name in ("vectors", "cache")]
        return {
            "containers": [(item["Id"], item["State"]["StartedAt"]) for item in containers],
            "keys": self._run_in_cache("KEYS '*'"),
            "options": self._run_in_cache("CONFIG GET maxmemory-policy"),
            "persistence": self._run_in_cache("CONFIG GET appendonly"),
            "databases": self._run_in_vectors("SELECT datname FROM pg_database ORDER BY 1"),
            "tables": self._run_in_vectors("SELECT relname FROM pg_stat_user_tables"),
        }

    def _wait_until_suspended(self, resume_url):
        execution_id = re.search(r"/webhook-waiting/(\d+)", resume_url)[1]
        wait_until(
            lambda: self.call_api("GET", f"executions/{execution_id}")["status"] == "waiting",
            f"execution {execution_id} to wait",
            interval=0.2,
        )

    def _run_in_cache(self, command):
        login = f"-e REDISCLI_AUTH={CACHE_PASSWORD}"
        return self.project.run_shell(
            f"docker exec {login} flows-cache-1 redis-cli {command}"
        ).stdout

    def _run_in_vectors(self, sql):
        psql = "docker exec -i flows-vectors-1 psql -U postgres -At"
        return self.project.run_shell(psql, stdin=sql).stdout
