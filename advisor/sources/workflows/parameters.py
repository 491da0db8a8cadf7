"""A saved node, the parameters that the rules need, and their accessors."""

from typing import Any

import msgspec

from advisor.models.workflow import Cardinality, Trait

# The fields of a `Node` that its parameters decide: yields, traits, amount, target.
type NodeSummary = tuple[Cardinality, tuple[Trait, ...], float, str | None]


class SavedNode(msgspec.Struct, rename="camel", gc=False):
    name: str
    type: str
    type_version: float = 1
    # Most nodes' parameters are never decoded.
    parameters: msgspec.Raw = msgspec.Raw(b"{}")
    disabled: Any = None
    notes: Any = None
    retry_on_fail: Any = None
    max_tries: Any = None
    on_error: Any = None
    continue_on_fail: Any = None
    execute_once: Any = None
    always_output_data: Any = None
    webhook_id: Any = None


class NodeParameters(msgspec.Struct, rename="camel", gc=False):
    """Any value may be an expression, or of another type in another node. n8n omits defaults."""

    resource: Any = None
    operation: Any = None
    mode: Any = None
    options: Any = None
    return_all: Any = None
    limit: Any = None
    max_items: Any = None
    batch_size: Any = None
    session_key: Any = None
    join: Any = None
    combination_mode: Any = None
    combine_by: Any = None
    url: Any = None
    method: Any = None
    request_method: Any = None
    http_method: Any = None
    path: Any = None
    response_mode: Any = None
    response_data: Any = None
    respond_with: Any = None
    source: Any = None
    workflow_id: Any = None
    resume: Any = None
    amount: Any = None
    unit: Any = None
    query: Any = None
    js_code: Any = None
    python_code: Any = None
    function_code: Any = None
    filters: Any = None
    filters_ui: Any = msgspec.field(default=None, name="filtersUI")
    filter_by_formula: Any = None
    filter_string: Any = None
    additional_fields: Any = None
    where: Any = None
    sender_batch_id: Any = None

    def get_option(self, name: str) -> Any:
        return self.options.get(name) if type(self.options) is dict else None


def get_member(value: Any, *path: str) -> Any:
    for name in path:
        if type(value) is not dict:
            return None
        value = value.get(name)
    return value


def to_text(value: Any, default: str = "") -> str:
    return value if isinstance(value, str) else default


def to_number(value: Any, default: float) -> float | None:
    """None for an expression, whose value is known only at run time."""
    if value is None:
        return default
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return None


def make_summary(
    yields: Cardinality, *traits: Trait, amount: float = 0, target: str | None = None
) -> NodeSummary:
    return yields, traits, amount, target
