import pytest

from advisor.analysis.worksheet.answer import SourcedAnswer
from advisor.analysis.worksheet.decide import evaluate_answers
from advisor.analysis.worksheet.next_steps import list_next_steps, list_required_procedures
from advisor.analysis.worksheet.recommendations import list_recommendations
from advisor.analysis.worksheet.rules import RULES
from advisor.procedures.library import load_procedures
from advisor.tui.screen_registry import SCREENS
from tests.analysis.worksheet.cases import (
    HEALTHY,
    OVERLOADED,
    QUEUED,
    make_answers,
    make_context,
    omit_answers,
)

SLOW_EDITOR = HEALTHY | {"editor": "under-load", "peak": 30}
# The answers, the verdict id, and text expected in the recommendations.
CASES = {
    "healthy": (HEALTHY, "stay-regular", "Keep one process"),
    "busy under a cap": (HEALTHY | {"cap": 20, "volume": 90_000}, "stay-regular", "Keep one"),
    "a slow workflow alone": (HEALTHY | {"one-workflow": True}, "stay-regular", "Profile"),
    "a one-off": (OVERLOADED | {"real-traffic": False}, "stay-regular", "Keep one"),
    "no time": (OVERLOADED | {"ops-hours": 1}, "stay-regular", "n8n Cloud"),
    "no time and no cap": (
        SLOW_EDITOR | {"peak": 60, "cpu": "n8n", "ops-hours": 0},
        "stay-regular",
        "LIMIT=30",
    ),
    "volume and no cap": (HEALTHY | {"volume": 500}, "cap-first", "LIMIT=10"),
    "bursts and no cap": (HEALTHY | {"peak": 35}, "cap-first", "LIMIT=35"),
    "strain and no cap": (SLOW_EDITOR | {"cpu": "n8n"}, "cap-first", "LIMIT=15"),
    "one symptom at a high peak": (SLOW_EDITOR | {"peak": 80}, "cap-first", "LIMIT=40"),
    "a cap that never engaged": (SLOW_EDITOR | {"cap": 100}, "cap-first", "LIMIT=15"),
    "a cap that is too tight": (HEALTHY | {"cap": 4, "waits": True}, "cap-first", "LIMIT=8"),
    "slow at a low cap": (OVERLOADED | {"cap": 5, "peak": 5}, "bigger-box", "faster cores"),
    "pinned by few runs": (HEALTHY | {"cpu": "n8n", "peak": 2}, "bigger-box", "faster cores"),
    "slow when idle": (OVERLOADED | {"editor": "always"}, "bigger-box", "swapping"),
    "hot Postgres": (OVERLOADED | {"cpu": "database"}, "bigger-box", "faster disks"),
    "main pinned beside workers": (QUEUED | {"cpu": "n8n"}, "bigger-box", "OFFLOAD_MANUAL"),
    "one workflow": (OVERLOADED | {"one-workflow": True}, "fix-workflow", "Profile"),
    "one slow call": (HEALTHY | {"replies": "always"}, "fix-workflow", "answer at once"),
    "one large run": (OVERLOADED | {"memory": "one-run"}, "fix-workflow", "batches"),
    "one hot worker": (QUEUED | {"waits": True, "deep-trees": True}, "fix-workflow", "Flatten"),
    "overloaded SQLite": (OVERLOADED | {"database": "sqlite"}, "postgres-first", "a week"),
    "hot SQLite": (
        HEALTHY | {"database": "sqlite", "cpu": "database"},
        "postgres-first",
        "export:",
    ),
    "a queue on SQLite": (QUEUED | {"database": "sqlite"}, "postgres-first", "export:entities"),
    "overloaded": (OVERLOADED, "queue-mode", "Size the fleet"),
    "only waits are left": (HEALTHY | {"cap": 20, "waits": True}, "queue-mode", "cheaper test"),
    "no cap fits": (HEALTHY | {"cap": 8, "cap-starves": True}, "queue-mode", "Size the fleet"),
    "two symptoms at a high peak": (SLOW_EDITOR | {"peak": 41, "cpu": "n8n"}, "queue-mode", "Size"),
    "intake too": (SLOW_EDITOR | {"cap": 40, "ingress": True}, "queue-mode", "once the workers"),
    "restarts alone": (HEALTHY | {"restarts": True}, "queue-mode", "GRACEFUL_SHUTDOWN"),
    "trees while switching": (OVERLOADED | {"deep-trees": True}, "queue-mode", "Flatten"),
    "a healthy queue": (QUEUED, "queue-mode", "Keep the fleet"),
    "a queue that waits": (QUEUED | {"waits": True}, "queue-mode", "n8n-advisor diagnose"),
    "intake beside workers": (QUEUED | {"ingress": True}, "webhook-processors", "/form-waiting"),
    "no owner": (OVERLOADED | {"owner": "nobody"}, "not-ready", "a bigger box"),
    "no drill": (OVERLOADED | {"restored": False}, "not-ready", "drill restore"),
    "two mains": (OVERLOADED | {"two-mains": True}, "not-ready", "Stop the second"),
    "an unowned queue": (QUEUED | {"owner": "nobody"}, "not-ready", "Name who"),
    "Cloud": (OVERLOADED | {"hosting": "cloud"}, "cloud-plan", "Enterprise"),
}


