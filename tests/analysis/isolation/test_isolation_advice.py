from datetime import UTC, datetime

import pytest

from advisor.analysis.engine.checks import run_check
from advisor.analysis.engine.context import Context
from advisor.analysis.isolation.comparison import compare_waits, compute_required_slots
from advisor.analysis.isolation.plan import RESOURCES, IsolationPlan, Resource
from advisor.analysis.isolation.quota import find_quota_overruns
from advisor.analysis.isolation.usage import compute_usage
from advisor.models.database import Database, Execution, Executions, Inventory
from advisor.models.history import MODES
from advisor.models.plan import Plan
from advisor.models.redis import Job, Queue, Redis, RedisServer
from advisor.models.snapshot import Snapshot
from tests.lab.history import make_history

NOW = datetime.now(UTC)
# Sixteen jobs of a minute arrive at once; then a lookup of a second, every ten seconds.
HISTORY = make_history(
    [0] * 16 + [10, 20, 30, 40],
    [60] * 16 + [1] * 4,
    workflow=[0] * 16 + [1] * 4,
    mode=[MODES.index("trigger")] * 16 + [MODES.index("webhook")] * 4,
)
IMPORT, LOOKUP = (workflow.id for workflow in HISTORY.workflows)
PLAN = IsolationPlan(
    slots={"interactive": 2, "recovery": 1, "bulk": 5},
    enforced_by="gate",
    workflows={"bulk": {IMPORT: "Import"}, "interactive": {LOOKUP: "Lookup"}},
    resources=dict.fromkeys(RESOURCES, Resource(limit="10", owner="platform")),
)
EIGHT_SLOTS = Plan(workers=2, concurrency=4)


def check_plan(plan, fleet=EIGHT_SLOTS):
    sections = {"isolation": plan if isinstance(plan, dict) else plan.to_section()}
    context = Context((Snapshot(taken_at=NOW),), history=HISTORY, plan=fleet, sections=sections)
    return run_check("isolation-plan-fits", context)


def test_a_plan_that_uses_every_slot_fits():
    result = check_plan(PLAN)
    assert (result.status, result.summary) == ("pass", "2 + 1 + 5 = 8 of 8 slots")


def test_one_slot_more_is_refused():
    result = check_plan(PLAN.copy_with(slots=PLAN.slots | {"bulk": 6}))
    assert (result.status, result.summary) == ("fail", "refused: 2 + 1 + 6 = 9 > 8 slots")


def test_the_accepted_fleet_overrides_fleet_slots():
    plan = PLAN.copy_with(fleet_slots=100)
    assert check_plan(plan, Plan(workers=1, concurrency=4)).status == "fail"
    assert check_plan(plan, None).status == "pass"
    assert check_plan(PLAN, None).status == "unknown"


def test_a_class_with_workflows_and_no_slot_fails():
    assert check_plan(PLAN.copy_with(slots={"bulk": 8})).status == "fail"


@pytest.mark.parametrize(
    ("plan", "omission"),
    [
        (PLAN.assign_class("unclassified", {IMPORT: ""}), "1 workflow is unclassified"),
        (PLAN.copy_with(enforced_by=None), "n8n does not"),
        (PLAN.copy_with(resources={}), "human review"),
    ],
)
def test_what_the_plan_lacks_is_a_warning(plan, omission):
    result = check_plan(plan)
    assert (result.status, omission in result.evidence[0]) == ("warn", True)


@pytest.mark.parametrize(
    "section",
    [
        {"slots": {"bulk": -1}},
        {"slot": {}},
        {"workflows": {"bulk": {"a": ""}, "recovery": {"a": ""}}},
    ],
)
def test_an_invalid_section_is_unknown(section):
    result = check_plan(section)
    assert (result.status, "sheets.isolation" in result.summary) == ("unknown", True)


def test_reserved_slots_spare_interactive_work_at_the_cost_of_bulk():
    interactive, bulk = compare_waits(PLAN, HISTORY, 8)
    # Shared, two waves of eight hold every slot for 120 s. Reserved, bulk takes four waves.
    assert (interactive.shared.max, interactive.reserved.max) == (110, 0)
    assert (bulk.shared.max, bulk.reserved.max) == (60, 180)


def test_an_unclassified_workflow_is_held_but_still_crowds_shared_slots():
    interactive, held = compare_waits(PLAN.assign_class("unclassified", {IMPORT: ""}), HISTORY, 8)
    assert (held.name, held.runs, held.reserved) == ("unclassified", 16, None)
    assert interactive.shared.max == 110


def test_the_slots_that_each_class_needs():
    assert compute_required_slots(PLAN, HISTORY) == {"interactive": 1, "bulk": 16}


def test_suggestions_follow_how_a_workflow_is_started_and_how_long_it_runs():
    modes = [MODES.index(mode) for mode in ("webhook", "trigger", "error", "webhook")]
    history = make_history([0] * 4, [90, 3, 2, 1], workflow=range(4), mode=modes)
    suggested = [workflow.suggested for workflow in compute_usage(history)]
    assert suggested == ["bulk", "bulk", "recovery", "interactive"]


def make_queue_snapshot(*workflows):
    jobs = tuple(Job(id=str(n), workflow_id=workflow) for n, workflow in enumerate(workflows))
    queue = Queue(active=len(jobs), active_jobs=jobs, last_job_id=99)
    server = RedisServer(version="7")
    redis = Redis(now=NOW, server=server, queues=(queue,), consumers=(), instances=())
    return Snapshot(taken_at=NOW, redis=redis)


def test_a_class_overruns_its_quota_only_above_it():
    sections = {"isolation": PLAN.to_section()}
    assert find_quota_overruns(sections, make_queue_snapshot(*[IMPORT] * 5, LOOKUP)) == []
    assert find_quota_overruns({}, make_queue_snapshot(*[IMPORT] * 6)) == []
    assert list(
        map(str, find_quota_overruns(sections, make_queue_snapshot(*[IMPORT] * 6, "new")))
    ) == [
        "bulk work holds 6 slots, and its allowance is 5: Import",
        "unclassified work holds 1 slot, and its allowance is 0: new",
    ]


def test_without_redis_running_rows_count_but_not_sub_workflows():
    rows = [
        Execution(id=n, workflow_id=LOOKUP, status="running", mode=mode)
        for n, mode in enumerate(["webhook"] * 3 + ["integrated"])
    ]
    executions = Executions(running=3, running_rows=rows)
    database = Database(
        engine="postgres", now=NOW, name="n8n", executions=executions, inventory=Inventory()
    )
    (overrun,) = find_quota_overruns(
        {"isolation": PLAN.to_section()}, Snapshot(taken_at=NOW, database=database)
    )
    assert (overrun.name, overrun.running) == ("interactive", 3)
