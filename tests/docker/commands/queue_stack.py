"""A stack in queue mode in which no name, role or option is the default."""

import json
from pathlib import Path

import psycopg
import redis

from advisor.actions.records import open_record
from advisor.models.plan import Plan
from tests.docker.commands.editor import Editor, call_webhook
from tests.lab.compose_project import run_docker
from tests.lab.process import wait_until
from tests.lab.workflows import CALL_URL, build_chain, make_webhook

COMPOSE = "docker compose -p shop --env-file prod.env --profile fleet -f base.yaml -f queue.yaml"
RECORD = Path("record.toml")
REPLICAS = {"editor": 1, "jobs": 2, "hooks": 1}
SECRETS = {
    "KEY": "key-of-the-shop",
    "ADMIN_PASSWORD": "password-of-the-admin",
    "FLOWS_PASSWORD": "password-of-the-role",
    "BROKER_PASSWORD": "password-of-the-broker",
}
BASE_FILE = """\
services:
  vectors:
    image: pgvector/pgvector:pg17
    environment: {POSTGRES_HOST_AUTH_METHOD: trust}
    healthcheck: &ready
      {test: [CMD, pg_isready, -h, 127.0.0.1], interval: 1s, retries: 60}
  cache:
    image: redis:7
    command: redis-server --maxmemory-policy allkeys-lru
  store:
    image: postgres:17
    command: postgres -c max_connections=40
    environment: {POSTGRES_USER: admin, POSTGRES_PASSWORD: "${ADMIN_PASSWORD}"}
    volumes: ["./init.sql:/docker-entrypoint-initdb.d/init.sql:ro"]
    healthcheck: *ready
  editor:
    image: n8nio/n8n:${N8N_VERSION}
    volumes: ["data:/home/node/.n8n"]
volumes:
  data:
"""
QUEUE_FILE = """\
x-environment: &environment
  EXECUTIONS_MODE: queue
  N8N_ENCRYPTION_KEY: ${KEY}
  N8N_CONCURRENCY_PRODUCTION_LIMIT: "-1"
  N8N_METRICS: "true"
  DB_TYPE: postgresdb
  DB_POSTGRESDB_HOST: store
  DB_POSTGRESDB_USER: flows
  # An idle connection that closed would free a slot of a Postgres that a test has filled.
  DB_POSTGRESDB_IDLE_CONNECTION_TIMEOUT: "3600000"
  DB_POSTGRESDB_DATABASE: automation
  DB_POSTGRESDB_PASSWORD: ${FLOWS_PASSWORD}
  QUEUE_BULL_REDIS_HOST: broker
  QUEUE_BULL_REDIS_DB: "3"
  QUEUE_BULL_REDIS_USERNAME: bull
  QUEUE_BULL_REDIS_PASSWORD: ${BROKER_PASSWORD}
  QUEUE_HEALTH_CHECK_ACTIVE: "true"
services:
  broker:
    image: redis:7
    command: redis-server --user default off --user bull on '>${BROKER_PASSWORD}' ~* '&*' +@all
    mem_limit: 200m
    memswap_limit: 200m
  editor:
    environment: *environment
  jobs:
    image: n8nio/n8n:${N8N_VERSION}
    command: worker --concurrency=5
    profiles: [fleet]
    environment: *environment
  hooks:
    image: n8nio/n8n:${N8N_VERSION}
    command: webhook
    environment: *environment
"""
INIT_SQL = f"""\
CREATE ROLE flows LOGIN PASSWORD '{SECRETS["FLOWS_PASSWORD"]}';
CREATE DATABASE automation OWNER flows;
CREATE ROLE reports LOGIN PASSWORD 'reports';
"""
_REDIS_DEFAULTS = {"maxmemory": 0, "maxmemory-policy": "noeviction", "appendonly": "no"}