def get_verdict_id(answers):
    verdict = evaluate_answers(make_answers(answers)).verdict
    return verdict and verdict.id


@pytest.mark.parametrize(("answers", "verdict", "expected_text"), CASES.values(), ids=CASES)
def test_verdict_and_recommendations(answers, verdict, expected_text):
    assessment = evaluate_answers(make_answers(answers))
    assert assessment.verdict.id == verdict
    recommendations = list_recommendations(
        assessment.verdict, make_answers(answers), {}, make_context()
    )
    assert expected_text in " ".join(f"{item.text} {item.command}" for item in recommendations)


def test_the_cases_reach_every_rule():
    reasons = {evaluate_answers(make_answers(answers)).reason for answers, _, _ in CASES.values()}
    assert reasons == {rule.reason for rule in RULES}
    assert len({rule.verdict.id for rule in RULES}) == 9


@pytest.mark.parametrize(
    "harmless",
    [
        {"database": "sqlite"},
        {"owner": "nobody", "restored": False, "ops-hours": 0},
        {"deep-trees": True},
        {"ingress": True},
        {"volume": 499, "peak": 10},
        {"large-payloads": True, "failover": True},
    ],
    ids=str,
)
def test_healthy_process_stays_in_regular_mode(harmless):
    assert get_verdict_id(HEALTHY | harmless) == "stay-regular"


def test_cloud_takes_one_question():
    assert get_verdict_id({"hosting": "cloud"}) == "cloud-plan"


def test_readiness_is_asked_only_where_workers_would_help():
    readiness = ("ops-hours", "owner", "restored")
    assert get_verdict_id(omit_answers(HEALTHY, *readiness)) == "stay-regular"
    assert (
        evaluate_answers(make_answers(omit_answers(OVERLOADED, *readiness))).open_questions
        == readiness
    )


def test_it_names_the_deciding_answers_and_what_would_change_them():
    assessment = evaluate_answers(make_answers(OVERLOADED | {"owner": "nobody"}))
    assert {"owner", "cap", "waits"} <= set(assessment.deciding)
    assert not {"volume", "restarts", "memory", "restored"} & set(assessment.deciding)
    assert "Switch to queue mode, if someone agrees to be paged for the queue." in (
        assessment.would_change
    )


@pytest.mark.parametrize(("lower_bound", "verdict"), [(3, None), (10, None), (11, "cap-first")])
def test_a_lower_bound_settles_only_what_any_higher_number_would(lower_bound, verdict):
    assessment = evaluate_answers(
        make_answers(HEALTHY) | {"peak": SourcedAnswer(lower_bound, "history", None, "too short")}
    )
    assert (assessment.verdict and assessment.verdict.id) == verdict
    assert assessment.provisional is None


def test_provisional_stay_regular_requires_known_load():
    assert (
        evaluate_answers(make_answers({"peak": 3, "volume": 40})).provisional.id == "stay-regular"
    )
    assert evaluate_answers(make_answers({"cap": 10})).provisional is None


@pytest.mark.parametrize(
    ("answers", "requires"),
    [
        (OVERLOADED, ["cutover"]),
        (OVERLOADED | {"deep-trees": True}, ["cutover", "design-before-scale"]),
        (OVERLOADED | {"large-payloads": True}, ["cutover", "binary-data"]),
        (QUEUED | {"ingress": True}, ["webhook-routing"]),
        (QUEUED | {"large-payloads": True}, []),
        (OVERLOADED | {"database": "sqlite"}, []),
        (HEALTHY, []),
    ],
)
def test_what_must_be_finished_before_sign_off(answers, requires):
    assert (
        list_required_procedures(evaluate_answers(make_answers(answers)).verdict, answers)
        == requires
    )


def list_screen_ids(answers):
    verdict = evaluate_answers(make_answers(answers)).verdict
    return [
        step.screen_id
        for step in list_next_steps(verdict.id, list_required_procedures(verdict, answers), answers)
    ]


def test_checklists_are_offered_where_the_answers_call_for_them():
    conditional = {"procedure:binary-data", "procedure:webhook-routing", "procedure:multi-main"}
    screen_ids = list_screen_ids(OVERLOADED | {"ingress": True, "failover": True})
    assert screen_ids[:2] == ["sizing", "procedure:cutover"]
    assert conditional <= set(screen_ids)
    assert len(screen_ids) <= 9
    assert not conditional & set(list_screen_ids(OVERLOADED | {"large-payloads": False}))
    assert list_screen_ids(HEALTHY) == ["review"]


def test_every_next_step_exists():
    known = {*SCREENS, *(f"procedure:{name}" for name in load_procedures())}
    offered = {
        screen_id
        for case, *_ in CASES.values()
        for screen_id in list_screen_ids(case | {"failover": True})
    }
    assert offered <= known
