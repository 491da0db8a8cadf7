"""Servers and tunnels for the tests of a stack's identity."""

import subprocess
from contextlib import closing

from advisor.actions.identify import identify_stack
from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from tests.lab.postgres import Postgres
from tests.lab.process import get_user_options, require_program, wait_until
from tests.lab.redis import Redis


def identify_target(**target):
    with closing(open_stack(TargetOptions(**target))) as stack:
        return identify_stack(stack, stack.take_snapshot())


def wait_for_uptime(*servers):
    """Start times have a resolution of 1 s, so an overlap is provable only after 2 s."""
    for server in servers:
        wait_until(lambda server=server: _get_uptime(server) >= 2, "an uptime of 2 s")


def start_redis_pair(start):
    servers = start(Redis()), start(Redis())
    wait_for_uptime(*servers)
    return servers


def retarget_proxy(proxy, server):
    """Forwards the proxy's local port to `server`."""
    proxy.drop()
    proxy.target_port = server.port
    proxy.resume()


class PostgresClone(Postgres):
    """A physical copy of `source`, with its system identifier."""

    def __init__(self, source):
        super().__init__()
        self._source = source

    def prepare(self):
        self.directory.chmod(0o777)
        command = [require_program("pg_basebackup"), "-D", "data", "--no-sync", "--checkpoint=fast"]
        subprocess.run(
            [*command, "--dbname", self._source.admin.url],
            cwd=self.directory,
            check=True,
            capture_output=True,
            **get_user_options(),
        )


def _get_uptime(server):
    if isinstance(server, Postgres):
        return server.admin.fetch_value(
            "SELECT extract(epoch FROM now() - pg_postmaster_start_time())"
        )
    with server.create_client() as client:
        return client.info()["uptime_in_seconds"]
