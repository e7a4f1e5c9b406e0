"""The page of the Python API, from the signatures and numpydoc docstrings of `pimae.__all__`."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any, get_args

import click
from docstring_parser import Docstring, DocstringParam, numpydoc
from reference_commands import contexts
from writing import attribute_docs, document, table

import pimae
from pimae.core.layers import Layer
from pimae.core.settings import ScanSettings
from pimae.core.store import RunHeader
from pimae.points.single_object import Segmentation
from pimae.reconstruction.points.classification import Classification
from pimae.reconstruction.points.objects import SceneObject
from pimae.reconstruction.points.oriented_boxes import OrientedBox
from pimae.reports.training import Outcome

_INTRODUCTION = """\
These names are public, and stay compatible from one version to the next. Everything in pimae's
other modules may change. [Use pimae from Python](../how-to/python.md) shows them at work, and
[Terms](../terms.md) explains words such as run, visit and dwell. A *path* is text or a `Path`.

Each example runs in an empty folder, needs no hardware, and assumes these imports:

```py
from pathlib import Path

import numpy as np

import pimae
```"""
_PREFACES = {
    "Results": "pimae hands you these. You never make one, so `pimae` does not export their names.",
    "Your own devices": "A driver is a class with these methods, and need inherit from nothing.\n"
    "[Drive a device of your own](../how-to/own-device.md) has complete examples.",
}
_RESULTS = (
    Classification,
    Layer,
    OrientedBox,
    Outcome,
    RunHeader,
    ScanSettings,
    SceneObject,
    Segmentation,
)
ENTRIES = {name: getattr(pimae, name) for name in pimae.__all__ if name != "events"}
ENTRIES |= {cls.__name__: cls for cls in (*_RESULTS, *get_args(pimae.events.Event))}

# Of these classes, the public members are not simply the documented ones.
_MEMBERS = {
    "Classification": "name probability known probability_known classes probabilities logits xyz",
    "Layer": "name unit values has_bar bar",
    "Reconstruction": "intensity intensity_std depth_m depth_std_m second_depth_m signal returns",
    "Run": "header complete visits rounds dwell_s frame truth reconstruction reconstructions "
    "time_tags figure to_xarray verify",
    "RunHeader": "shape frames source scan settings note tags devices bench_calibration "
    "calibration timebase channels tag_period_ps created",
    "ScanSettings": "",
}
_COMMANDS = {
    name: f"points {name}" for name in ("classify", "embed", "objects", "segment", "teach")
}
_COMMANDS |= {"import_scan": "import", "train_points": "points train"}
_UNTIL = {"until_share": "--until", "until_m": "--until"}


def members(cls: type) -> list[str]:
    """The names of its public attributes and methods."""
    if cls.__name__ in _MEMBERS:
        return _MEMBERS[cls.__name__].split()
    own = () if dataclasses.is_dataclass(cls) else vars(cls)
    return [*attribute_docs(cls), *(name for name in own if not name.startswith("_"))]


def _wrapped(text: str, width: int = 100, indent: str = "") -> str:
    return textwrap.fill(
        text, width, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )


def _linked(text: str) -> str:
    """A function or class that is named in backquotes links to its entry."""
    linkable = ENTRIES.keys() - {"resume", "start"}  # these two are arguments as well

    def link(found: re.Match[str]) -> str:
        return f"[{found[0]}](#{found[1].lower()})" if found[1] in linkable else found[0]

    return re.sub(r"`(\w+)(?:\.\w+)?`", link, text)


def _type(text: str | None) -> str:
    return re.sub(r"(?<![.\w])[A-Z]\w+", lambda found: _linked(f"`{found[0]}`"), text or "")


def _names(parameter: DocstringParam) -> str:
    return ", ".join(f"`{name}`" for name in parameter.arg_name.split(", "))


def _call(function: Any, skip: int = 0) -> str:
    arguments = list(inspect.signature(function).parameters.values())[skip:]
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in arguments])
    return f"{function.__name__}{bare}"


def _like_its_command(function: Any) -> str:
    """Error messages name flags, so a reader must be able to tell which argument each one is."""
    path = f"pimae {_COMMANDS.get(function.__name__, function.__name__)}"
    command = next((each.command for each in contexts() if each.command_path == path), None)
    if command is None:
        return ""
    flags = {each.name: each.opts[0] for each in command.params if isinstance(each, click.Option)}
    renamed = [
        f"`{name}` is `{flag}`"
        for name in inspect.signature(function).parameters
        if (flag := (flags | _UNTIL).get(name)) and not flag.endswith(f"-{name.replace('_', '-')}")
    ]
    link = f"[`{path}`](commands.md#{path.replace(' ', '-')})"
    return _wrapped(f"The command is {link}{', where ' * bool(renamed)}{', '.join(renamed)}.")


def _description(doc: Docstring) -> str:
    return _linked("\n\n".join(filter(None, (doc.short_description, doc.long_description))))


def _parameters(doc: Docstring) -> str:
    rows = []
    for each in doc.params:
        default = f"`{each.default}`" if each.default else "required" * (each.is_optional is False)
        rows.append((_names(each), _type(each.type_name), default, _linked(each.description or "")))
    return table(("Parameter", "Type", "Default", "Meaning"), rows) if rows else ""


def _outcomes(doc: Docstring) -> list[str]:
    return [
        f"{verb} {_type(each.type_name)}: {_linked(each.description or '')}"
        for verb, section in (("Returns", doc.many_returns), ("Raises", doc.raises))
        for each in section
    ]


def _item(text: str, depth: int = 0) -> str:
    margin = "    " * depth
    return _wrapped(f"{margin}- {' '.join(text.split())}", indent=f"{margin}  ")


def _example(doc: Docstring) -> str:
    lines = [part for each in doc.examples for part in (each.snippet, each.description) if part]
    return "\n".join(["For example:\n", "```pycon", *lines, "```"]) if lines else ""


def _method(method: Any) -> str:
    doc = numpydoc.parse(method.__doc__)
    details = [f"{_names(p)} ({_type(p.type_name)}): {_linked(p.description)}" for p in doc.params]
    head = _item(f"**`{_call(method, 1)}`** {_description(doc)}")
    return "\n".join([head, *(_item(each, 1) for each in (*details, *_outcomes(doc)))])


def _members(cls: type) -> Iterator[str]:
    docs, attributes, methods = attribute_docs(cls), [], []
    for name in members(cls):
        if inspect.isfunction(member := getattr(cls, name, None)):
            methods.append(_method(member))
        else:
            attributes.append((f"`{name}`", _linked(docs.get(name) or member.__doc__)))
    if attributes:
        yield table(("Attribute", "Meaning"), attributes)
    if methods:
        yield from ("Its methods are:", "\n".join(methods))


def _entry(name: str, thing: Any) -> Iterator[str]:
    doc, is_function = numpydoc.parse(thing.__doc__), inspect.isfunction(thing)
    yield f"### {name}"
    if is_function or doc.params:
        yield f"```py\n{_wrapped(f'pimae.{_call(thing)}', 80, '    ')}\n```"
    yield from (_description(doc), _parameters(doc), "\n".join(map(_item, _outcomes(doc))))
    yield from [_like_its_command(thing)] if is_function else _members(thing)
    yield _example(doc)


def _heading(thing: Any) -> str:
    if inspect.isfunction(thing):
        return "Functions"
    if issubclass(thing, Exception):
        return "Errors"
    if thing in _RESULTS:
        return "Results"
    module = thing.__module__.rpartition(".")[2]
    return {"protocols": "Your own devices", "events": "Events"}.get(module, "Classes")


def _overview() -> str:
    rows = [
        (f"[`{name}`](#{name})", numpydoc.parse(thing.__doc__).short_description)
        for name, thing in ENTRIES.items()
        if inspect.isfunction(thing)
    ]
    return table(("Function", "Job"), rows)


def page() -> str:
    events = numpydoc.parse(pimae.events.__doc__)
    prefaces = _PREFACES | {
        "Functions": _overview(),
        "Events": f"{_linked(events.long_description)}\n\n{_example(events)}",
    }
    parts = []
    for heading in ("Functions", "Classes", "Results", "Your own devices", "Errors", "Events"):
        parts += [f"## {heading}", prefaces.get(heading, "")]
        for name, thing in ENTRIES.items():
            parts += _entry(name, thing) if _heading(thing) == heading else ()
    return document("# Python API", _INTRODUCTION, *parts)
