"""Changes to a valid Compose project: FAULTY must give a finding, VALID must give none."""

from tests.deployments.build import HOME, REDIS

OLD = {"image": "n8nio/n8n:1.123.81", "N8N_WEBHOOK_URL": None, "WEBHOOK_URL": "https://a.example/"}
KEY, BINARY = "N8N_ENCRYPTION_KEY", "N8N_DEFAULT_BINARY_DATA_MODE"
LIMIT, URI = "N8N_CONCURRENCY_PRODUCTION_LIMIT", "N8N_RUNNERS_TASK_BROKER_URI"
OFFLOAD = "N8N_WEBHOOK_RESPONSE_RELAY_OFFLOAD_ENABLED"
ONE_REPLICA = {"deploy": None}
REGULAR = {"worker": None, "main": {"EXECUTIONS_MODE": None}}
EXTERNAL = {
    "N8N_RUNNERS_MODE": "external",
    "N8N_RUNNERS_AUTH_TOKEN": "token",
    "N8N_RUNNERS_BROKER_LISTEN_ADDRESS": "0.0.0.0",
}


def make_healthcheck(url):
    return {"healthcheck": {"test": f"wget -qO- {url}"}}


def make_redis(args, **fields):
    return {"redis": {"command": f"{REDIS} {args}", **fields}}


def make_host_redis(command):
    return {
        "shared": {"QUEUE_BULL_REDIS_HOST": "host.docker.internal"},
        "redis": {"network_mode": "host", "command": command},
    }


def make_pooler(version="2.41.1", shared=None, **options):
    return {
        "shared": {"DB_POSTGRESDB_HOST": "pool", "image": f"n8nio/n8n:{version}", **(shared or {})},
        "pool": {"image": "edoburu/pgbouncer:latest", **options},
    }


def make_runners(shared=None, **second):
    runner = {"image": "n8nio/runners:2.41.1", "N8N_RUNNERS_AUTH_TOKEN": "token"}
    return {
        "shared": EXTERNAL | (shared or {}),
        "worker": ONE_REPLICA,
        "worker2": {"command": "worker"},
        "runner": runner | {URI: "http://worker:5679"},
        "runner2": runner | {URI: "http://worker2:5679"} | second,
    }


def make_traefik(hooks, main="Host(`a.example`)", **settings):
    name = "traefik.http.routers.{}.rule"
    return {
        "main": {"labels": {name.format("main"): main}, **settings},
        "hooks": {"command": "webhook", "labels": [f"{name.format('hooks')}={hooks}"]},
    }


