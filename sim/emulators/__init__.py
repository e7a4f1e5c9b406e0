"""Instruments at the level of their bytes, all looking at the simulator's one bench."""

from pimae.sim.emulators.counters import Counter53220A, Sr400
from pimae.sim.emulators.scanners import Generator33500B, Mirrorcle, OptotuneMre2
from pimae.sim.emulators.time_taggers import Id900, Tdc1
from pimae.sim.emulators.wire import Emulator

EMULATORS: dict[str, type[Emulator]] = {
    "mirrorcle": Mirrorcle,
    "optotune-mre2": OptotuneMre2,
    "keysight-33500b": Generator33500B,
    "keysight-53220a": Counter53220A,
    "keysight-53230a": Counter53220A,
    "srs-sr400": Sr400,
    "s15-tdc1": Tdc1,
    "idq-id900": Id900,
}
