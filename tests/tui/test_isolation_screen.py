from pathlib import Path

from advisor.analysis.isolation.plan import get_isolation_plan
from advisor.procedures.store import read_record
from tests.analysis.isolation.test_isolation_advice import HISTORY, IMPORT, LOOKUP
from tests.lab.history import store_history
from tests.lab.tables import create_tables
from tests.procedures.samples import make_clean_record, write_record
from tests.tui.driver import run_app


def read_plan(path):
    return get_isolation_plan(read_record(path)[0].sections)


async def test_a_plan_is_made_replayed_and_saved():
    tables, path = create_tables(Path("n8n.sqlite")), write_record(make_clean_record())
    store_history(tables, HISTORY)
    tables.execute(f"UPDATE workflow_entity SET name = '[red]Import\x1b[2J' WHERE id = '{IMPORT}'")
    async with run_app(*tables.target, "--record", path, screen_id="isolation") as ui:
        await ui.wait_for_text("held [red]Import", "n8n does not enforce this")
        await ui.press("3", "g", "s", "2", "down", "1", "down", "6", "enter")
        await ui.wait_for_text("Refused: 2 + 1 + 6 = 9 > 8 slots")
        assert read_plan(path).reserved == 0
        await ui.press("backspace", "5", "enter")
        await ui.wait_for_text("2 + 1 + 5 = 8 of 8 slots", "interactive 4 110 s, 110 s 0 s, 0 s 1")
        assert "\x1b" not in ui.text
        await ui.press("0")
        await ui.wait_for_text("unclassified 4 110 s, 110 s held")
    plan = read_plan(path)
    assert (plan.get_class(IMPORT), plan.get_class(LOOKUP)) == ("bulk", "unclassified")


async def test_slots_limits_and_the_enforcer_need_no_server():
    async with run_app(screen_id="isolation") as ui:
        await ui.press("1", "g", "s", "2", "enter")
        await ui.wait_for_text("Give the slots that there are in all")
        await ui.wait_for_text("Interactive 2 Recovery Bulk Of slots in all workers × concurrency")
        await ui.press("down", "down", "down", "8", "enter", "e", "end", "enter")
        await ui.wait_for_text("it relies on a gate in the caller")
        await ui.press("l", "enter", "9", "down", *"ops", "enter", "down", "enter")
        await ui.wait_for_text("Provider requests 9; ops")
        await ui.press("escape", "c")
        await ui.wait_for_text("2 + 0 + 0 = 2 of 8 slots", "Share out the slots")
    resource = read_plan(Path("n8n-cutover.toml")).resources["requests"]
    assert (resource.limit, resource.kind, resource.owner) == ("9", "provider's limit", "ops")


async def test_a_badly_edited_plan_is_not_written_over():
    record = make_clean_record()
    record.sections["isolation"] = {"slots": {"bulk": "five"}}
    before = (path := write_record(record)).read_bytes()
    async with run_app("--record", path, screen_id="isolation") as ui:
        await ui.wait_for_text("sheets.isolation.slots.bulk")
        await ui.press("e", "enter")
    assert path.read_bytes() == before
