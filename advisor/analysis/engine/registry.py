"""Every rule, by family. `advisor.analysis.rules.FAMILY` is imported on the first request."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from importlib import import_module
from typing import Any

from advisor.analysis.engine.rule import Rule

_MODULE_ORDER = {
    "deployment": (
        *("topology", "consistency", "addresses", "storage", "capacity", "postgres"),
        *("webhooks", "redis", "runners", "health", "ignored_settings"),
    ),
    "workflows": ("data_loss", "duplicate_writes", "local_state", "slot_usage", "memory"),
}
"""Where the order of a family's modules matters. A module that is not listed runs last."""

# `check` reports deployment and workflow rules together, so those share their ids.
_NAMESPACES = {"workflows": "deployment"}
_RULES: dict[tuple[str, str], Rule[Any, Any]] = {}


class RuleFamily[**P, R]:
    """The rules whose functions take `P` and return `R`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def register(
        self, rule_id: str, summary: str, **options: Any
    ) -> Callable[[Callable[P, R]], Callable[P, R]]:
        """A decorator. `options` are the other fields of `Rule`."""

        def add_rule(function: Callable[P, R]) -> Callable[P, R]:
            key = _NAMESPACES.get(self.name, self.name), rule_id
            if key in _RULES:
                raise ValueError(f"two rules have the id {rule_id!r}")
            _RULES[key] = Rule(rule_id, self.name, summary, function, **options)
            return function

        return add_rule

    @cached_property
    def rules(self) -> Mapping[str, Rule[P, R]]:
        """By id, in an order that does not depend on which module was imported first."""
        package = import_module(f"advisor.analysis.rules.{self.name}")
        modules = [module.name for module in pkgutil.iter_modules(package.__path__)]
        ordered = dict.fromkeys((*_MODULE_ORDER.get(self.name, ()), *modules))
        indexes = {
            import_module(f"{package.__name__}.{module}").__name__: index
            for index, module in enumerate(ordered)
        }
        # Another thread may be registering another family, hence the copy.
        rules = [rule for rule in _RULES.copy().values() if rule.family == self.name]
        rules.sort(key=lambda rule: (rule.rank, indexes.get(rule.function.__module__, 0)))
        return {rule.id: rule for rule in rules}

    def list_required_facts(self, rule_ids: Iterable[str] | None = None) -> tuple[str, ...]:
        """What must be loaded for the rules in `rule_ids`; by default, for the whole family."""
        rule_ids = self.rules if rule_ids is None else rule_ids
        return tuple(sorted({fact for key in rule_ids for fact in self.rules[key].requires}))
