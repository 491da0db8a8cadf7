from contextlib import closing

import pytest

from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.actions.workflows import check_workflows
from advisor.models.unavailable import Unavailable
from advisor.models.workflow import Medians
from advisor.reports.workflows import build_activity_report
from advisor.sources.workflows import executions
from tests.analysis.workflows.builders import (
    CALLED,
    RETRY,
    SCHEDULE,
    SET,
    make_charge,
    make_workflow,
)
from tests.lab.faulty_workflows import build_two_branches, make_merge
from tests.lab.tables import create_tables
from tests.lab.workflows import make_node
from tests.sources.workflows.stored import CREATED, make_merge_run, store_runs, store_workflow

PAIRING = build_two_branches("pairing", "Pairing", "p", [make_merge("Merge", 3.2)], 5, 3)
ALARM = make_workflow(make_node("On error", "errorTrigger", 1), id="alarm")


@pytest.fixture(params=["postgres", "sqlite"])
def location(request, tmp_path):
    return request.getfixturevalue("database") if request.param == "postgres" else tmp_path / "db"


@pytest.fixture
def tables(location):
    return create_tables(location)


def load_workflows(location):
    request = (
        TargetOptions(postgres=location.url)
        if hasattr(location, "url")
        else TargetOptions(sqlite=location)
    )
    with closing(open_stack(request)) as stack:
        return stack.load_fact("workflows")


def list_problems(location):
    findings = check_workflows(load_workflows(location)).findings
    return [(finding.rule, finding.message) for finding in findings if finding.severity != "note"]


def test_the_published_version_counts_and_not_the_draft(tables):
    for name, published, draft in (
        ("a", make_charge() | RETRY, SET),
        ("b", SET, make_charge() | RETRY),
    ):
        store_workflow(
            tables,
            make_workflow(SCHEDULE, published, id=name),
            draft=make_workflow(SCHEDULE, draft, id=name),
        )
    store_workflow(
        tables, make_workflow(SCHEDULE, make_charge() | RETRY, id="off"), published=False
    )
    store_workflow(
        tables, make_workflow(SCHEDULE, make_charge() | RETRY, id="old"), isArchived=True
    )
    assert [message[:6] for _, message in list_problems(tables.location)] == ['In "A"']


def test_a_version_still_being_published_does_not_count_yet(tables):
    store_workflow(tables, make_workflow(SCHEDULE, make_charge() | RETRY))
    tables.insert(
        "workflow_published_version", {"workflowId": "main", "publishedVersionId": "v-main"}
    )
    tables.execute("""UPDATE workflow_entity SET "activeVersionId" = 'newer'""")
    assert len(list_problems(tables.location)) == 1


@pytest.mark.parametrize(
    ("version", "causes"), [("2", ["unpublished", "does not exist"]), ("1", ["does not exist"])]
)
def test_only_n8n_1_runs_an_unpublished_error_workflow(location, version, causes):
    tables = create_tables(location, version)
    store_workflow(tables, ALARM, published=False)
    store_workflow(tables, make_workflow(SCHEDULE, SET, id="a", errorWorkflow="alarm"))
    store_workflow(tables, make_workflow(SCHEDULE, SET, id="b", errorWorkflow="deleted"))
    for cause, (_, message) in zip(causes, list_problems(location), strict=True):
        assert cause in message


def test_a_database_from_before_published_versions(location):
    tables = create_tables(location, "1")
    store_workflow(tables, make_workflow(CALLED, make_charge() | RETRY), published=False)
    tables.execute('ALTER TABLE workflow_entity DROP COLUMN "activeVersionId"')
    assert [rule for rule, _ in list_problems(location)] == ["retry-repeats-write"]


def test_every_page_is_read_and_a_damaged_workflow_is_named(tables, monkeypatch):
    monkeypatch.setattr("advisor.sources.workflows.live._PAGE_SIZE", 2)
    for name in ("a", "B", "c", "D"):
        store_workflow(tables, make_workflow(SCHEDULE, id=name))
    store_workflow(tables, make_workflow(SCHEDULE, id="bad") | {"nodes": [1]})
    result = check_workflows(load_workflows(tables.location))
    assert (
        result.workflow_count == 4 and '"Bad" is not a valid workflow' in result.coverage_notes[0]
    )


