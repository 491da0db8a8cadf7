"""Lists the keys and defaults that the code reads from stored files."""

import dataclasses
import typing

import msgspec
from pydantic import BaseModel
from pydantic_core import to_json

from advisor.models.history import Runs

REQUIRED = "required"


def list_stored_fields(annotation, path, ancestors=()):
    """Yields `path.key = default` for every field that `annotation` holds, at any depth."""
    if isinstance(annotation, typing.TypeAliasType):
        yield from list_stored_fields(annotation.__value__, path, ancestors)
    for argument in typing.get_args(annotation):
        yield from list_stored_fields(argument, path, ancestors)
    if isinstance(annotation, type) and annotation not in ancestors:
        for key, field_type, default in _list_fields(annotation):
            yield f"{path}.{key} = {default}"
            yield from list_stored_fields(field_type, f"{path}.{key}", (*ancestors, annotation))


def _list_fields(model):
    if issubclass(model, BaseModel):
        model.model_rebuild()
        for name, field in model.model_fields.items():
            default = field.get_default(call_default_factory=True)
            yield field.alias or name, field.annotation, _format(default, field.is_required())
    elif issubclass(model, msgspec.Struct) or dataclasses.is_dataclass(model):
        type_info = msgspec.inspect.type_info(model)
        annotations = typing.get_type_hints(model)
        for index, field in enumerate(type_info.fields):
            key = index if getattr(type_info, "array_like", False) else field.encode_name
            has_factory = field.default_factory is not msgspec.NODEFAULT
            default = field.default_factory() if has_factory else field.default
            yield key, annotations[field.name], _format(default, field.required)


def _format(default, is_required):
    if is_required:
        return REQUIRED
    # A structured default is covered by the lines of its own fields.
    if isinstance(default, BaseModel | msgspec.Struct | Runs):
        return "{}"
    return to_json(default).decode()
