"""Compares a record with the current state of its stack."""

from advisor.actions.context import build_context
from advisor.actions.identify import identify_stack
from advisor.actions.stack import Stack, open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.engine.context import Context
from advisor.procedures.drift import Drift, detect_drift, list_drift_facts
from advisor.procedures.record import Record
from advisor.procedures.record_context import apply_record


def probe_drift(record: Record, target: TargetOptions) -> Drift:
    with open_stack(target) as stack:
        context = build_context(stack, list_drift_facts(record))
        return compare_with_stack(record, apply_record(context, record), stack)


def compare_with_stack(record: Record, context: Context, stack: Stack) -> Drift:
    return detect_drift(record, context, stack.is_staging, identify_stack(stack, context.snapshot))
