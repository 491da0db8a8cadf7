"""A stored key and its default never change: a recording omits values that equal the default.

Add a new field's line to `stored_fields.txt`. Never edit or remove a line there.
"""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import pytest
from pydantic import BaseModel, Field

from advisor.actions.profile import NamedStack
from advisor.analysis.isolation.plan import IsolationPlan
from advisor.models.deployment import Deployment
from advisor.models.history import History
from advisor.models.metric_sample import MetricSample
from advisor.models.snapshot import Snapshot
from advisor.models.storage import Storage
from advisor.models.workflow import WorkflowSet
from advisor.procedures.record import Record
from tests.compatibility.stored_fields import list_stored_fields

EXPECTED_PATH = Path(__file__).with_name("stored_fields.txt")
STORED_MODELS = {
    "record": Record,
    "isolation": IsolationPlan,
    "profile": NamedStack,
    "snapshot": Snapshot,
    "sample": MetricSample,
    "deployment": Deployment,
    "history": History,
    "storage": Storage,
    "workflows": WorkflowSet,
}


def list_current_fields():
    return {
        line for path, model in STORED_MODELS.items() for line in list_stored_fields(model, path)
    }


def test_no_stored_field_is_renamed_or_removed_or_has_another_default():
    assert set(EXPECTED_PATH.read_text().splitlines()) - list_current_fields() == set()


def test_every_stored_field_is_listed():
    assert list_current_fields() - set(EXPECTED_PATH.read_text().splitlines()) == set()


class RenamedModel(BaseModel):
    timeout: int = 5


class AliasedModel(BaseModel):
    timeout: int = Field(5, alias="patience")


class RenamedStruct(msgspec.Struct):
    timeout: int = 5


class AliasedStruct(msgspec.Struct):
    timeout: int = msgspec.field(default=5, name="patience")


@dataclass
class RenamedDataclass:
    timeout: int = 5


@pytest.mark.parametrize("model", [RenamedModel, RenamedStruct, RenamedDataclass])
def test_renaming_a_field_with_a_default_changes_its_line(model):
    assert list(list_stored_fields(model | None, "root")) == ["root.timeout = 5"]


@pytest.mark.parametrize("model", [AliasedModel, AliasedStruct])
def test_an_alias_keeps_the_stored_key(model):
    assert list(list_stored_fields(tuple[model, ...], "root")) == ["root.patience = 5"]
