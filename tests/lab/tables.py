"""n8n's tables without n8n, in a Postgres `Database` or in the SQLite file at a path."""

import contextlib
import json
import sqlite3
from datetime import UTC, datetime
from pathlib import Path

from tests.lab.postgres import Database

TYPES = {
    "postgres": {
        "serial": "serial PRIMARY KEY",
        "time": "timestamptz(3)",
        "now": "CURRENT_TIMESTAMP(3)",
        "json": "json",
    },
    "sqlite": {
        "serial": "integer PRIMARY KEY AUTOINCREMENT",
        "time": "datetime(3)",
        "now": "(STRFTIME('%Y-%m-%d %H:%M:%f', 'NOW'))",
        "json": "text",
    },
}


def create_tables(location, version="2", schema="public", prefix=""):
    tables = Tables(location, schema, prefix)
    tags = {tables.engine, f"{version[0]}.x"}
    lines = Path(__file__).with_suffix(".sql").read_text().splitlines()
    selected = [line for line in lines if set(line.partition(" -- ")[2].split()) <= tags]
    script = "\n".join(selected).format(prefix=prefix, **TYPES[tables.engine])
    with tables.connect() as connection:
        if tables.engine == "postgres":
            connection.execute(f'CREATE SCHEMA IF NOT EXISTS "{schema}"; {script}')
        else:
            journal = "WAL" if "2.x" in tags else "DELETE"
            connection.executescript(f"PRAGMA journal_mode = {journal}; {script}")
    return tables


class Tables:
    def __init__(self, location, schema="public", prefix=""):
        self.location, self.schema, self.prefix = location, schema, prefix
        self.engine = "postgres" if isinstance(location, Database) else "sqlite"

    @property
    def target(self):
        """TARGET arguments for the command line."""
        return [f"--{self.engine}", str(getattr(self.location, "url", self.location))]

    def connect(self):
        if self.engine == "postgres":
            connection = self.location.connect()
            connection.execute(f'SET search_path = "{self.schema}"')
            return connection
        connection = sqlite3.connect(self.location, autocommit=True)
        connection.execute("PRAGMA synchronous = OFF")
        return contextlib.closing(connection)

    def execute(self, statement):
        with self.connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def insert(self, table, *rows):
        """Rows are dicts with the same keys. Times and JSON are stored as n8n stores them."""
        columns = ", ".join(f'"{name}"' for name in rows[0])
        placeholders = ", ".join(["%s" if self.engine == "postgres" else "?"] * len(rows[0]))
        statement = f"INSERT INTO {self.prefix}{table} ({columns}) VALUES ({placeholders})"
        values = ([self._encode_value(row[name]) for name in rows[0]] for row in rows)
        with self.connect() as connection:
            connection.execute("BEGIN")
            connection.cursor().executemany(statement, values)
            connection.execute("COMMIT")

    def _encode_value(self, value):
        if isinstance(value, dict | list):
            return json.dumps(value)
        if isinstance(value, datetime) and self.engine == "sqlite":
            return value.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "milliseconds")
        return value
