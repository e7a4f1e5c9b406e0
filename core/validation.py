"""Checking settings with pydantic, and saying what is wrong in pimae's own words."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import field
from functools import cache, wraps
from typing import Any, Literal, TypeVar, dataclass_transform, get_args, get_origin

import numpy as np
import pydantic
from pydantic_core import ErrorDetails

from pimae.core.checks import require_between, require_known
from pimae.core.errors import InputError

T = TypeVar("T")
_EXPECTED = {
    "float": "a number, without quotes or a unit",
    "finite": "a number, without quotes or a unit",
    "int": "a whole number, without quotes",
    "bool": "true or false",
    "string": "text in quotes",
    "literal": "{expected}",
    "list": "a list",
    "dict": "a table",
}
"""By the first word of pydantic's name for the error."""


def between(low: float, high: float = np.inf, name: str = "") -> pydantic.AfterValidator:
    """For a field's annotation. A message calls the field by `name`, or else by its own."""

    def check(value: float, info: pydantic.ValidationInfo) -> float:
        require_between(name or str(info.field_name), value, low, high)
        return value

    return pydantic.AfterValidator(check)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def validated(cls: type[T]) -> type[T]:
    """A frozen dataclass whose fields are converted to their types, or else raise InputError."""
    config = pydantic.ConfigDict(extra="forbid")
    model: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=config)
    initialise = model.__init__

    @wraps(initialise)
    def explaining(self: T, *arguments: Any, **keys: Any) -> None:
        try:
            initialise(self, *arguments, **keys)
        except pydantic.ValidationError as error:
            raise _explained(error.errors()[0]) from None

    model.__init__ = explaining
    return model


def _expected(error: ErrorDetails) -> str:
    return _EXPECTED.get(error["type"].partition("_")[0], "").format(**error.get("ctx", {}))


def _explained(error: ErrorDetails, name: str = "") -> InputError:
    key = str(error["loc"][0]) if error["loc"] else None
    if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
        return InputError(str(cause), cause.field or key)
    fault = (
        f"must be {expected}" if (expected := _expected(error)) else f"is refused: {error['msg']}"
    )
    inside = len(error["loc"]) > (not name)
    said = f"holds {error['input']!r}, which" if inside else f"is {error['input']!r}, but"
    return InputError(f"{name or key} {said} {fault}", key)


_adapter: Callable[[Any], pydantic.TypeAdapter[Any]] = cache(pydantic.TypeAdapter)


def from_json(kind: type[T], stored: Mapping[str, Any], where: str) -> T:
    """The inverse of `as_json`. What pimae cannot have written is a plain ValueError."""
    try:
        return _adapter(kind).validate_python(stored)
    except pydantic.ValidationError as error:
        if (first := error.errors()[0])["type"] == "unexpected_keyword_argument":
            raise InputError(f"{where} was written by a newer pimae; upgrade to read it") from None
        raise ValueError(str(_explained(first))) from None


def as_json(model: Any, **options: Any) -> dict[str, Any]:
    """A `validated` object in plain values."""
    dump = _adapter(type(model)).dump_python
    return dump(model, mode="json", fallback=lambda value: value.item(), **options)


def keys_of(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters that a table can set: those that can be given by name."""
    try:
        parameters = inspect.signature(factory, eval_str=True).parameters
    except NameError:  # an annotation whose module only a type checker imports
        parameters = inspect.signature(factory).parameters
    return {
        name: parameter
        for name, parameter in parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }


def require_keys(
    parameters: Mapping[str, inspect.Parameter], table: Mapping[str, Any], where: str
) -> None:
    for key in table:
        require_known(f"key in {where}:", key, parameters)
    missing = [key for key, p in parameters.items() if p.default is p.empty and key not in table]
    if missing:
        raise InputError(f"{where} needs a value for {', '.join(missing)}")


def build(factory: Callable[..., T], table: Mapping[str, Any], where: str) -> T:
    """Call `factory(**table)` for a table from a file, where `limit = true` is not 1."""
    require_keys(parameters := keys_of(factory), table, where)
    kinds = {key: parameters[key].annotation for key in table}
    return factory(**{k: _strict(v, kinds[k], f"{k} in {where}") for k, v in table.items()})


def _strict(value: Any, kind: Any, name: str) -> Any:
    """It takes 80.0 for 80, and "ttl" for "TTL". A type that a file cannot spell is not checked."""
    value = value.item() if isinstance(value, np.generic) else value
    is_choice = get_origin(kind) is Literal
    if (
        (kind is int or is_choice or int in get_args(kind))
        and isinstance(value, float)
        and value.is_integer()
    ):
        value = int(value)
    if is_choice:
        value = {str(each).lower(): each for each in get_args(kind)}.get(str(value).lower(), value)
    try:
        _strict_adapter(kind).validate_python(value)
    except pydantic.ValidationError as error:
        if all(map(_expected, error.errors())):  # ranges are left to the class, which has the name
            raise _explained(error.errors()[0], name) from None
    except (pydantic.PydanticUserError, TypeError):  # a driver may have any annotation
        pass
    return value


@cache
def _strict_adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind, config={"strict": True, "allow_inf_nan": False})
