"""A real Postgres, its databases, and PgBouncer in front of it."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
from dataclasses import dataclass, replace
from urllib.parse import quote

import psycopg
from psycopg import sql

from tests.lab.process import (
    LOOPBACK,
    Process,
    Server,
    find_free_port,
    get_user_options,
    require_program,
)

PASSWORD = "lab-pg-Secret-71"
NO_DURABILITY = {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}


@dataclass(frozen=True)
class Database:
    """Connection parameters. `copy_with(...)` changes the role, port or name."""

    port: int
    name: str = "postgres"
    user: str = "postgres"
    password: str = PASSWORD
    host: str = LOOPBACK

    copy_with = replace

    @property
    def url(self):
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}"
        return f"postgresql://{login}@{self.host}:{self.port}/{quote(self.name, safe='')}"

    @property
    def env(self):
        """The equivalent n8n variables."""
        return {
            "DB_TYPE": "postgresdb",
            "DB_POSTGRESDB_HOST": self.host,
            "DB_POSTGRESDB_PORT": str(self.port),
            "DB_POSTGRESDB_DATABASE": self.name,
            "DB_POSTGRESDB_USER": self.user,
            "DB_POSTGRESDB_PASSWORD": self.password,
        }

    def connect(self, **options):
        return psycopg.connect(self.url, **{"autocommit": True, **options})

    def execute(self, statement, parameters=None):
        """Runs on a new connection, and returns the rows, if any."""
        with self.connect() as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []

    def fetch_value(self, statement, parameters=None):
        return self.execute(statement, parameters)[0][0]

    def run_tool(self, name, *arguments):
        """Runs pg_dump, psql or pg_restore on it."""
        command = [require_program(name), "--dbname", self.url, *arguments]
        return subprocess.run(command, check=True, capture_output=True).stdout

    def is_reachable(self):
        with contextlib.suppress(psycopg.OperationalError), self.connect():
            return True
        return False


class Postgres(Server):
    """Keyword arguments are server settings, such as `max_connections=12`."""

    _suspended_pids = ()
    stop_signal = signal.SIGINT  # Postgres's fast shutdown

    def __init__(self, **settings):
        self.port = find_free_port()
        self.settings = {**NO_DURABILITY, "shared_buffers": "64MB", **settings}
        self.admin = Database(self.port)
        self._numbers = itertools.count(1)

    def prepare(self):
        (self.directory / "password").write_text(PASSWORD)
        _chown_directory(self.directory)
        options = "-D data -U postgres -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [require_program("initdb"), *options.split(), "--pwfile", "password"],
            cwd=self.directory,
            check=True,
            capture_output=True,
            **get_user_options(),
        )

    def start(self):
        settings = {"listen_addresses": LOOPBACK, "unix_socket_directories": "", **self.settings}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        self.process = Process(
            [require_program("postgres"), "-D", "data", "-p", self.port, *flags],
            self.directory / "log",
            cwd=self.directory,
            **get_user_options(),
        )
        self.process.wait_for(self.admin.is_reachable, "Postgres is ready")

    def freeze(self):
        """Each backend has its own process group, so a signal to the server does not reach it."""
        others = "SELECT pid FROM pg_stat_activity WHERE datid > 0 AND pid <> pg_backend_pid()"
        self._suspended_pids = [pid for (pid,) in self.admin.execute(others)]
        super().freeze()
        self._signal_backends(signal.SIGSTOP)

    def thaw(self):
        self._signal_backends(signal.SIGCONT)
        self._suspended_pids = ()
        super().thaw()

    def _signal_backends(self, number):
        for pid in self._suspended_pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def discard(self):
        self._signal_backends(signal.SIGCONT)
        if self.process:
            self.process.stop(signal.SIGQUIT)  # unlike SIGKILL, it frees the shared memory

    def create_database(self, name=None, owner="postgres"):
        name = name or f"test_{next(self._numbers)}"
        create = sql.SQL("CREATE DATABASE {} OWNER {}")
        self.admin.execute(create.format(sql.Identifier(name), sql.Identifier(owner)))
        return self.admin.copy_with(name=name)

    def drop_database(self, database):
        drop = sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)")
        self.admin.execute(drop.format(sql.Identifier(database.name)))

    def create_role(self, name=None):
        """An ordinary role that can log in with the lab's password."""
        name = name or f"role_{next(self._numbers)}"
        create = sql.SQL("CREATE ROLE {} LOGIN PASSWORD {}")
        self.admin.execute(create.format(sql.Identifier(name), PASSWORD))
        return name


class PgBouncer(Server):
    """In front of `upstream`. Connect through `.database`; keyword arguments are its settings."""

    def __init__(self, upstream, **settings):
        self.upstream = upstream
        self.database = upstream.copy_with(port=find_free_port())
        self.settings = {
            "listen_addr": LOOPBACK,
            "listen_port": self.database.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "admin_users": upstream.user,
            "pool_mode": "transaction",
            **settings,
        }

    def prepare(self):
        upstream = self.upstream
        lines = ["[databases]", f"* = host={upstream.host} port={upstream.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in self.settings.items()]
        (self.directory / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (self.directory / "users").write_text(f'"{upstream.user}" "{upstream.password}"\n')
        _chown_directory(self.directory)

    def start(self):
        command = [require_program("pgbouncer"), "pgbouncer.ini"]
        self.process = Process(
            command, self.directory / "log", cwd=self.directory, **get_user_options()
        )
        self.process.wait_for(self.database.is_reachable, "PgBouncer is ready")


def _chown_directory(directory):
    if os.geteuid() == 0:
        for path in [directory, *directory.iterdir()]:
            shutil.chown(path, get_user_options()["user"])
