from advisor.analysis.workflows.placement.verdict import evaluate_placement
from advisor.models.workflow import Activity, Medians
from tests.analysis.workflows.builders import (
    INSERT,
    SCHEDULE,
    SET,
    SLACK,
    make_ai,
    make_charge,
    make_hook,
    make_workflow,
    read_workflows,
)

NO = dict.fromkeys(["customers", "budget", "reviewed", "non-engineers"], False)


def evaluate_nodes(*nodes, activity=None, **user_answers):
    return evaluate_placement(
        read_workflows(make_workflow(*nodes)).workflows[0], activity, user_answers
    )


def test_a_thin_integration_stays_once_people_have_answered():
    assert evaluate_nodes(SCHEDULE, SET, SLACK).open_questions == [
        "customers",
        "budget",
        "reviewed",
    ]
    placement = evaluate_nodes(SCHEDULE, SET, SLACK, **NO)
    assert (placement.verdict, placement.open_questions) == ("keep", [])
    assert placement.nodes == placement.job_needs == []


def test_money_with_a_notice_is_split_and_nothing_need_be_asked():
    placement = evaluate_nodes(make_hook(), make_charge(), SET, INSERT, SLACK)
    assert (placement.verdict, placement.open_questions) == ("hybrid", [])
    assert placement.nodes == ["Charge", "Set", "Insert"]
    needs = " ".join(placement.job_needs)
    assert all(need in needs for need in ("status resource", "idempotency key", "transaction"))
    assert "budget" not in needs


def test_workflow_without_integrations_moves_unless_non_engineers_edit_it():
    nodes = make_hook(), make_ai("Agent", "agent"), INSERT
    assert evaluate_nodes(*nodes).open_questions == ["non-engineers"]
    placement = evaluate_nodes(*nodes, **NO)
    assert (placement.verdict, placement.nodes) == ("move", ["Hook", "Agent", "Insert"])
    assert len(placement.job_needs) == 5
    assert placement.get_value("caller-waits") and placement.get_value("agents")
    assert evaluate_nodes(*nodes, **NO | {"non-engineers": True}).verdict == "hybrid"


def test_a_measurement_can_be_overruled():
    assert evaluate_nodes(SCHEDULE, INSERT, **NO, database=False).verdict == "keep"


def test_history_answers_for_start_and_wait():
    def evaluate_timings(wait, start):
        activity = Activity(9, 0, Medians(9, 1, 1, 1, 0, wait, start, 2))
        return evaluate_nodes(make_hook(), SET, activity=activity, **NO)

    assert evaluate_timings(0.1, 48).verdict == "move"
    queued = evaluate_timings(30, 0.01)
    assert queued.verdict == "keep"
    assert queued.get_value("queued") and queued.get_value("caller-waits")
    assert not evaluate_timings(0.1, 0.01).fixes
