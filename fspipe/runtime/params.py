"""A constructor as a schema: parameter types, their validation and their descriptions."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_type_hints

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from fspipe.runtime.errors import UserError, suggest

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Columns = Sequence[str | bool | int | float]

_DOCUMENTED = re.compile(r"^(\w+(?:, \w+)*)(?: : .*)?\n((?: {4}.*\n?)+)", re.MULTILINE)


@dataclass(frozen=True)
class Parameter:
    annotation: Any
    default: Any
    doc: str


@cache
def parameters(cls: Any) -> dict[str, Parameter]:
    """The constructor's parameters, each with its text from the numpydoc of the class or its bases."""
    hints: dict[str, Any] = {}
    docs: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        if "__dataclass_fields__" in vars(base):
            hints |= get_type_hints(base, include_extras=True)
        for names, text in _DOCUMENTED.findall(inspect.cleandoc(vars(base).get("__doc__") or "")):
            docs |= dict.fromkeys(names.split(", "), " ".join(text.split()))
    hints |= getattr(cls, "_constructor_hints", {})
    return {
        name: Parameter(hints.get(name, Any), parameter.default, docs.get(name, ""))
        for name, parameter in inspect.signature(cls).parameters.items()
    }


@cache
def _adapter(cls: type, name: str) -> TypeAdapter[Any]:
    # The tuple lets an annotation be a dataclass, which would refuse a config of its own.
    wrapped: Any = tuple.__class_getitem__(parameters(cls)[name].annotation)
    return TypeAdapter(wrapped, config=ConfigDict(arbitrary_types_allowed=True))


def validate(cls: type, values: Mapping[str, Any], where: str, partial: bool = False) -> None:
    """Check names and values against the constructor of ``cls``. ``where`` prefixes the message."""
    known = parameters(cls)
    for name, parameter in known.items():
        if parameter.default is inspect.Parameter.empty and name not in values and not partial:
            raise UserError(f"{where}.{name} is required. {parameter.doc}".rstrip())
    for name, value in values.items():
        if name not in known:
            raise UserError(f"{where}: there is no parameter '{name}'. {suggest(name, known)}")
        if value is known[name].default:
            continue
        plain = value.tolist() if hasattr(value, "tolist") and np.ndim(value) < 2 else value
        try:
            _adapter(cls, name).validate_python((plain,), strict=True)
        except ValidationError as error:
            raise UserError(f"{where}.{name}: {expectation(error)}, but it is {value!r}.") from None


def expectation(error: ValidationError) -> str:
    """Pydantic's complaints about one value as one clause: 'should be x or y'."""
    wants = dict.fromkeys(item["msg"].removeprefix("Input should be ") for item in error.errors())
    return "should be " + " or ".join(wants)
