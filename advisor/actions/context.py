"""Builds a `Context` from a stack."""

from collections.abc import Collection
from typing import Any

from advisor.actions.stack import LiveStack, Samples, Stack
from advisor.actions.target_options import TargetOptions
from advisor.analysis.engine.context import NO_DEPLOYMENT, Context
from advisor.models.unavailable import Unavailable
from advisor.sources.registry import select_sources


def list_lazy_facts() -> list[str]:
    """The facts that are loaded only on request."""
    return list(select_sources("lazy"))


def build_context(
    stack: Stack, fact_names: Collection[str] = (), *, samples: Samples = (), **facts: Any
) -> Context:
    """Loads each lazy fact in `fact_names` that is not among `facts`.

    Any other name is ignored: the deployment and the probed facts are always present.
    Without `samples`, it takes one snapshot.
    """
    samples = samples or (stack.take_snapshot(),)
    for name in list_lazy_facts():
        if name in fact_names and name not in facts:
            facts[name] = stack.load_fact(name)
    return Context(samples, deployment=stack.deployment, target=stack.target.to_args(), **facts)


def build_absent_staging_context(reason: Unavailable | None = None) -> Context:
    """For a step on staging, when advisor.toml names no such stack."""
    target, deployment = TargetOptions(stack="staging"), reason or NO_DEPLOYMENT
    stack = LiveStack(target=target, name="staging", deployment=deployment)
    return build_context(stack, samples=(stack.build_blank_snapshot(reason),))
