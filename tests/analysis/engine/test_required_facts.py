"""A rule that read an undeclared lazy fact would wait for it for ever."""

import dataclasses
import sys
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from advisor.actions.context import build_context, list_lazy_facts
from advisor.actions.demo import get_recording_path
from advisor.actions.stack import open_stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.diagnosis.causes import CAUSES
from advisor.analysis.diagnosis.context import DiagnosisContext
from advisor.analysis.engine.checks import CHECKS
from advisor.analysis.engine.context import Context
from advisor.analysis.engine.inconclusive import InconclusiveError
from advisor.analysis.engine.rule import Rule
from advisor.procedures.record_context import apply_record
from advisor.procedures.store import read_record

RECORD_PATH = Path(__file__).parents[2] / "compatibility/format-1/record.toml"
SCENARIOS = sorted(path.stem for path in get_recording_path("switch").parent.glob("*.n8nrec"))


@pytest.fixture(scope="module")
def contexts():
    """Each recording of a real stack: alone, with a record, and as staging."""
    record, _ = read_record(RECORD_PATH)
    contexts = []
    for scenario in SCENARIOS:
        with closing(open_stack(TargetOptions(replay=get_recording_path(scenario)))) as stack:
            context = build_context(stack, list_lazy_facts(), samples=stack.take_samples(60))
        contexts += [context, apply_record(context, record), replace(context, production=context)]
    return contexts


def trace_lazy_reads(evaluate, contexts):
    lazy_facts, reads = set(list_lazy_facts()), set()

    class TracedContext(Context):
        def __getattribute__(self, name):
            # `replace` only copies a field, and the copy is traced too.
            if name in lazy_facts and sys._getframe(1).f_globals is not vars(dataclasses):
                reads.add(name)
            return super().__getattribute__(name)

    for context in contexts:
        production = context.production and TracedContext(**vars(context.production))
        with suppress(InconclusiveError):
            evaluate(TracedContext(**vars(context) | {"production": production}))
    return reads


def evaluate_cause(rule, context):
    return rule.evaluate(DiagnosisContext(context))


@pytest.mark.parametrize("rule", CHECKS.rules.values(), ids=lambda rule: rule.id)
def test_a_check_reads_exactly_the_lazy_facts_that_it_declares(rule, contexts):
    assert trace_lazy_reads(rule.evaluate, contexts) == set(rule.requires)


@pytest.mark.parametrize("rule", CAUSES.rules.values(), ids=lambda rule: rule.id)
def test_a_cause_reads_no_lazy_fact_that_it_does_not_declare(rule, contexts):
    assert trace_lazy_reads(partial(evaluate_cause, rule), contexts) <= set(rule.requires)


def test_an_undeclared_read_is_detected(contexts):
    rule = Rule("new", "checks", "New", lambda context: replace(context, plan=None).storage)
    assert trace_lazy_reads(rule.evaluate, contexts) == {"storage"}
