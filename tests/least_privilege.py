"""The Postgres role and the Redis user, exactly as docs/connecting.md gives them."""

import re
from pathlib import Path

PASSWORD = "reader-Secret-29"
_PAGE = Path(__file__).parents[1] / "docs/connecting.md"


def _read_code_block(language):
    return re.search(rf"```{language}\n(.*?)```", _PAGE.read_text(), re.DOTALL)[1]


def create_postgres_reader(database):
    """`database` must connect as a superuser."""
    create, grants = _read_code_block("sql").split("\n", 1)
    if not database.execute("SELECT 1 FROM pg_roles WHERE rolname = 'advisor'"):
        database.execute(f"{create} ALTER ROLE advisor PASSWORD '{PASSWORD}'")
    database.execute(grants)
    return database.copy_with(user="advisor", password=PASSWORD)


def create_redis_reader(redis):
    with redis.create_client() as client:
        client.execute_command(*_read_code_block("redis").replace("PASSWORD", PASSWORD).split())
    return redis.build_url("advisor", PASSWORD)
