"""Reads the named stacks in advisor.toml."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, create_model

from advisor.actions.target_options import LIVE_FLAGS, Flag
from advisor.common.errors import InputError
from advisor.common.toml import read_toml
from advisor.models.base import Fact

type _OneOrMore = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


def _define_field(name: str, flag: Flag) -> Any:
    annotation: object = str | None if flag.value_type else bool
    if flag.is_repeatable:
        annotation = _OneOrMore
    key = "from" if name == "from_paths" else None  # A Python keyword cannot name a field.
    return annotation, Field(default=flag.default, alias=key, repr=flag.value_type != "URL")


class _StackBase(Fact):
    model_config = ConfigDict(extra="forbid")

    staging: bool | None = None
    """By default, whether its name is "staging"."""
    redis_password_env: str | None = None
    postgres_password_env: str | None = None


if TYPE_CHECKING:

    class NamedStack(_StackBase):
        redis: str | None
        postgres: str | None
else:
    _FIELDS = {name: _define_field(name, flag) for name, flag in LIVE_FLAGS.items()}
    NamedStack = create_model("NamedStack", __base__=_StackBase, **_FIELDS)


class _Profile(Fact):
    model_config = ConfigDict(extra="forbid")

    stacks: dict[str, NamedStack] = Field(default_factory=dict)


def read_profile(path: Path) -> dict[str, NamedStack]:
    try:
        stacks = _Profile.model_validate(read_toml(path)).stacks
    except ValidationError as error:
        raise InputError(f"{path}: {_format_first_error(error)}") from None
    for name, stack in stacks.items():
        if stack.staging is None:
            stacks[name] = stack.model_copy(update={"staging": name.lower() == "staging"})
    return stacks


def _format_first_error(error: ValidationError) -> str:
    detail = error.errors()[0]
    key = ".".join(map(str, detail["loc"]))
    if detail["type"] != "extra_forbidden":
        return f"{key}: {detail['msg']}"
    if len(detail["loc"]) == 1:
        return f"unknown key {key}; a stack goes under [stacks.NAME]"
    fields = NamedStack.model_fields
    names = sorted(fields, key=lambda name: name.endswith("_password_env"))
    known = ", ".join(fields[name].alias or name for name in names)
    return f"unknown key {key}; a stack takes {known}"
