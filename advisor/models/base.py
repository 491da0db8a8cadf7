"""The base class of the pydantic models."""

from pydantic import BaseModel, ConfigDict


class Fact(BaseModel):
    # Validators are built on first use: a command builds only those that it needs.
    # An alias is the stored key of a field that was renamed.
    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
        serialize_by_alias=True,
        validate_by_name=True,
    )
