"""Instruments as their drivers meet them, all looking at the simulator's one bench."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, ClassVar

from pimae.sim.bench import Bench

_by_driver: dict[str, type["Emulated"]] = {}


class Emulated:
    """A subclass in any module of this package is found by the drivers that it names."""

    drivers: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        _by_driver.update(dict.fromkeys(vars(cls).get("drivers", ()), cls))

    def __init__(self, bench: Bench, settings: Mapping[str, Any]) -> None:
        self.bench, self.settings = bench, settings
        self.harm: list[str] = []
        """What would have hurt the real device."""

    @classmethod
    def of(
        cls, bench: Bench, settings: Mapping[str, Any], present: Iterable["Emulated"]
    ) -> "Emulated":
        """The emulator for one table of a rig file. One that is `present` may serve it too."""
        return cls(bench, settings)

    def connected(self, make_driver: Callable[..., Any]) -> AbstractContextManager[Any]:
        """Yields the real driver, which `make_driver` builds with any keys that must differ."""
        raise NotImplementedError


def emulator_for(driver: str) -> type[Emulated] | None:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return _by_driver.get(driver.lower())