DISABLE_MAIN = {"N8N_DISABLE_PRODUCTION_MAIN_PROCESS": "true"}
FAULTY = {
    "wrong-command worker error": [
        {"worker": {"command": "n8n worker"}},
        {"worker": {"command": "sh -c 'sleep 5; n8n worker'"}},
        {"worker": {"command": ["worker --concurrency=5"]}},
        {"worker": {"command": "workers"}},
        {"worker": {"command": "--concurrency=5"}},
        {"worker": {"command": "worker --concurrency=ten"}},
        {"worker": {"command": "worker", "entrypoint": []}},
    ],
    "worker-is-main worker error": [
        {"worker": {"command": None}},
        {"worker": {"command": "start --concurrency=5"}},
    ],
    "worker-is-main webhook error": [{"webhook": {}}],
    "no-worker main error": [{"worker": None}, {"worker": {"deploy": {"replicas": 0}}}],
    "no-worker main warning": [{"worker": {"profiles": ["queue"]}}],
    "one-worker worker warning": [{"worker": ONE_REPLICA}],
    "main-not-queue main error": [{"main": {"EXECUTIONS_MODE": None}}],
    "main-not-queue hooks error": [{"hooks": {"command": "webhook", "EXECUTIONS_MODE": None}}],
    "regular-mode main note": [REGULAR],
    "sqlite worker error": [{"worker": {"DB_TYPE": None}}, {"shared": {"DB_TYPE": "postgres"}}],
    "several-mains main error": [{"main": {"deploy": {"replicas": 2}}}, {"editor": {}}],
    "replicas-cannot-start worker error": [
        {"worker": {"container_name": "w"}},
        {"worker": {"ports": ["5680:5678"]}},
    ],
    "two-installs-one-queue other error": [{"other": {"DB_POSTGRESDB_DATABASE": "other"}}],
    "key-missing worker error": [{"worker": {KEY: None}}, {"worker": {KEY: ""}}],
    "key-differs worker error": [{"worker": {KEY: "another"}}],
    "key-not-pinned main warning": [{"main": {KEY: None}}],
    "key-not-pinned main error": [{"main": {KEY: None, "volumes": None}}],
    "version-differs worker error": [{"worker": {"image": "n8nio/n8n:2.40.0"}}],
    "version-differs worker warning": [{"worker": {"image": "n8nio/n8n"}}],
    "floating-tag main warning": [{"shared": {"image": "n8nio/n8n:2"}}],
    "newer-version main note": [{"shared": {"image": "n8nio/n8n:3.0.0"}}],
    "redis-differs worker error": [
        {"worker": {"QUEUE_BULL_REDIS_DB": "1"}},
        {"worker": {"QUEUE_BULL_PREFIX": "other"}},
        {"worker": {"QUEUE_BULL_REDIS_HOST": "cache"}},
        {"main": {"N8N_REDIS_KEY_PREFIX": "live"}},
    ],
    "database-differs worker error": [
        {"worker": {"DB_POSTGRESDB_DATABASE": "other"}},
        {"worker": {"DB_POSTGRESDB_HOST": "10.0.0.9"}},
        {"main": {"DB_POSTGRESDB_SCHEMA": "n8n"}},
        {"worker": {"DB_POSTGRESDB_PASSWORD": "old"}},
    ],
    "timezone-differs worker warning": [{"main": {"GENERIC_TIMEZONE": "Europe/Lisbon"}}],
    "binary-mode-differs worker error": [{"main": {BINARY: "s3"}}],
    "binary-not-shared worker error": [
        {"shared": {BINARY: "filesystem"}},
        {"shared": {BINARY: "filesystem"}, "worker": {"volumes": ["other:/home/node/.n8n"]}},
        {"shared": {"N8N_EXECUTION_DATA_STORAGE_MODE": "filesystem"}},
    ],
    "secret-not-mounted worker error": [{"worker": {KEY: None, f"{KEY}_FILE": "/run/secrets/key"}}],
    "event-log-shared worker warning": [
        {"worker": {"volumes": HOME}},
        {
            "shared": {
                "volumes": ["logs:/logs"],
                "N8N_EVENTBUS_LOGWRITER_LOGFULLPATH": "/logs/a.log",
            }
        },
    ],
    "concurrency-overridden worker warning": [
        {"shared": {LIMIT: "20"}, "worker": {"command": "worker --concurrency 5"}}
    ],
    "concurrency-zero worker error": [
        {"worker": {LIMIT: "0"}},
        {"worker": {"command": "worker --concurrency=0"}},
    ],
    "concurrency-low worker note": [{"worker": {"command": "worker --concurrency=2"}}],
    "memory-limit worker warning": [
        {"worker": {"mem_limit": "256m"}},
        {"worker": {"mem_limit": "3e8"}},
        {"worker": {"mem_limit": "1g", "NODE_OPTIONS": "--max-old-space-size=4096"}},
    ],
    "short-stop-grace worker warning": [
        {"worker": {"stop_grace_period": None}},
        {"worker": {"QUEUE_WORKER_TIMEOUT": "120"}},
    ],
    "pools-exceed-connections db error": [
        {"shared": {"DB_POSTGRESDB_POOL_SIZE": "40"}},
        {"db": {"command": "-N 5"}},
    ],
    "pools-exceed-connections pool error": [make_pooler(MAX_CLIENT_CONN="5")],
    "pgbouncer-startup-parameter pool error": [
        make_pooler("2.7.4"),
        make_pooler("2.16.1", IGNORE_STARTUP_PARAMETERS="options"),
    ],
    "pgbouncer-pool pool error": [make_pooler(POOL_MODE="statement")],
    "pgbouncer-pool pool warning": [
        make_pooler(DEFAULT_POOL_SIZE="4"),
        make_pooler(shared={"DB_POSTGRESDB_SCHEMA": "n8n"}, POOL_MODE="transaction"),
    ],
    "server-on-loopback worker error": [
        {"shared": {"QUEUE_BULL_REDIS_HOST": None}},
        {"shared": {"DB_POSTGRESDB_HOST": "127.0.0.1"}},
    ],
    "server-not-there main error": [
        {"shared": {"QUEUE_BULL_REDIS_PORT": "6380"}, "redis": {"ports": ["127.0.0.1:6380:6379"]}},
        {"db": {"PGPORT": "5433"}},
    ],
    "server-not-there main warning": [{"shared": {"DB_POSTGRESDB_HOST": "postgres"}}],
    "server-off-network worker error": [
        {"worker": {"networks": ["back"]}},
        {"shared": {"networks": ["back"]}, "db": {"networks": ["back"]}},
    ],
    "redis-password-differs worker error": [
        {"worker": {"QUEUE_BULL_REDIS_PASSWORD": None}},
        {"worker": {"QUEUE_BULL_REDIS_PASSWORD": "old"}},
        {"worker": {"QUEUE_BULL_REDIS_PASSWORD": "old"}, "redis": None},
    ],
    "redis-no-password redis warning": [{"redis": {"command": None}}],
    "redis-published redis warning": [
        {"redis": {"ports": ["6379:6379"]}},
        {"redis": {"ports": ["6379-6380:6379-6380"]}},
        make_host_redis(f"{REDIS} --protected-mode yes"),
    ],
    "redis-published redis error": [
        {"redis": {"ports": [6379], "command": None}},
        make_host_redis(None),
        make_host_redis("redis-server --bind 127.0.0.1 10.0.0.5"),
        make_host_redis(None) | {"shared": {"network_mode": "host", "QUEUE_BULL_REDIS_HOST": None}},
    ],
    "redis-no-tls main warning": [{"shared": {"QUEUE_BULL_REDIS_HOST": "cache.example.com"}}],
    "redis-eviction redis error": [
        make_redis("--maxmemory 1gb --maxmemory-policy allkeys-lru"),
        make_redis("--maxmemory 1gb --maxmemory-policy volatile-ttl"),
    ],
    "redis-eviction redis warning": [make_redis("--maxmemory-policy volatile-ttl")],
    "redis-no-persistence redis warning": [
        make_redis("--appendonly no --save ''"),
        make_redis("", volumes=None),
        make_redis("", volumes=["queue:/var/lib/redis"]),
        make_redis("--dir /queue"),
    ],
    "redis-memory redis warning": [
        make_redis("--maxmemory 64mb"),
        make_redis("--maxmemory 2gb", mem_limit="1g"),
    ],
    "redis-drops-responses redis note": [{"shared": {OFFLOAD: "true"}}],
    "worker-health-off worker warning": [{"worker": {"QUEUE_HEALTH_CHECK_ACTIVE": None}}],
    "worker-health-off worker error": [
        {
            "worker": {
                "QUEUE_HEALTH_CHECK_ACTIVE": None,
                **make_healthcheck("localhost:5678/healthz"),
            }
        }
    ],
    "health-endpoint worker error": [
        {"worker": make_healthcheck("http://localhost:5678/health")},
        {
            "worker": {
                "QUEUE_HEALTH_CHECK_PORT": "5680",
                **make_healthcheck("http://localhost:5678/healthz"),
            }
        },
        {
            "worker": {
                "N8N_ENDPOINT_HEALTH": "up",
                **make_healthcheck("http://localhost:5678/healthz"),
            }
        },
    ],
    "health-port-clash worker error": [
        {"worker": {"QUEUE_HEALTH_CHECK_PORT": "5679"}},
        {"shared": {"network_mode": "host"}, "worker": ONE_REPLICA},
        {"worker": {"network_mode": "service:main"}},
    ],
    "runner-wrong-broker runner2 error": [
        make_runners(**{URI: "http://main:5679"}),
        make_runners(**{URI: None}),
        make_runners(**{URI: "http://worker2:5678"}),
    ],
    "runner-wrong-broker worker error": [make_runners({"N8N_RUNNERS_BROKER_LISTEN_ADDRESS": None})],
    "runner-missing worker2 error": [make_runners(**{URI: "http://worker:5679"})],
    "runner-missing worker error": [make_runners() | {"worker": {}}],
    "runner-missing main warning": [make_runners({"OFFLOAD_MANUAL_EXECUTIONS_TO_WORKERS": None})],
    "runner-token runner2 error": [
        make_runners(N8N_RUNNERS_AUTH_TOKEN="other"),
        make_runners(N8N_RUNNERS_AUTH_TOKEN=None),
    ],
    "runner-token worker error": [make_runners({"N8N_RUNNERS_AUTH_TOKEN": None})],
    "runner-version runner2 warning": [make_runners(image="n8nio/runners:2.30.0")],
    "webhook-url-differs worker warning": [
        {"worker": {"N8N_WEBHOOK_URL": "https://old.example.com/"}},
        {"shared": {"N8N_WEBHOOK_URL": None}, "main": {"N8N_HOST": "flows.example.com"}},
    ],
    "webhook-url-unset main note": [{"shared": {"N8N_WEBHOOK_URL": None}}],
    "response-offload worker error": [
        {"shared": OLD, "worker": {OFFLOAD: "true"}},
        {"shared": {OFFLOAD: "true", BINARY: "default"}},
    ],
    "response-offload worker warning": [{"main": {OFFLOAD: "true"}}],
    "webhook-routing main error": [
        {"main": DISABLE_MAIN},
        make_traefik("Host(`a.example`) && PathPrefix(`/hooks/`)", **DISABLE_MAIN),
    ],
    "webhook-routing hooks error": [make_traefik("Host(`a.example`) && PathPrefix(`/webhook`)")],
    "webhook-routing hooks warning": [make_traefik("Host(`a.example`) && PathPrefix(`/form/`)")],
    "unknown-setting worker warning": [
        {"worker": {name: "5"}}
        for name in (
            *("QUEUE_WORKER_CONCURRENCY", "N8N_DB_MAX_CONNECTIONS", "QUEUE_REDIS_PORT"),
            *("EXECUTION_TIMEOUT", "N8N_GRACEFULL_SHUTDOWN_TIMEOUT", "N8N_EXECUTIONS_TIMEOUT"),
            *("QUEUE_BULL_REDIS_DATABASE", "N8N_MULTI_MAIN_ENABLED", "N8N_SHUTDOWN_TIMEOUT"),
        )
    ]
    + [
        {"worker": {"command": f"worker {flag}"}}
        for flag in ("--concurency=20", "-concurrency 20", "concurrency=20", "--Concurrency=20")
    ]
    + [{"worker": {"command": "worker --concurrency=5", "QUEUE_WORKER_CONCURRENCY": "20"}}],
    "setting-not-in-version worker warning": [
        {"worker": {"QUEUE_WORKER_MAX_STALLED_COUNT": "3"}},
        {"shared": {"image": "n8nio/n8n:1.123.81"}},
    ],
    "setting-not-in-version worker note": [{"worker": {"N8N_RUNNERS_ENABLED": "true"}}],
    "invalid-value worker warning": [
        {"worker": {"N8N_METRICS": "yes"}},
        {"worker": {"N8N_METRICS": '"true"'}},
        {"worker": {"N8N_GRACEFUL_SHUTDOWN_TIMEOUT": "30s"}},
        {"worker": {"OFFLOAD_MANUAL_EXECUTIONS_TO_WORKERS": "1"}},
    ],
    "invalid-value worker error": [
        {"worker": {"EXECUTIONS_PROCESS": "own"}},
        {"shared": {"QUEUE_BULL_REDIS_HOST": "redis://:secret@redis:6379"}},
        {"worker": {"N8N_EVENTBUS_LOGWRITER_LOGFULLPATH": "worker.txt"}},
    ],
    "deprecated worker note": [{"worker": {"QUEUE_WORKER_TIMEOUT": "30"}}],
}
VALID = [
    {},
    REGULAR,
    {"worker": {"networks": ["default", "back"]}},
    make_redis("--dir /var/lib/redis", volumes=["queue:/var/lib/redis"]),
    make_redis("--port 6380") | {"shared": {"QUEUE_BULL_REDIS_PORT": "6380"}},
    {"shared": {"DB_POSTGRESDB_HOST": "shared", "external_links": ["shared"]}},
    make_host_redis(f"{REDIS} --bind 127.0.0.1 -::1 172.17.0.1"),
    {"worker": {"command": "worker --concurrency=20", "QUEUE_WORKER_CONCURRENCY": "20"}},
    make_runners(),
    make_runners(**{URI: "http://10.0.0.12:5679"}),
    make_pooler(),
    make_pooler(
        "2.8.4", OLD | {"image": "n8nio/n8n:2.8.4", "DB_POSTGRESDB_STATEMENT_TIMEOUT": "0"}
    ),
    make_pooler() | {"worker": {"DB_POSTGRESDB_HOST": "db"}},
    make_traefik("Host(`a.example`) && (PathPrefix(`/webhook/`) || PathPrefix(`/form/`))"),
    make_traefik("Host(`hooks.example`)", **DISABLE_MAIN),
    {"shared": OLD},
    {"shared": OLD, "worker": {"QUEUE_HEALTH_CHECK_PORT": "5679"}},
    {"shared": {"image": "n8nio/n8n@sha256:" + "a" * 64}},
    {"shared": {"image": "registry.example.com/acme/automation:7"}},
    {"shared": {"image": "acme/n8n:custom"}, "worker": {"command": "n8n worker"}},
    {"shared": {"image": "n8nio/n8n:3.0.0", "N8N_METRICSS": "true"}},
    {"worker": {"entrypoint": "/bin/sh", "command": ["-c", "sleep 5 && exec n8n worker"]}},
    {"worker": {"entrypoint": "/start.sh", "command": None}},
    {"worker": {"entrypoint": ["tini", "--", "/docker-entrypoint.sh"]}},
    {"worker": {"EXECUTIONS_MODE": None, KEY: '"the-key"'}},
    {"worker": {"QUEUE_BULL_REDIS_HOST": "cache"}, "redis": {"container_name": "cache"}},
    {"worker": {"QUEUE_BULL_REDIS_DB": "0", "N8N_METRICS": "", LIMIT: "20"}},
    {"worker": {"N8N_WEBHOOK_URL": None, "WEBHOOK_URL": "https://flows.example.com"}},
    {
        "worker": make_healthcheck(
            "http://localhost:$${QUEUE_HEALTH_CHECK_PORT:-5678}/healthz/readiness"
        )
    },
    {"worker": {"DB_PASSWORD": "x", "REDIS_HOST": "x", "N8N_ENV_FEAT_ANYTHING": "true"}},
    {"main": {"deploy": {"replicas": 2}, "N8N_MULTI_MAIN_SETUP_ENABLED": "true"}},
    {"seed": {"command": "import:workflow --input=/seed"}},
    {"seed": {"entrypoint": "/bin/sh", "command": ["-c", "n8n import:credentials --input=/a"]}},
    {"debug": {"profiles": ["debug"]}},
    {"n8n-backup": {"image": "acme/n8n-backup:1", "DB_POSTGRESDB_HOST": "db"}},
    {"cache": {"image": "redis:8", "ports": ["6380:6379"]}},
    make_redis("--maxmemory 512mb", ports=["127.0.0.1:6379:6379"]),
    {"redis": {"command": "redis-server /etc/redis/outside.conf"}},
    {
        "shared": {KEY: None, BINARY: "filesystem", "volumes": HOME},
        "worker": ONE_REPLICA,
        "worker2": {"command": "worker", "N8N_EVENTBUS_LOGWRITER_LOGBASENAME": "second"},
    },
    {
        "other": {"DB_POSTGRESDB_DATABASE": "other", "QUEUE_BULL_PREFIX": "other", KEY: "other"},
        "other-worker": {"command": "worker", "deploy": {"replicas": 2}}
        | {"DB_POSTGRESDB_DATABASE": "other", "QUEUE_BULL_PREFIX": "other", KEY: "other"},
    },
]
