"""Finding a rig that is wrongly wired or set, before anything moves."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pimae.core.errors import InputError, SafetyError
from pimae.core.messages import warn

Span = tuple[float, float]


class Pin(NamedTuple):
    """What a key of the rig file takes for itself. A driver lists them as its `pins`."""

    key: str
    value: str
    name: str
    """The same for every spelling of one pin, counter or output."""


class Input(NamedTuple):
    """A detector offers its `inputs` by the keys that state their levels, such as `pulse_v`.

    A key that holds for several inputs has a list of them.
    """

    name: str
    tolerated_v: Span
    threshold_v: float | None = None


def require_own_pins(devices: Mapping[str, Any]) -> None:
    taken: dict[str, str] = {}
    for role, device in devices.items():
        for pin in _pins(device):
            use = f'{pin.key} = "{pin.value}" in [{role}]'
            if (name := pin.name.lower()) in taken:
                raise SafetyError(
                    f"{taken[name]} and {use} are the same terminal, {pin.name}; give each its own"
                )
            taken[name] = use


def _pins(device: Any) -> Iterable[Pin]:
    pins = getattr(device, "pins", None)  # a user's own driver may mean something else by that
    return [pin for pin in pins if isinstance(pin, Pin)] if isinstance(pins, list) else []


def require_tolerated_levels(
    scanner: Any, detector: Any, stated_v: Mapping[str, float], rehearsal: bool
) -> None:
    """`stated_v` has the heights of the pulses at the detector's inputs, where they are known."""
    inputs = getattr(detector, "inputs", None)
    listed = inputs.items() if isinstance(inputs, dict) else ()
    for key, each in [(k, one) for k, v in listed for one in (v if isinstance(v, list) else [v])]:
        if not isinstance(each, Input):
            continue
        low_v, high_v = each.tolerated_v
        limit = f"{each.name} tolerates only {low_v:g} to {high_v:g} V"
        if key in stated_v:
            _require_fitting(key, stated_v[key], each, limit)
        elif key == "marker_v" and (sent_v := getattr(scanner, "marker_v", 0)) > high_v:
            danger = (
                f"the scanner's pixel marker is {sent_v:g} V high, but {limit}. Put the divider "
                "from the manual's wiring between them, and give the level behind it as marker_v "
                "in [detector]"
            )
            if not rehearsal:
                raise SafetyError(danger)
            warn(f"the real rig would be refused: {danger}")


def _require_fitting(key: str, level_v: float, given: Input, limit: str) -> None:
    if not given.tolerated_v[0] <= level_v <= given.tolerated_v[1]:
        raise SafetyError(f"{key} is {level_v:g} V, but {limit}; attenuate those pulses")
    if given.threshold_v is not None and not 0 < given.threshold_v * level_v < level_v**2:
        raise InputError(
            f"{key} is {level_v:g} V, so those pulses never cross the threshold of "
            f"{given.threshold_v:g} V on {given.name}; set it to about half their height"
        )
