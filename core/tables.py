"""Settings that users write as keys and values, checked against a callable's signature."""

import difflib
import inspect
import math
import re
import types
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import numpy as np

from pimae.core.errors import InputError

T = TypeVar("T")


def unknown(what: str, word: str, known: Iterable[str]) -> InputError:
    known = sorted(known)
    close = difflib.get_close_matches(word.lower(), known, 1)
    close = close or [each for each in known if word.lower() in re.split("[_-]", each)]
    guesses = " or ".join(map(repr, close))
    hint = f"did you mean {guesses}?" if close else f"choose from {', '.join(known)}"
    return InputError(f"unknown {what} {word!r}; {hint}")


def require_known(what: str, word: str, known: Collection[str]) -> None:
    if word not in known:
        raise unknown(what, word, known)


def require_between(name: str, value: float, low: float, high: float = math.inf) -> None:
    if isinstance(value, str):
        raise InputError(f"{name} is {value!r}, but must be a plain number")
    if not (low <= value <= high and math.isfinite(value)):
        span = f"from {low:g} to {high:g}" if high < math.inf else f"at least {low:g}"
        raise InputError(f"{name} is {value:g}, but must be {span}")


def whole(name: str, value: Any, low: float, high: float = math.inf) -> int:
    """As a plain int, which numpy's are not."""
    require_between(name, value, low, high)
    if value % 1:
        raise InputError(f"{name} is {value:g}, but must be a whole number")
    return int(value)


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


def build(factory: Callable[..., T], table: Mapping[str, Any], where: str, *given: Any) -> T:
    """Call `factory(*given, **table)`, after naming any unknown, missing or mistyped key."""
    parameters = keys_of(factory)
    table = dict(table)
    for key, value in table.items():
        require_known(f"key in {where}:", key, parameters)
        table[key] = _as_meant(value, parameters[key].annotation)
        if expected := _mismatch(table[key], parameters[key].annotation):
            raise InputError(f"{key} in {where} is {value!r}, but must be {expected}")
    require_keys(parameters, table, where)
    return factory(*given, **table)


def require_keys(
    parameters: Mapping[str, inspect.Parameter], table: Mapping[str, Any], where: str
) -> None:
    missing = [key for key, p in parameters.items() if p.default is p.empty and key not in table]
    if missing:
        raise InputError(f"{where} needs a value for {', '.join(missing)}")


def _as_meant(value: Any, annotation: Any) -> Any:
    """80.0 for 80, and "ttl" for "TTL"."""
    value = value.item() if isinstance(value, np.generic) else value
    if annotation is int and isinstance(value, float) and value.is_integer():
        return int(value)
    if get_origin(annotation) is Literal:
        return {str(choice).lower(): choice for choice in get_args(annotation)}.get(
            str(value).lower(), value
        )
    return value


def _mismatch(value: Any, annotation: Any) -> str | None:
    """What `value` should have been, if it is not that."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, types.UnionType):
        faults = [_mismatch(value, each) for each in arguments if each is not type(None)]
        return None if value is None or None in faults else faults[0]
    if origin is Literal:
        return None if value in arguments else " or ".join(map(repr, arguments))
    if origin is list:
        fits = isinstance(value, list) and not any(_mismatch(item, arguments[0]) for item in value)
        return None if fits else f"a list of {'text' if arguments[0] is str else 'numbers'}"
    is_number = type(value) in (int, float) and math.isfinite(value)
    fits, expected = {
        float: (is_number, "a number, without quotes or a unit"),
        int: (type(value) is int, "a whole number, without quotes"),
        bool: (type(value) is bool, "true or false"),
        str: (type(value) is str, "text in quotes"),
    }.get(annotation, (True, ""))
    return None if fits else expected