class QueueStack:
    def __init__(self, project):
        self.project = project

    def start(self):
        variables = {"N8N_VERSION": "2.41.1", **SECRETS}
        files = {
            "base.yaml": BASE_FILE,
            "queue.yaml": QUEUE_FILE,
            "init.sql": INIT_SQL,
            "prod.env": "".join(f"{name}={value}\n" for name, value in variables.items()),
        }
        for name, text in files.items():
            (self.project.directory / name).write_text(text)
        self.run_compose("up -d --wait vectors cache store broker")
        self.run_compose("up -d editor")
        self.project.wait_until_ready("editor")
        self.run_compose("up -d --scale jobs=2")
        editor = Editor(f"http://{self.project.get_container_address('editor')}:5678")
        editor.create_workflow(build_chain("orders", "Sync orders", make_webhook("orders")))
        editor.create_workflow(build_chain("hold", "Hold a slot", make_webhook("hold"), CALL_URL))
        for workflow_id in ("orders", "hold"):
            editor.publish_workflow(workflow_id)
        with self._connect_cache() as cache:
            cache.rpush("bull:jobs:wait", "not-of-n8n")
        self.wait_until_ready()

    def reset(self):
        """Restores the initial state, whether the previous test passed or failed."""
        services = [container["service"] for container in self._list_containers()]
        if sorted(services) != sorted(["vectors", "cache", "store", "broker", *REPLICAS, "jobs"]):
            self.run_compose("up -d --no-recreate --wait store broker")
            self.run_compose("up -d --no-recreate --scale jobs=2")
            self.wait_until_ready()
        with self.connect_redis() as client:
            client.replicaof("NO", "ONE")
            for name, value in _REDIS_DEFAULTS.items():
                client.config_set(name, value)
            client.delete(*(f"bull:jobs:{key}" for key in ("wait", "paused", "meta-paused")))
        self.query("DELETE FROM execution_entity")
        RECORD.unlink(missing_ok=True)
        plan = Plan(workers=2, concurrency=5)
        open_record(RECORD).change(lambda record: setattr(record, "plan", plan))

    def run_compose(self, arguments):
        return self.project.run_shell(f"{COMPOSE} {arguments}")

    def wait_until_ready(self):
        for service in REPLICAS:
            self.project.wait_until_ready(service)

    def list_running_ids(self, service):
        return {
            container["id"]
            for container in self._list_containers()
            if container["service"] == service
        }

    def connect_redis(self):
        address = self.project.get_container_address("broker")
        login = {"username": "bull", "password": SECRETS["BROKER_PASSWORD"]}
        return redis.Redis(address, db=3, decode_responses=True, **login)

    def connect_postgres(self, user="admin", password=SECRETS["ADMIN_PASSWORD"]):
        address = self.project.get_container_address("store")
        login = {"user": user, "password": password, "application_name": "lab"}
        return psycopg.connect(host=address, dbname="automation", autocommit=True, **login)

    def query(self, sql, *parameters):
        with self.connect_postgres() as connection:
            cursor = connection.execute(sql, parameters or None)
            return cursor.fetchall() if cursor.description else []

    def insert_execution(self, status, *, mode="webhook", error=""):
        """Inserts a row that is ten minutes old and has no job. Returns its id."""
        [(execution_id,)] = self.query(
            'INSERT INTO execution_entity ("workflowId", status, mode, finished, "createdAt", '
            """"startedAt") VALUES ('orders', %s, %s, false, now() - interval '10 min', """
            "CASE WHEN %s THEN now() - interval '10 min' END) RETURNING id",
            *(status, mode, status != "new"),
        )
        self.query(
            'INSERT INTO execution_data ("executionId", "workflowData", data) '
            "SELECT %s, row_to_json(workflow_entity), %s FROM workflow_entity WHERE id = 'orders'",
            *(execution_id, json.dumps([{"message": "1"}, error])),
        )
        return execution_id

    def call_webhook(self, path="orders", **query):
        """Returns the id of the execution."""
        call_webhook(
            f"http://{self.project.get_container_address('hooks')}:5678/webhook/{path}", **query
        )
        return self.query("SELECT max(id) FROM execution_entity")[0][0]

    def wait_for_status(self, execution_id, status):
        sql = "SELECT status FROM execution_entity WHERE id = %s"
        description = f"execution {execution_id} to have the status {status}"
        wait_until(lambda: self.query(sql, execution_id) == [(status,)], description, interval=0.2)

    def assert_executions_run(self):
        self.wait_until_ready()
        self.wait_for_status(self.call_webhook(), "success")

    def assert_recreated(self, service, earlier_ids):
        """As many containers as before, all of them new, with the key and both passwords."""
        containers = self.project.inspect_service(service)
        assert len(containers) == REPLICAS[service]
        for container in containers:
            assert container["Id"] not in earlier_ids
            assert set(container["Config"]["Env"]) >= {
                f"N8N_ENCRYPTION_KEY={SECRETS['KEY']}",
                f"DB_POSTGRESDB_PASSWORD={SECRETS['FLOWS_PASSWORD']}",
                f"QUEUE_BULL_REDIS_PASSWORD={SECRETS['BROKER_PASSWORD']}",
            }

    def describe_unrelated_servers(self):
        """Changes if either is recreated, restarted, reconfigured or written to."""
        containers = json.loads(run_docker("inspect", "shop-vectors-1", "shop-cache-1"))
        address = containers[0]["NetworkSettings"]["Networks"]["shop_default"]["IPAddress"]
        with (
            psycopg.connect(host=address, user="postgres") as vectors,
            self._connect_cache() as cache,
        ):
            return {
                "containers": [
                    (container["Id"], container["State"]["StartedAt"]) for container in containers
                ],
                "databases": vectors.execute("SELECT datname FROM pg_database").fetchall(),
                "keys": cache.info("keyspace"),
                "options": cache.config_get("*"),
                "last_save": cache.lastsave(),
            }

    def _connect_cache(self):
        return redis.Redis(self.project.get_container_address("cache"), db=3)

    def _list_containers(self):
        template = '{"id": "{{.ID}}", "service": "{{.Label "com.docker.compose.service"}}"}'
        label_filter = "--filter=label=com.docker.compose.project=shop"
        listing = run_docker("ps", "--no-trunc", label_filter, "--format", template)
        return [json.loads(line) for line in listing.splitlines()]
