from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.sizing.summary import summarize_history
from advisor.models.history import History
from advisor.models.unavailable import Unavailable
from advisor.sources.history import pages
from advisor.sources.recording import Recorder
from tests.lab.history import fill_history, generate_history
from tests.lab.postgres import PgBouncer
from tests.lab.tables import create_tables
from tests.lab.workflows import make_node
from tests.snapshots import make_snapshot

NOW = datetime.now(UTC).replace(microsecond=0)
HOUR, DAY = 3600, 86_400


@pytest.fixture(params=["postgres", "sqlite"])
def location(request, tmp_path):
    return (
        request.getfixturevalue("database") if request.param == "postgres" else tmp_path / "n8n é"
    )


@pytest.fixture
def tables(location):
    return create_tables(location)


def load_history(location, progress=lambda _: None):
    target = {"postgres": location.url} if hasattr(location, "url") else {"sqlite": location}
    return open_stack(TargetOptions(**target)).load_fact("history", progress)


def get_time_ago(seconds):
    return None if seconds is None else NOW - timedelta(seconds=seconds)


def make_row(at, seconds=2, waited=0, **columns):
    """A row created `at` seconds ago. None for `seconds` or `waited` leaves that time NULL."""
    started = None if waited is None else at - waited
    stopped = None if None in (started, seconds) else started - seconds
    times = {
        "createdAt": get_time_ago(at),
        "startedAt": get_time_ago(started),
        "stoppedAt": get_time_ago(stopped),
    }
    defaults = {"workflowId": "a", "mode": "webhook", "status": "success"}
    return defaults | times | {"deletedAt": None, "waitTill": None} | columns


def save_workflow(tables, identifier, *nodes):
    tables.insert("workflow_entity", {"id": identifier, "name": identifier, "nodes": list(nodes)})


def insert_insights(tables, *runs_at):
    rows = [
        {"metaId": 1, "type": 2, "value": runs, "timestamp": get_time_ago(at)}
        for runs, at in runs_at
    ]
    tables.insert("insights_raw", *rows)


