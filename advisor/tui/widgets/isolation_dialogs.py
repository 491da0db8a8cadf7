"""The dialogs that edit an isolation plan."""

from collections.abc import Callable, Mapping
from functools import partial

from advisor.analysis import fleet
from advisor.analysis.engine.context import Context
from advisor.analysis.isolation import plan as isolation
from advisor.analysis.isolation.plan import MAX_SLOTS, RESOURCES, IsolationPlan, Resource
from advisor.analysis.isolation.validation import describe_overflow
from advisor.common.errors import InputError
from advisor.common.formatting import format_count
from advisor.common.numbers import declare_count
from advisor.common.redaction import redact
from advisor.models.unavailable import get_or_none
from advisor.tui.widgets.dialogs import ChoiceDialog, FormDialog
from advisor.tui.widgets.field import NumberField, TextField
from advisor.tui.widgets.menu import MenuEntry

type SavePlan = Callable[[IsolationPlan], object]

_KINDS: dict[isolation.LimitKind, str] = {
    "configured cap": "we set it, and can change it",
    "provider's limit": "set on our account",
    "measured capacity": "found by a test",
}


def edit_slots(
    plan: IsolationPlan, context: Context, required: Mapping[str, int], save_plan: SavePlan
) -> None:
    fields = {}
    for name in isolation.CLASSES:
        hint = f"needs {required[name]}" if name in required else ""
        quantity, value = declare_count(0, MAX_SLOTS), plan.slots.get(name)
        fields[name] = NumberField(name.capitalize(), quantity, value, id=name, hint=hint)
    default = plan.fleet_slots or _count_running_slots(context) or None
    quantity, hint = declare_count(1, MAX_SLOTS), "workers × concurrency"
    total = NumberField("Of slots in all", quantity, default, id="total", hint=hint)

    def save_slots(_: object) -> None:
        slots = {name: field.parse_value() or 0 for name, field in fields.items()}
        fleet_slots = None if context.plan else total.parse_value()
        if not (context.plan or fleet_slots):
            raise InputError("Give the slots that there are in all")
        changed = plan.copy_with(slots=slots, fleet_slots=fleet_slots)
        if excess := describe_overflow(changed, context.plan):
            raise InputError(f"Refused: {excess}")
        save_plan(changed)

    if accepted := context.plan:
        workers = f"{format_count(accepted.workers, 'worker')} × {accepted.concurrency}"
        text = f"The fleet that you accepted has {workers} = {format_count(accepted.slots, 'slot')}"
        FormDialog("Reserve slots", [*fields.values()], save_slots, f"{text}.").show()
    else:
        FormDialog("Reserve slots", [*fields.values(), total], save_slots).show()


def _count_running_slots(context: Context) -> int | None:
    deployment = get_or_none(context.deployment)
    workers = deployment.workers if deployment else ()
    slots = [(worker.replicas or 0) * (worker.concurrency or 0) for worker in workers]
    return sum(slots) if slots and all(slots) else get_or_none(fleet.count_slots(context.samples))


def choose_enforcement(plan: IsolationPlan, save_plan: SavePlan) -> None:
    def save_choice(key: str) -> None:
        save_plan(plan.copy_with(enforced_by=key))

    entries = [MenuEntry(key, *texts) for key, texts in isolation.ENFORCEMENTS.items()]
    text = "n8n has one queue for all workflows, and keeps no slot apart by itself."
    ChoiceDialog("What enforces it?", entries, save_choice, text).show()


def edit_resources(plan: IsolationPlan, save_plan: SavePlan) -> None:
    """Prompts for a resource, its limit, owner and kind, and repeats while any is missing."""

    def prompt_limit(key: str) -> None:
        old, example = plan.resources.get(key, Resource()), "such as 500 a minute, or not used"
        limit = TextField("Limit", old.limit, id="limit", placeholder=example)
        owner = TextField("Owner", old.owner, id="owner")
        FormDialog(RESOURCES[key], [limit, owner], partial(prompt_kind, key)).show()

    def prompt_kind(key: str, values: Mapping[str, str]) -> None:
        if not (values["limit"] and values["owner"]):
            raise InputError("Give a limit and an owner")
        values = {name: redact(text) for name, text in values.items()}
        entries = [MenuEntry(kind, kind.capitalize(), meaning) for kind, meaning in _KINDS.items()]
        save = partial(save_resource, key, values)
        dialog = ChoiceDialog(f"“{values['limit']}” is a", entries, save)
        dialog.app.call_later(dialog.show)  # After the form has closed.

    def save_resource(key: str, values: Mapping[str, str], kind: str) -> None:
        resource = Resource.model_validate({**values, "kind": kind})
        changed = plan.copy_with(resources=plan.resources | {key: resource})
        if save_plan(changed) and RESOURCES.keys() - changed.resources.keys():
            edit_resources(changed, save_plan)

    entries = [
        MenuEntry(key, title, f"{saved.limit}; {saved.owner}" if saved else "no limit or owner yet")
        for key, title in sorted(RESOURCES.items(), key=lambda item: item[0] in plan.resources)
        for saved in [plan.resources.get(key)]
    ]
    ChoiceDialog("Shared resources", entries, prompt_limit).show()
