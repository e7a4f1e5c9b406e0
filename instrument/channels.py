"""Several detectors on one instrument: the keys that name them, and noticing one that is silent."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import MAX_CHANNELS, Channel
from pimae.core.messages import warn
from pimae.core.visits import Visits

T = TypeVar("T")
_COUNTS_TO_WARN_AT_ONCE, _COUNTS_TO_WARN_AT_THE_END = 20_000, 50
SILENT_ADVICE = "check its number in the rig file, its cable, its power and its threshold"


def listed(key: str, given: T | list[T]) -> list[T]:
    """A key that has one value for each channel, no two of them the same."""
    values = given if isinstance(given, list) else [given]
    if not 1 <= len(values) <= MAX_CHANNELS:
        raise InputError(f"{key} has {len(values)} values, but must have from 1 to {MAX_CHANNELS}")
    if twice := [value for value in values if values.count(value) > 1]:
        raise InputError(f"{key} has {twice[0]!r} twice")
    return values


def for_each(key: str, given: T | list[T], channels: int) -> list[T]:
    """A key that has one value for all channels, or one for each."""
    values = given if isinstance(given, list) else [given] * channels
    if len(values) != channels:
        raise InputError(
            f"{key} needs one value for each of {channels} channels, not {len(values)}"
        )
    return values


def names_of(given: list[str] | None, inputs: Sequence[str]) -> list[str]:
    """The rig file's `channel_names`. Without them, several channels go by their inputs."""
    if given is None:
        return list(inputs) if len(inputs) > 1 else [""]
    return listed("channel_names", for_each("channel_names", given, len(inputs)))


def label(channels: Sequence[Channel], index: int) -> str:
    """How a message calls that one."""
    name = channels[index].name
    return "the detector" if len(channels) == 1 else f"channel {index}" + f" ({name})" * bool(name)


class Silence:
    """Warns, once for each channel, if it counts nothing. The scan goes on."""

    def __init__(self, channels: Sequence[Channel]) -> None:
        self._channels = channels
        self._since = np.zeros(len(channels), np.int64)
        """What the others have counted since each one's last click."""
        self._heard, self._told = np.zeros((2, len(channels)), bool)

    def hear(self, visits: Visits) -> None:
        if len(self._channels) == 1:
            self._heard[0] = self._heard[0] or visits.rows["counts"].any()
            return
        clicked = np.zeros_like(self._heard)
        for photons in visits.photons[:1000], visits.photons:  # the first few nearly always tell
            if not clicked.all():
                clicked[photons["channel"][photons["count"] > 0]] = True
        self._heard |= clicked
        self._since = np.where(clicked, 0, self._since + visits.rows["counts"].sum())
        self._tell(self._since >= _COUNTS_TO_WARN_AT_ONCE)

    def finish(self) -> None:
        """After a scan whose visits were all heard."""
        if not self._heard.any():
            warn(f"the detector counted nothing at all; {SILENT_ADVICE}", "silent")
        self._tell(~self._heard & (self._since >= _COUNTS_TO_WARN_AT_THE_END))

    def _tell(self, silent: np.ndarray) -> None:
        for index in np.flatnonzero(silent & ~self._told).tolist():
            warn(
                f"{label(self._channels, index)} counted nothing while the others counted "
                f"{self._since[index]:,}; {SILENT_ADVICE}",
                "silent",
            )
        self._told |= silent