@pytest.mark.parametrize("version", ["1", "2"])
def test_every_run_comes_back_across_pages(location, version, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_IDS", 700)
    stored = fill_history(create_tables(location, version, prefix="n8n_"), 3000)
    progress = []
    history = load_history(location, progress.append)
    for column in ("arrived", "waited", "ran", "mode", "failed"):
        assert (getattr(history.runs, column) == getattr(stored.runs, column)).all()
    names = [[source.workflows[at] for at in source.runs.workflow] for source in (history, stored)]
    assert names[0] == names[1]
    sizes = stored.runs.size if version == "2" else 0
    np.testing.assert_allclose(history.runs.size, sizes, atol=63)
    assert history.largest_json_bytes == (np.max(sizes) or None)
    assert (progress, progress[-1], len(progress)) == (sorted(progress), 1, 5)
    assert not (history.left_out or history.estimated or history.pruned or history.missing_ids)


def test_rows_out_of_order_are_sorted(tables, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_IDS", 2)
    tables.insert("execution_entity", *(make_row(at, at / 100) for at in (100, 500, 300, 400, 200)))
    assert load_history(tables.location).runs.ran.tolist() == [5000, 4000, 3000, 2000, 1000]


def test_only_what_takes_a_slot_is_counted(tables):
    tables.insert(
        "execution_entity",
        make_row(40 * DAY),
        *(make_row(500, mode=mode) for mode in ("webhook", "trigger", "chat", "error", "retry")),
        make_row(500, mode="integrated", workflowId="child"),
        make_row(500, mode="manual"),
        make_row(500, mode="cli"),
        make_row(500, None, status="running", deletedAt=get_time_ago(400)),
        make_row(500, None, None, status="canceled"),
    )
    history = load_history(tables.location)
    assert (len(history.runs), summarize_history(history).peak_concurrency) == (5, 5)
    assert (len(history.manual), history.sub_workflows) == (1, {"child": 1})
    assert history.left_out == {
        "deleted": 1,
        "sub-workflow runs": 1,
        "started outside the queue": 1,
        "never started": 1,
        "manual runs, which stay on main": 1,
    }


def test_crashed_and_orphaned_runs_take_their_workflows_median(tables):
    tables.insert(
        "execution_entity",
        make_row(3 * DAY, None, status="running"),
        make_row(2 * DAY, 3 * HOUR, status="crashed"),
        *(make_row(DAY - 100 * seconds, seconds) for seconds in (3, 4, 50)),
        make_row(900, 30, workflowId="other"),
    )
    history = load_history(tables.location)
    assert history.runs.ran.tolist() == [4000, 4000, 3000, 4000, 50_000, 30_000]
    assert history.estimated == {"crashed": 1, "still running": 1}
    assert summarize_history(history).peak_concurrency == 1


def test_a_backlog_is_load_but_is_not_running(tables):
    backlog = [make_row(60, None, None, status="new")] * 30
    tables.insert(
        "execution_entity", make_row(900, 7), make_row(100, None, status="running"), *backlog
    )
    history = load_history(tables.location)
    assert history.runs.ran[1] >= 100_000
    assert set(history.runs.ran[2:].tolist()) == {7000}
    assert history.estimated == {"still running": 1, "still queued": 30}
    assert summarize_history(history).peak_concurrency == 1


def test_time_suspended_in_a_wait_is_not_slot_time(tables):
    save_workflow(tables, "parks", make_node("Wait", "wait", 1.1, amount=1, unit="hours"))
    save_workflow(tables, "parent", make_node("Call", "executeWorkflow", 1.1, workflowId="parks"))
    save_workflow(tables, "polls", make_node("Wait", "wait", 1.1, amount=5))
    save_workflow(tables, "edited since")
    tables.insert(
        "execution_entity",
        *(make_row(DAY - at, HOUR, workflowId=key) for at, key in enumerate(["parks", "parent"])),
        make_row(DAY - 2, HOUR, workflowId="edited since"),
        make_row(DAY - 3, HOUR, workflowId="polls"),
        *[
            make_row(
                60, 3, workflowId="edited since", status="waiting", waitTill=get_time_ago(-HOUR)
            )
        ]
        * 2,
    )
    history = load_history(tables.location)
    assert history.runs.ran.tolist() == [3000, 3000, 3000, 3_600_000, 3000, 3000]
    assert history.estimated == {"parked in a Wait": 3}


def test_a_suspended_run_takes_the_time_of_its_nodes(tables):
    save_workflow(tables, "a", make_node("Approve", "wait", 1.1, resume="form"))
    tables.insert("execution_entity", make_row(DAY, HOUR), make_row(9000, HOUR), make_row(60, 1))
    nodes = [{"startTime": 1, "executionTime": ms} for ms in (120_000, 3000)]
    saved = [["text", {"executionTime": 999}, *nodes], "not JSON"]
    rows = ({"executionId": at, "data": data} for at, data in enumerate(saved, 1))
    tables.insert("execution_data", *rows)
    assert load_history(tables.location).runs.ran.tolist() == [123_000, 123_000, 1000]


def test_on_1x_a_wait_is_not_time_in_the_queue(location):
    tables = create_tables(location, "1")
    save_workflow(tables, "parks", make_node("Wait", "wait", 1.1, resume="webhook"))
    tables.insert(
        "execution_entity", make_row(DAY, 2, HOUR, workflowId="parks"), make_row(900, 2, 100)
    )
    assert load_history(location).runs.waited.tolist() == [0, 100_000]


def test_pruning_shows_despite_the_rows_that_it_spares(tables):
    retained = [make_row(2 * DAY - 600 * n, id=5000 + n) for n in range(200)]
    exempt = [make_row(20 * DAY, id=7), make_row(9 * DAY, id=900, status="waiting")]
    tables.insert("execution_entity", *exempt, *retained)
    tables.insert("execution_annotations", {"executionId": 7})
    insert_insights(tables, (4000, 10 * DAY), (10, DAY))
    summary = summarize_history(load_history(tables.location))
    assert (summary.executions, round(summary.days), summary.saved_share) == (200, 2, 1)
    assert "Pruning" in summary.truncations[0]
    assert (round(summary.per_day, -1), summary.per_day_source) == (400, "n8n's insights")


def test_insights_that_began_lately_do_not_lower_the_volume(tables):
    tables.insert(
        "execution_entity", *(make_row(2 * DAY - 600 * n, id=5000 + n) for n in range(200))
    )
    insert_insights(tables, (10, HOUR))
    assert round(summarize_history(load_history(tables.location)).per_day) >= 100


def test_a_new_or_unpruned_history_is_not_truncated(tables):
    rows = [make_row(60 * DAY - 3 * HOUR * n) for n in range(470)]
    tables.insert("execution_entity", *rows)
    summary = summarize_history(load_history(tables.location))
    assert (round(summary.days), summary.truncations, summary.insufficiency) == (30, (), None)


@pytest.mark.parametrize("insights", [True, False])
def test_unsaved_successes_make_the_history_insufficient(tables, insights):
    errors = [make_row(10 * DAY - HOUR * n, id=50 * (n + 1), status="error") for n in range(240)]
    tables.insert("execution_entity", *errors)
    if insights:
        insert_insights(tables, *((50, 10 * DAY - HOUR * n) for n in range(240)))
    summary = summarize_history(load_history(tables.location))
    assert summary.insufficiency == "only 2% of the runs were saved"
    assert len(summary.truncations) == 1
    assert summary.per_day == pytest.approx(1200, rel=0.02)


def test_an_empty_table_is_an_empty_history(tables):
    summary = summarize_history(load_history(tables.location))
    assert (summary.executions, summary.peak_concurrency, summary.truncations) == (0, 0, ())


def test_a_role_with_least_privilege_reads_through_pgbouncer(database, postgres_server, start):
    tables = create_tables(database, schema="My Schema")
    fill_history(tables, 300)
    tables.insert("execution_entity", make_row(DAY, HOUR))
    role = postgres_server.create_role()
    columns = 'id, "workflowId", mode, status, "createdAt", "startedAt", "stoppedAt", "waitTill"'
    tables.execute(
        f'GRANT USAGE ON SCHEMA "My Schema" TO {role}; '
        f'GRANT SELECT ({columns}, "deletedAt") ON execution_entity TO {role}; '
        f"GRANT SELECT (id, name) ON workflow_entity TO {role}"
    )
    history = load_history(start(PgBouncer(database.copy_with(user=role))).database)
    assert len(history.runs) == 301
    assert "time in a Wait may count as running" in summarize_history(history).caveats[0]


def test_workflows_whose_ids_share_a_hash_stay_apart(database):
    tables = create_tables(database)
    (colliding_ids,) = tables.execute(
        "SELECT min(n::text), max(n::text) FROM generate_series(1, 200000) n "
        "GROUP BY hashtextextended(n::text, 0) & 4294967295 HAVING count(*) = 2 LIMIT 1"
    )
    for workflow_id in colliding_ids:
        save_workflow(tables, workflow_id)
        tables.insert("execution_entity", make_row(100, workflowId=workflow_id))
    history = load_history(database)
    assert {history.workflows[at].id for at in history.runs.workflow} == set(colliding_ids)


def test_cancelling_leaves_the_database_usable(tables, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_IDS", 100)
    fill_history(tables, 500)
    with pytest.raises(ZeroDivisionError):
        load_history(tables.location, lambda _: 1 / 0)
    assert len(load_history(tables.location).runs) == 500


def test_a_database_without_n8n_gives_the_reason(database):
    assert "no n8n tables" in load_history(database).detail


def test_a_recording_carries_a_history(tmp_path):
    stored, path = generate_history(500), tmp_path / "look.n8nrec"
    with Recorder(path) as recorder:
        recorder.add_snapshot(make_snapshot())
        assert isinstance(open_stack(TargetOptions(replay=path)).load_fact("history"), Unavailable)
        recorder.write_fact("history", stored.to_bytes())
    history = open_stack(TargetOptions(replay=path)).load_fact("history")
    assert isinstance(history, History)
    assert summarize_history(history) == summarize_history(stored)
