"""The names of the files and variables that a cutover adds to a deployment."""

POSTGRES_OVERLAY = "compose.postgres.yaml"
REDIS_OVERLAY = "compose.redis.yaml"
QUEUE_OVERLAY = "compose.queue.yaml"
OVERLAYS = (POSTGRES_OVERLAY, REDIS_OVERLAY, QUEUE_OVERLAY)
"""The overlay files that `write` generates, in the order of `-f`."""
POSTGRES_PASSWORD = "QUEUE_POSTGRES_PASSWORD"
REDIS_PASSWORD = "QUEUE_REDIS_PASSWORD"
RUNNERS_TOKEN = "QUEUE_RUNNERS_TOKEN"
OVERLAY_SECRETS = ("N8N_ENCRYPTION_KEY", POSTGRES_PASSWORD, REDIS_PASSWORD, RUNNERS_TOKEN)
"""The variables that the overlays take from the project's env file."""
ENV_FRAGMENT = "queue.env"
"""Variables that `write` generates for appending to another env file. It defines no process."""
EXPORT_DIRECTORY = "export"
"""The directory, under n8n's own, for the export of a migration to Postgres."""
