"""Samples a stack, and diagnoses why its executions are stuck."""

from advisor.actions.context import build_context
from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.diagnosis.causes import CAUSES
from advisor.analysis.diagnosis.result import Diagnosis
from advisor.analysis.diagnosis.runner import diagnose

SAMPLE_S = 2.5
# A replay does not wait, and a longer window gives more accurate rates.
_REPLAY_S = 60


def diagnose_target(target: TargetOptions, seconds: float | None = None) -> Diagnosis:
    with open_stack(target) as stack:
        if seconds:
            samples = stack.take_samples(seconds)
        else:
            samples = stack.get_recorded_samples(_REPLAY_S) or stack.take_samples(SAMPLE_S)
        return diagnose(build_context(stack, CAUSES.list_required_facts(), samples=samples))