def test_the_loss_is_counted(tables):
    store_workflow(tables, PAIRING)
    store_runs(
        tables,
        PAIRING,
        [make_merge_run(9, 1), *[make_merge_run(4, 4)] * 159, *[make_merge_run(5, 3)] * 41],
    )
    store_runs(tables, PAIRING, [make_merge_run(7, 1)], mode="manual")
    store_runs(tables, PAIRING, [make_merge_run(7, 1)], deletedAt=CREATED)
    [(_, message)] = list_problems(tables.location)
    assert (
        "got 5 and 3 items and passed on 3; it dropped 82 items in 41 of its last 200 runs"
        in message
    )
    assert "201, 200, 199" in message
    workflows = load_workflows(tables.location)
    assert workflows.executions.by_workflow["pairing"].medians == Medians(
        200, 1, 4, 4, 0, 2, 0.5, 1
    )
    assert b"payload-marker" not in workflows.to_bytes()


def test_runs_of_an_earlier_kind_of_merge_prove_nothing(tables):
    store_workflow(tables, PAIRING)
    earlier = build_two_branches(
        "pairing", "Pairing", "p", [make_merge("Merge", 3.2, combineBy="combineByFields")], 5, 3
    )
    store_runs(tables, earlier, [make_merge_run(5, 3)])
    assert list_problems(tables.location) == []


def test_skipped_runs_are_reported(tables, monkeypatch):
    monkeypatch.setattr(executions, "MAX_RUN_BYTES", 5000)
    monkeypatch.setattr(executions, "MAX_RUNS", 6)
    store_workflow(tables, PAIRING)
    even = make_merge_run(1, 1)
    store_runs(
        tables,
        PAIRING,
        [even, even, None, make_merge_run(500, 1), "[{}]", "not json", '[{"resultData":"0"}]'],
    )
    counted = load_workflows(tables.location).executions
    assert counted.read == 1
    assert counted.skipped == {
        "past the limit of 6 runs": 1,
        "whose data is not in the database": 1,
        "larger than 4.9 KiB": 1,
        "in a layout that is not known": 2,
        "in which no node ran": 1,
    }


def test_reading_stops_at_the_limit_in_bytes(tables, monkeypatch):
    monkeypatch.setattr(executions, "_PAGE_BYTES", 5000)
    monkeypatch.setattr(executions, "MAX_BYTES", 30_000)
    store_workflow(tables, PAIRING)
    store_runs(tables, PAIRING, [make_merge_run(5, 3)] * 100)
    counted = load_workflows(tables.location).executions
    assert 0 < counted.bytes_read <= 30_000
    assert counted.read + counted.skipped["past the limit of 29.3 KiB"] == 100


def test_a_user_who_may_not_read_payloads_still_gets_the_rules(database, postgres_server):
    tables = create_tables(database)
    store_workflow(tables, PAIRING)
    store_runs(tables, PAIRING, [make_merge_run(5, 3)])
    role = postgres_server.create_role("no_payloads")
    tables.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    tables.execute(f"REVOKE ALL ON execution_data FROM {role}")
    result = check_workflows(load_workflows(database.copy_with(user=role)))
    assert result.workflow_count == 1 and "may not read execution_data" in result.coverage_notes[0]


def test_a_report_with_no_execution_gives_the_reason(tables):
    assert (
        "holds no finished" in build_activity_report(load_workflows(tables.location)).blocks[0].text
    )
    store_runs(tables, PAIRING, [make_merge_run(5, 3)])
    report = build_activity_report(load_workflows(tables.location))
    assert report.status == "unknown" and "is of a published workflow" in report.blocks[0].text


def test_no_database_is_a_reason_and_not_an_empty_set(database):
    assert isinstance(load_workflows(database), Unavailable)
