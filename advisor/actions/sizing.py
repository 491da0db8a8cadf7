"""Sizes a fleet from a stack's history and one snapshot."""

from advisor.actions.context import build_context
from advisor.actions.stack import LiveStack, open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.sizing.inputs import Values
from advisor.analysis.sizing.proposal import Proposal, propose_fleet
from advisor.models.unavailable import Unavailable
from advisor.sources.source import ProgressCallback


def size_fleet(target: TargetOptions, user_inputs: Values, report: ProgressCallback) -> Proposal:
    with open_stack(target) as stack:
        snapshot = stack.take_snapshot()
        # After a failed probe of a live database, reading its history would time out again.
        is_down = isinstance(snapshot.database, Unavailable) and isinstance(stack, LiveStack)
        history = snapshot.database if is_down else stack.load_fact("history", report)
        context = build_context(stack, samples=(snapshot,), history=history)
    return propose_fleet(context, user_inputs)
