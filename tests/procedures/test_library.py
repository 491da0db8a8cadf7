from dataclasses import replace
from pathlib import Path

import pytest

from advisor.common.errors import InputError
from advisor.procedures.library import find_unknown_names, load_procedures
from advisor.procedures.step_evaluation import evaluate_step
from advisor.tui.screen_registry import SCREENS
from tests.snapshots import NO_REDIS, REFUSED, make_context, make_snapshot

LIBRARY = load_procedures()
CUSTOM = """
title = "Ours"
summary = "Ours."
[[steps]]
id = "ticket"
title = "Open a change ticket"
why = "Policy."
"""


def load_custom(text, encoding="utf-8"):
    Path("ours.toml").write_bytes(text.encode(encoding))
    return load_procedures([Path("ours.toml")])


@pytest.mark.parametrize("name", LIBRARY)
def test_a_shipped_procedure_names_only_what_exists(name):
    procedure = LIBRARY[name]
    assert procedure.id == name
    assert find_unknown_names(procedure, LIBRARY) == []
    assert {step.screen_id for step in procedure.steps} <= {None, *SCREENS}


@pytest.mark.parametrize("unavailable", [NO_REDIS, REFUSED])
def test_no_check_passes_on_an_unavailable_stack(unavailable):
    unreachable = make_context(make_snapshot(redis=unavailable, database=unavailable, processes=()))
    for stack in (unreachable, replace(unreachable, production=unreachable)):
        for procedure in LIBRARY.values():
            for step in procedure.steps:
                results = evaluate_step(step, stack, {}).results
                assert [name for name, result in results.items() if result.status == "pass"] == []
                assert "a fault in n8n-advisor" not in repr(results)


def test_a_check_that_crashes_is_unknown():
    step = LIBRARY["cutover"].get_step("way-back")
    result = evaluate_step(step, make_context(history="no history"), {}).results[
        "rollback-capacity"
    ]
    assert (result.status, result.summary) == (
        "unknown",
        "a fault in n8n-advisor (AttributeError); --log-file FILE saves its traceback",
    )


def test_the_cutover_has_ten_steps_and_four_of_them_on_staging():
    stacks = [step.stack for step in LIBRARY["cutover"].steps]
    assert stacks == ["production"] * 3 + ["staging"] * 4 + ["production"] * 3


def test_a_team_adds_a_procedure_or_extends_one():
    assert load_custom(CUSTOM)["ours"].steps[0].id == "ticket"
    extended = load_custom('extends = "cutover"' + CUSTOM.replace("\n", "\r\n"), "utf-8-sig")
    assert [step.id for step in extended["cutover"].steps][-2:] == ["way-back", "ticket"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CUSTOM + 'checks = ["nope"]', "ours.toml: step 'ticket': there is no check 'nope'"),
        (CUSTOM + 'next = "nope"', "leads to 'nope'"),
        (CUSTOM + "colour = 1", "steps.1.colour: no such key"),
        (CUSTOM + '[[steps.commands]]\nplain = "{{nope}}"', "no value {{nope}}"),
        ('id = "cutover"' + CUSTOM, "is taken"),
        (CUSTOM + "why = ", "ours.toml:8: not valid TOML"),
    ],
)
def test_an_error_in_a_custom_file_is_named(text, message):
    with pytest.raises(InputError) as error:
        load_custom(text)
    assert message in str(error.value)
