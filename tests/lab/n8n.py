"""A real n8n, in regular or queue mode, with the lab's workflows already published."""

import contextlib
import hashlib
import itertools
import json
import shutil
import sqlite3
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from advisor.actions.drill_workflows import read_probe_workflows
from tests.lab import workflows
from tests.lab.http_server import DelayServer
from tests.lab.install import VERSION, Installation
from tests.lab.instance import Instance, run_command
from tests.lab.lock import hold_lab_lock
from tests.lab.postgres import Postgres
from tests.lab.process import LOOPBACK, find_free_port, wait_until
from tests.lab.redis import Redis

ENCRYPTION_KEY = "lab-encryption-key-5f1c9a7e3b"
OWNER = {"email": "lab@example.com", "password": "Lab-password-1"}
OBSERVABLE = ["N8N_METRICS", "N8N_METRICS_INCLUDE_QUEUE_METRICS", "QUEUE_HEALTH_CHECK_ACTIVE"]
OBSERVABLE_IN_2X = ["N8N_METRICS_INCLUDE_DB_POOL_METRICS", "N8N_METRICS_INCLUDE_WEBHOOK_METRICS"]


class N8n:
    """`with N8n() as lab` is main and two workers; `env` applies to every process."""

    def __init__(
        self,
        mode="queue",
        *,
        sqlite=False,
        workers=2,
        concurrency=5,
        env=None,
        postgres=None,
        redis=None,
        version=VERSION,
        autostart=True,
    ):
        self.installation = Installation(version)
        self.mode, self.concurrency, self.shared_env = mode, concurrency, env or {}
        self.postgres = None if sqlite else postgres or Postgres()
        self.redis = redis or Redis()
        self.delay_server = DelayServer()
        self.port = find_free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.main = self.database = self.sqlite = None
        self._worker_count = workers if mode == "queue" else 0
        self._autostart = autostart
        self._instances = []
        self._numbers = itertools.count(1)
        self._cookie = {}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(hold_lab_lock())
            self.directory = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="lab-n8n-"))
            )
            for server in filter(None, [self.postgres, self.redis, self.delay_server]):
                stack.enter_context(server)
            self.http = stack.enter_context(
                httpx.Client(timeout=300, limits=httpx.Limits(max_keepalive_connections=0))
            )
            self._executor = stack.enter_context(ThreadPoolExecutor(100))
            stack.callback(lambda: [instance.kill() for instance in self._instances])
            self._create_database()
            self._initial_mode, self._initial_env = self.mode, self.env
            if self._autostart:
                self._start_missing()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    # Connection details for the advisor

    @property
    def env(self):
        """The variables that all processes share."""
        queue = {
            "EXECUTIONS_MODE": "queue",
            "QUEUE_BULL_REDIS_HOST": self.redis.host,
            "QUEUE_BULL_REDIS_PORT": str(self.redis.port),
            **({"QUEUE_BULL_REDIS_PASSWORD": self.redis.password} if self.redis.password else {}),
        }
        return {
            "N8N_ENCRYPTION_KEY": ENCRYPTION_KEY,
            **(self.database.env if self.database else {}),
            **(queue if self.mode == "queue" else {}),
            **dict.fromkeys(OBSERVABLE, "true"),
            **dict.fromkeys([] if self.installation.is_1x else OBSERVABLE_IN_2X, "true"),
            **self.shared_env,
        }

    @property
    def target(self):
        """TARGET arguments for the command line."""
        servers = self.profile
        workers = [("--worker", url) for url in servers.pop("workers")]
        pairs = [*((f"--{name}", url) for name, url in servers.items()), *workers]
        return list(itertools.chain(*pairs))

    @property
    def profile(self):
        """Its table in advisor.toml."""
        return {
            **({"postgres": self.database.url} if self.database else {"sqlite": str(self.sqlite)}),
            "n8n": self.url,
            **({"redis": self.redis.url} if self.mode == "queue" else {}),
            "workers": [worker.url for worker in self.workers],
        }

    # Processes

    @property
    def workers(self):
        return [child for child in self._instances if child.args[0] == "worker" and child.is_alive]

    def start_main(self, env=None, wait=True):
        """Replaces main, with the same port and directory."""
        if self.main:
            self.main.stop()
        self.main = self.spawn(["start"], env, wait, name="main", port=self.port)
        return self.main

    def start_worker(self, concurrency=None, env=None, wait=True):
        slots = self.concurrency if concurrency is None else concurrency
        return self.spawn(["worker", f"--concurrency={slots}"], env, wait)

    def start_workers(self, count, concurrency=None, env=None):
        started = [self.start_worker(concurrency, env, wait=False) for _ in range(count)]
        return [worker.wait_ready() for worker in started]

    def start_webhook_processor(self, env=None, wait=True):
        return self.spawn(["webhook"], env, wait)

    def spawn(self, args, env=None, wait=True, name=None, port=None):
        directory = self.directory / (name or f"{args[0]}-{next(self._numbers)}")
        instance = Instance(self.installation, directory, args, {**self.env, **(env or {})}, port)
        self._instances.append(instance)
        return instance.wait_ready() if wait else instance

    def kill_main_and_workers(self):
        for process in (self.main, *self.workers):
            process.kill()

    def run_command(self, *args, env=None):
        """Runs an n8n CLI command, such as `export:workflow --all`, in main's directory."""
        return run_command(
            self.installation, self.directory / "main", {**self.env, **(env or {})}, args
        )

    def reset(self):
        """Restores the initial state, with no executions. Only changed processes are restarted."""
        self.mode = self._initial_mode
        for server in filter(None, [self.postgres, self.redis]):
            server.thaw()
        for instance in self._instances:
            instance.thaw()
            is_initial = instance is self.main or instance.args[1:] == [
                f"--concurrency={self.concurrency}"
            ]
            if not is_initial or instance.settings != self._initial_env:
                instance.kill()
        for extra in self.workers[self._worker_count :]:
            extra.kill()
        for server in filter(None, [self.postgres, self.redis]):
            if not server.process.is_alive:
                server.start()
        self._empty_queue()
        self.run_sql("DELETE FROM execution_entity")
        self._start_missing()

    def _empty_queue(self):
        with self.redis.create_client() as redis:
            redis.delete(*(f"bull:jobs:{key}" for key in ("wait", "paused", "priority")))
            redis.delete("bull:jobs:meta-paused", "bull:jobs:completed")
            with contextlib.suppress(TimeoutError):  # a killed worker's jobs never finish
                wait_until(
                    lambda: self.delay_server.release() or not redis.llen("bull:jobs:active"),
                    timeout=3,
                )
            redis.delete("bull:jobs:active", "bull:jobs:stalled", *redis.keys("bull:jobs:[0-9]*"))

    def _start_missing(self):
        if not (self.main and self.main.is_alive):
            self.start_main(wait=False)
        self.start_workers(self._worker_count - len(self.workers))
        self.main.wait_ready()

    # Load

    def call(self, kind="hold", seconds=0, *, via=None, **query):
        """One webhook call. `via` is another process to send it to."""
        query = {"seconds": seconds, "url": f"{self.delay_server.url}/?seconds={seconds}", **query}
        return self.http.get(f"{(via or self).url}/webhook/{kind}", params=query)

    def call_concurrently(self, count, seconds=0, kind="hold", *, wait=True, **query):
        """Returns the responses or, if `wait` is false, their futures."""
        calls = [self._executor.submit(self.call, kind, seconds, **query) for _ in range(count)]
        return [future.result() for future in calls] if wait else calls

    def run_sql(self, statement):
        if self.database:
            return self.database.execute(statement)
        connection = sqlite3.connect(self.sqlite, timeout=60, autocommit=True)
        with contextlib.closing(connection):
            return connection.execute(statement).fetchall()

    def count_statuses(self):
        return dict(self.run_sql("SELECT status, count(*) FROM execution_entity GROUP BY status"))

    def wait_for(self, timeout=120, **counts):
        """`wait_for(running=10, new=5)` waits for at least that many executions of each status."""
        wait_until(
            lambda: all(
                self.count_statuses().get(name, 0) >= count for name, count in counts.items()
            ),
            f"executions: {counts}",
            timeout,
            interval=0.2,
        )

    def drain(self, timeout=120):
        unfinished = {"new", "running"}
        wait_until(
            lambda: not unfinished & self.count_statuses().keys(), "a drain", timeout, interval=0.2
        )

    # Workflows

    def call_rest(self, method, path, body=None):
        """Calls the editor's REST API as the owner."""
        if not self._cookie:
            login = {"emailOrLdapLoginId": OWNER["email"], "password": OWNER["password"]}
            response = self.http.post(f"{self.url}/rest/login", json=login).raise_for_status()
            self._cookie = {"Cookie": f"n8n-auth={response.cookies['n8n-auth']}"}
        response = self.http.request(
            method, f"{self.url}/rest/{path}", json=body, headers=self._cookie
        )
        assert response.is_success, response.text
        return response.json().get("data")

    def save(self, workflow):
        """Stores a draft."""
        return self._save_all([workflow])[0]

    def _save_all(self, documents):
        drafts = [{**workflow, "active": False} for workflow in documents]
        if not self.installation.is_1x:
            return [self.call_rest("POST", "workflows", draft) for draft in drafts]
        file = self.directory / "drafts.json"  # The API of 1.x would give them new ids.
        file.write_text(json.dumps([{"versionId": str(uuid.uuid4()), **draft} for draft in drafts]))
        self.run_command("import:workflow", f"--input={file}").check_returncode()
        return [self.call_rest("GET", f"workflows/{draft['id']}") for draft in drafts]

    def publish(self, *documents):
        """Stores and publishes workflows on the running main, sub-workflows first."""
        for workflow, saved in zip(documents, self._save_all(documents), strict=True):
            has_webhook = any(node["type"].endswith(".webhook") for node in workflow["nodes"])
            if self.installation.is_1x and "executeWorkflowTrigger" in workflow["nodes"][0]["type"]:
                continue  # 1.x runs a sub-workflow's draft, and cannot activate it
            self.call_rest(
                "POST", f"workflows/{saved['id']}/activate", {"versionId": saved["versionId"]}
            )
            tables = ["webhook_entity"] * has_webhook
            tables += [] if self.installation.is_1x else ["workflow_published_version"]
            for table in tables:
                query = f"""SELECT 1 FROM {table} WHERE "workflowId" = '{saved["id"]}'"""
                wait_until(lambda query=query: self.run_sql(query), f"a row in {table}")

    def publish_probes(self):
        """Publishes the workflows that `drill load` calls, unless they exist."""
        if not self.run_sql("SELECT 1 FROM workflow_entity WHERE id = 'advisorProbeSleep'"):
            self.publish(*json.loads(read_probe_workflows()))

    # A template of the migrated database, for fast startup

    def _create_database(self):
        (self.directory / "main/.n8n").mkdir(parents=True)
        digest = hashlib.sha256(json.dumps(workflows.STANDARD).encode()).hexdigest()[:12]
        suffix = "sql" if self.postgres else "sqlite"
        template = self.installation.directory / f"template-{digest}.{suffix}"
        if self.postgres:
            self.database = self.postgres.create_database("n8n", self.postgres.create_role("n8n"))
            self.database = self.database.copy_with(user="n8n")
        else:
            self.sqlite = self.directory / "main/.n8n/database.sqlite"
        if not template.exists():
            self._build_template(template)
        elif self.postgres:
            self.database.run_tool("psql", "--set=ON_ERROR_STOP=1", "-1", "--file", template)
        else:
            shutil.copy(template, self.sqlite)

    def _build_template(self, template):
        plain = dict.fromkeys([*self.shared_env, "EXECUTIONS_MODE"])
        self.start_main(plain)
        owner = {**OWNER, "firstName": "Lab", "lastName": "Owner"}
        self.http.post(f"{self.url}/rest/owner/setup", json=owner).raise_for_status()
        self.publish(*workflows.STANDARD)
        self.main.stop()
        draft = template.with_suffix(".unfinished")
        draft.unlink(missing_ok=True)
        if self.postgres:
            self.database.run_tool("pg_dump", "--no-owner", "--file", draft)
        else:
            self.run_sql(f"VACUUM INTO '{draft}'")
        draft.rename(template)
