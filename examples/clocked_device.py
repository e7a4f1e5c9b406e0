"""Drive a scanner and a counter of your own that share a clock.

These two classes stand in for a board that does both jobs, and looks at a scene whose upper half is
bright. `clocked_device.toml` names them as its drivers.
"""

import time
from pathlib import Path

import numpy as np

import pimae

board = {"commands": np.zeros((1, 2)), "tick_s": 1.0, "started_s": 0.0}


class Mirror:
    def open(self) -> str:
        return "my board"

    def move_to(self, x: float, y: float) -> None:  # used between waveforms, and to park
        board["commands"] = np.array([[x, y]])

    def nearest_tick_s(self, tick_s: float) -> float:  # what its clock can really do
        return round(tick_s * 125e6) / 125e6

    def start(self, waveform: pimae.Waveform) -> None:  # one x and y a tick; return at once
        board.update(commands=waveform.commands, tick_s=waveform.tick_s, started_s=time.monotonic())

    def _ticks(self) -> int:
        return int((time.monotonic() - board["started_s"]) / board["tick_s"])

    def finished(self) -> bool:
        return self._ticks() >= len(board["commands"])

    def halt(self) -> tuple[float, float]:  # stop now, and say where
        x, y = board["commands"][: self._ticks() + 1][-1]
        self.move_to(x, y)
        return x, y

    def close(self) -> None:
        pass


class Counter:
    def open(self) -> str:
        return "my board's counter"

    def arm(self, waveform: pimae.Waveform, timing: bool) -> None:  # just before the mirror starts
        self.waveform = waveform

    def gate_counts(self) -> np.ndarray:  # gate i runs from tick opens[i] to tick closes[i]
        lit = np.r_[0, np.cumsum(self.waveform.commands[:, 1] > 0)]
        return lit[self.waveform.closes] - lit[self.waveform.opens]

    def disarm(self) -> None:
        pass

    def close(self) -> None:
        pass


if __name__ == "__main__":  # pimae also runs this file, to find the classes
    rig = Path(__file__).with_suffix(".toml")
    run = pimae.acquire("board.zarr", rig=rig, pattern="flying", size=8, dwell_s=200e-6)
    print(run.frame().counts)
