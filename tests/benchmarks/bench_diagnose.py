"""`diagnose` on a small and a large stack. The baseline is a SQL count by status.

EXECUTIONS=1000000 shortens the setup of the large table.
"""

import asyncio
import os
from contextlib import ExitStack, closing

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.diagnosis.runner import diagnose
from advisor.analysis.engine.context import Context
from tests.benchmarks.harness import (
    KEY_TARGET,
    Row,
    build_command,
    make_opener,
    run_timed_app,
    time_call,
    time_command,
    time_key,
    time_key_and_result,
)
from tests.bull import FakeProcess, add_jobs
from tests.lab.history import fill_history
from tests.lab.http_server import WebServer
from tests.lab.postgres import Postgres
from tests.lab.redis import Redis
from tests.lab.tables import create_tables
from tests.lab.tcp_proxy import TcpProxy

EXECUTIONS = int(os.environ.get("EXECUTIONS", "10000000"))
BY_STATUS = "SELECT status, count(*) FROM execution_entity GROUP BY status"
UNFINISHED = """
INSERT INTO execution_entity (status, "workflowId", "startedAt")
SELECT CASE WHEN n <= {0} THEN 'running' ELSE 'new' END, 'orders', CASE WHEN n <= {0} THEN now() END
FROM generate_series(1, {1}) n
"""
METRICS = 'n8n_version_info{version="v2.41.1"} 1\n' + 'n8n_other_total{a="b"} 1\n' * 1000


def run_benchmarks():
    for workers, jobs, stored in ((2, 10, 1000), (100, EXECUTIONS // 10, EXECUTIONS)):
        with ExitStack() as stack:
            yield from _time_stack(stack.enter_context, workers, jobs, stored)


def _time_stack(start, workers, jobs, stored):
    label = f"{workers} workers, {jobs:,} jobs waiting, {stored:,} executions"
    redis, tables = start(Redis()), create_tables(start(Postgres()).create_database())
    database, client, slots = tables.location, redis.create_client(), 10 * workers
    fill_history(tables, stored - jobs - slots)
    tables.execute(UNFINISHED.format(slots, slots + jobs))
    first = stored - jobs - slots + 1
    add_jobs(client, range(first + slots, stored + 1))
    client.set("bull:jobs:id", stored)
    web = start(
        WebServer(lambda get: (200, METRICS if "metrics" in get.path else '{"status":"ok"}'))
    )
    start(FakeProcess(redis, "main"))
    processes = [start(FakeProcess(redis, number=n, idle=False)) for n in range(workers)]

    def renew_jobs():
        client.delete("bull:jobs:active")
        for index, process in enumerate(processes):
            process.send_heartbeat()
            held = range(first + 10 * index, first + 10 * index + 10)
            add_jobs(client, held, state="active", age_s=300, holder=index)
        client.set("bull:jobs:id", stored)

    def time_diagnose(name, *args, redis_port=redis.port, postgres_port=database.port, runs=1):
        renew_jobs()
        urls = [
            "--redis",
            redis.build_url(port=redis_port),
            "--postgres",
            database.copy_with(port=postgres_port).url,
        ]
        timing = time_command(build_command("diagnose", *urls, *args), runs=runs)
        return Row(name, label, timing, target="≤ 5 s")

    renew_jobs()
    with closing(open_stack(TargetOptions(redis=redis.url, postgres=database.url))) as stack:
        samples = stack.take_samples(2.5)
        assert diagnose(Context(samples)).verdict == "slots-held"
        baseline = time_call(lambda: tables.execute(BY_STATUS))
        yield Row(
            "one probe of Redis and Postgres",
            label,
            time_call(stack.take_snapshot),
            "count by status",
            baseline,
        )
        yield Row("evaluate all causes", label, time_call(lambda: diagnose(Context(samples))))
    yield time_diagnose("diagnose (watches for 2.5 s)", runs=3)
    yield time_diagnose(
        "diagnose, each worker's URL too", *(f"--worker={web.url}/{n}" for n in range(workers))
    )
    slow = [start(TcpProxy(port, delay=0.1)).port for port in (redis.port, database.port)]
    yield time_diagnose("diagnose, 100 ms away", redis_port=slow[0], postgres_port=slow[1])
    yield time_diagnose("diagnose, Postgres hung", postgres_port=start(TcpProxy()).port)
    renew_jobs()
    servers = ("--redis", redis.url, "--postgres", database.url)
    watch = build_command("watch", "--for", "2s", "--every", "1s", *servers)
    yield Row("watch --for 2s", label, time_command(watch, runs=1))
    renew_jobs()
    yield from asyncio.run(_time_screen(servers, label))


async def _time_screen(servers, label):
    async with run_timed_app(*servers) as ui:
        await ui.wait_until(lambda: len(ui.app.session.poller.samples) > 1)
        name, key = "open the diagnose screen", make_opener(ui, "diagnose")
        rows = await time_key_and_result(ui, name, label, key, "slots-held", "its answer")
        return [*rows, Row("scroll it", label, await time_key(ui, "j"), target=KEY_TARGET)]
