"""Reads the size of a stack's saved executions, for the retention advice."""

from advisor.actions.context import build_context
from advisor.actions.stack import Stack
from advisor.analysis.engine.context import Context


def build_retention_context(stack: Stack) -> Context:
    """Queries only the database: retention needs neither Redis nor a health endpoint."""
    return build_context(stack, ["storage"], samples=(stack.build_blank_snapshot(),))
