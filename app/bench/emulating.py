"""The devices of a dry run: real drivers on emulators, or the simulator in their place."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from pimae.core.messages import warn
from pimae.core.rig_file import RigFile
from pimae.instrument.drivers import make_driver
from pimae.sim.bench import Bench
from pimae.sim.devices import SimulatedClock, SimulatedDetector, SimulatedScanner, SimulatedShutter
from pimae.sim.emulators import Emulated, emulator_for

_STAND_INS = {
    "scanner": SimulatedScanner,
    "detector": SimulatedDetector,
    "shutter": SimulatedShutter,
}
_PAIR = ("scanner", "detector")


@contextmanager
def emulated(
    rig_file: RigFile | None, bench: Bench, clocked: bool, channel_names: list[str]
) -> Iterator[tuple[dict[str, Any], dict[str, Emulated]]]:
    """Yields the devices as arguments of `Rig`, and the emulators by their roles."""
    tables = {role: getattr(rig_file, role) for role in rig_file.roles} if rig_file else {}
    kinds = {role: emulator_for(table["driver"]) for role, table in tables.items()}
    devices: dict[str, Any] = {}
    if clocked and not all(map(kinds.get, _PAIR)):  # a clock is shared by both, or by neither
        kinds |= dict.fromkeys(_PAIR)
        devices["clocked"] = SimulatedClock(bench)
    emulators: dict[str, Emulated] = {}
    with ExitStack() as connections:
        for role, kind in kinds.items():
            if kind and rig_file:
                emulators[role] = kind.of(bench, tables[role], emulators.values())
                connection = emulators[role].connected(partial(make_driver, rig_file, role))
                devices[role] = connections.enter_context(connection)
                continue
            devices[role] = _STAND_INS[role](bench)
            if rig_file:
                if role == "detector":
                    devices[role].counted_channels = channel_names
                warn(
                    f"there is no emulator for {tables[role]['driver']} in this rig, so the "
                    "simulator stands in for it"
                )
        yield devices, emulators
