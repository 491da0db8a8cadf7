"""The drills. The baselines are the underlying tools, with no guards or verification."""

import statistics
import tempfile
from pathlib import Path
from types import SimpleNamespace

from tests.benchmarks.harness import Row, Timing, build_command, time_command, time_commands
from tests.execution.fake_n8n import FakeN8n
from tests.lab.postgres import Postgres
from tests.lab.process import require_program
from tests.lab.profile import write_profile
from tests.lab.redis import Redis
from tests.lab.tables import create_tables

FILL = """
INSERT INTO workflow_entity (id, name, nodes)
SELECT n, 'Flow ' || n, to_json(repeat(md5(n::text), 200)) FROM generate_series(1, {workflows}) n;
INSERT INTO execution_entity (status, "workflowId", "startedAt", "stoppedAt")
SELECT 'success', n % {workflows} + 1, now(), now() FROM generate_series(1, {executions}) n;
INSERT INTO execution_data ("executionId", data)
SELECT id, repeat(md5(id::text), 30) FROM execution_entity;
"""
PEERS = {
    "plain": ["psql", "--quiet", "--single-transaction", "--file"],
    "custom": ["pg_restore", "--single-transaction"],
}


def run_benchmarks():
    with Postgres() as server, tempfile.TemporaryDirectory() as directory:
        for workflows, executions in ((10, 1000), (5000, 300_000)):
            source = create_tables(server.create_database())
            source.execute(FILL.format(workflows=workflows, executions=executions))
            size = f"{workflows:,} workflows, {executions:,} executions"
            for kind in PEERS:
                yield _time_restore(server, source, Path(directory, kind), size)
        yield from _time_load(server, Path(directory, "advisor.toml"))
    yield Row("drill workflows", "", time_command(build_command("drill", "workflows")))


def _time_restore(server, source, backup, size):
    source.location.run_tool("pg_dump", f"--format={backup.name}", "--file", backup)
    tool, *options = PEERS[backup.name]
    runs = []
    for _ in range(3):
        actual, reference = server.create_database(), server.create_database()
        drill = build_command("drill", "restore", backup, "--into", actual.name, *source.target)
        bare = [require_program(tool), "--dbname", reference.url, *options, backup]
        runs.append(time_commands(drill, bare, runs=1, exits=[0]))
        server.drop_database(actual)
        server.drop_database(reference)
    actual, reference = (
        Timing(statistics.median(run.seconds for run in side), max(run.peak_mib for run in side))
        for side in zip(*runs, strict=True)
    )
    return Row(f"drill restore, {backup.name}", size, actual, tool, reference)


def _time_load(server, profile):
    production = SimpleNamespace(
        profile={"postgres": create_tables(server.create_database()).location.url}
    )
    with Redis() as redis, FakeN8n(server.create_database(), redis) as staging:
        write_profile(profile, staging=staging, production=production)
        for calls in (20, 500):
            args = ["--stack=staging", f"--profile={profile}", f"--calls={calls}", "--yes"]
            url = f"{staging.url}/webhook/n8n-advisor-sleep?n=[1-{calls}]"
            curl = ["curl", "--silent", "--fail", "--parallel", "--parallel-max", 20, url]
            timing, baseline = time_commands(
                build_command("drill", "load", *args), curl, runs=3, exits=[0]
            )
            pace = "a burst is held to 100 calls a second"
            yield Row("drill load", f"{calls} calls to a fake n8n", timing, "curl", baseline, pace)
