# Queue mode for n8n: 2 workers × 10, pools of 2.
# An addition to compose.yaml; needs Docker Compose 2.24.4 or later.
services:
  n8n:
    stop_grace_period: 45s
    environment:
      EXECUTIONS_MODE: queue
      OFFLOAD_MANUAL_EXECUTIONS_TO_WORKERS: 'true'
      QUEUE_HEALTH_CHECK_ACTIVE: 'true'
      DB_POSTGRESDB_POOL_SIZE: '2'
      N8N_ENCRYPTION_KEY: ${EXISTING_ENCRYPTION_KEY:?set it in .env}
      QUEUE_BULL_REDIS_HOST: n8n-redis
      QUEUE_BULL_REDIS_PASSWORD: ${QUEUE_REDIS_PASSWORD:?set it in .env}
      DB_TYPE: postgresdb
      DB_POSTGRESDB_HOST: n8n-postgres
      DB_POSTGRESDB_PORT: '5432'
      DB_POSTGRESDB_DATABASE: n8n
      DB_POSTGRESDB_USER: n8n
      DB_POSTGRESDB_PASSWORD: ${QUEUE_POSTGRES_PASSWORD:?set it in .env}
    depends_on:
      n8n-redis:
        condition: service_healthy
      n8n-postgres:
        condition: service_healthy

  n8n-redis:
    image: redis:8-alpine
    command: [redis-server, --requirepass, '${QUEUE_REDIS_PASSWORD:?set it in .env}', --appendonly, 'yes', --maxmemory-policy, noeviction]
    environment:
      REDISCLI_AUTH: ${QUEUE_REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 10s
      timeout: 5s
      retries: 5
    restart: unless-stopped
    volumes:
    - n8n-redis-data:/data

  n8n-postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=100]
    environment:
      POSTGRES_USER: n8n
      POSTGRES_PASSWORD: ${QUEUE_POSTGRES_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, n8n]
      interval: 10s
      timeout: 5s
      retries: 5
    restart: unless-stopped
    volumes:
    - n8n-postgres-data:/var/lib/postgresql/data

  n8n-worker:
    extends:
      file: compose.yaml
      service: n8n
    ports: !reset []
    stop_grace_period: 45s
    environment:
      EXECUTIONS_MODE: queue
      OFFLOAD_MANUAL_EXECUTIONS_TO_WORKERS: 'true'
      QUEUE_HEALTH_CHECK_ACTIVE: 'true'
      DB_POSTGRESDB_POOL_SIZE: '2'
      N8N_ENCRYPTION_KEY: ${EXISTING_ENCRYPTION_KEY:?set it in .env}
      QUEUE_BULL_REDIS_HOST: n8n-redis
      QUEUE_BULL_REDIS_PASSWORD: ${QUEUE_REDIS_PASSWORD:?set it in .env}
      DB_TYPE: postgresdb
      DB_POSTGRESDB_HOST: n8n-postgres
      DB_POSTGRESDB_PORT: '5432'
      DB_POSTGRESDB_DATABASE: n8n
      DB_POSTGRESDB_USER: n8n
      DB_POSTGRESDB_PASSWORD: ${QUEUE_POSTGRES_PASSWORD:?set it in .env}
      N8N_REINSTALL_MISSING_PACKAGES: 'true'
    depends_on:
      n8n:
        condition: service_started
    command: [worker, --concurrency=10]
    healthcheck:
      test: [CMD, wget, --spider, -q, 'http://127.0.0.1:5678/healthz/readiness']
      interval: 10s
      timeout: 5s
      retries: 5
      start_period: 2m
    image: n8nio/n8n:2.41.1
    restart: unless-stopped
    volumes:
    - /home/node/.n8n
    deploy:
      replicas: 2

volumes:
  n8n-redis-data: {}
  n8n-postgres-data: {}
