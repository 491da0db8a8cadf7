"""A real Redis, alone or as a Cluster."""

import contextlib
import subprocess
from urllib.parse import quote

import redis

from tests.lab.process import LOOPBACK, Process, Server, find_free_port, require_program, wait_until


class Redis(Server):
    """`config` is lines of redis.conf; `users` maps an ACL user to its rules."""

    def __init__(self, *, password=None, users=None, tls=False, ipv6=False, config=()):
        self.password, self.users, self.tls, self.config = password, users or {}, tls, config
        self.host = "::1" if ipv6 else LOOPBACK
        self.port = find_free_port()

    @property
    def url(self):
        return self.build_url(password=self.password)

    def build_url(self, user="", password=None, db=0, port=None):
        login = f"{user}:{quote(password, safe='')}@" if password else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"redis{'s' * self.tls}://{login}{host}:{port or self.port}/{db}"

    @property
    def certificate(self):
        """With `tls`, the self-signed certificate that a client has to trust."""
        return self.directory / "redis.crt"

    def create_client(self, db=0, **options):
        trust = {"ssl_ca_certs": str(self.certificate)} if self.tls else {}
        return redis.Redis.from_url(
            self.build_url(password=self.password, db=db),
            **{"decode_responses": True, **trust, **options},
        )

    def prepare(self):
        lines = [f"bind {self.host}", f"dir {self.directory}", 'save ""']
        lines += self._prepare_tls() if self.tls else [f"port {self.port}"]
        if self.password:
            lines.append(f'requirepass "{self.password}"')
        lines += [f"user {name} on {rules}" for name, rules in self.users.items()]
        (self.directory / "redis.conf").write_text("\n".join([*lines, *self.config]) + "\n")

    def _prepare_tls(self):
        key = self.directory / "redis.key"
        request = (
            "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 "
            "-subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1"
        )
        subprocess.run(
            [
                require_program("openssl"),
                *request.split(),
                "-keyout",
                key,
                "-out",
                self.certificate,
            ],
            check=True,
            capture_output=True,
        )
        return [
            "port 0",
            f"tls-port {self.port}",
            f"tls-cert-file {self.certificate}",
            f"tls-key-file {key}",
            "tls-auth-clients no",
        ]

    def start(self):
        log = self.directory / "log"
        log.unlink(missing_ok=True)
        self.process = Process(
            [require_program("redis-server"), self.directory / "redis.conf"], log
        )
        self.process.wait_for(lambda: "Ready to accept" in self.read_log(), "Redis is ready")


class RedisCluster:
    """Three primaries that share the slots."""

    def __init__(self, **options):
        self.nodes = [
            Redis(config=["cluster-enabled yes", f"cluster-port {bus}"], **options)
            for bus in (find_free_port() for _ in range(3))
        ]
        self.url = self.nodes[0].url
        self.addresses = ",".join(f"{node.host}:{node.port}" for node in self.nodes)

    def create_client(self):
        return redis.RedisCluster.from_url(self.url, decode_responses=True)

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(node).create_client() for node in self.nodes]
            bounds = [0, 5461, 10923, 16384]
            for index, client in enumerate(clients):
                stack.callback(client.close)
                slots = bounds[index], bounds[index + 1] - 1
                client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
                client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
                for node, earlier in zip(self.nodes, clients[:index], strict=False):
                    bus = earlier.config_get("cluster-port")["cluster-port"]
                    client.execute_command("CLUSTER", "MEET", node.host, node.port, bus)
            wait_until(lambda: all(map(_is_cluster_ready, clients)), "the Cluster to form")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


def _is_cluster_ready(client):
    return client.execute_command("CLUSTER INFO")["cluster_state"] == "ok"
