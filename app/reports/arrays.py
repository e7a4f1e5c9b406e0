"""A run as dense arrays. Each is read a few frames at a time, so that a long run fits."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from pimae.core.layers import COUNTS, EXPOSURE, MASK, Display, Layer
from pimae.core.messages import warn
from pimae.core.returns import EXPORTED, RETURN, SECOND_DEPTH
from pimae.core.store import Run
from pimae.core.store.pictures import frames_per_chunk

_OF_A_CHANNEL = re.compile(r"channel_\d+(_std)?")
_CHANNEL_COUNTS = Layer("channel_counts", "counts", Display("", "photons counted in each channel"))
_CHANNEL_INTENSITY = Layer(
    "channel_intensity", "counts", Display("", "intensity of each channel"), has_bar=True
)
_RETURNS = {
    "returns_m": ("m", "range of each surface, nearest first"),
    "returns_std_m": ("m", "standard deviation of that range"),
    "returns_signal": ("counts", "photons from the surface in one dwell, without dead time"),
    "returns_reflectivity": ("counts m2", "those photons times the square of the range"),
}


@dataclass(frozen=True, eq=False)
class Stack:
    """One array of an export: (frames, height, width), or with a `further` axis after the first."""

    layer: Layer
    frames: range
    picture_shape: tuple[int, int]
    read: Callable[[range], np.ndarray]
    """Gives some of its frames."""
    further: dict[str, int] = field(default_factory=dict)
    """The name and length of that axis."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.frames), *self.further.values(), *self.picture_shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.layer.dtype)

    def blocks(self) -> Iterator[np.ndarray]:
        step = frames_per_chunk(self.picture_shape)
        for start in range(0, len(self.frames), step):
            yield self.read(self.frames[start : start + step])

    def whole(self) -> np.ndarray:
        values, start = np.empty(self.shape, self.dtype), 0
        for block in self.blocks():
            values[start : (start := start + len(block))] = block
        return values


def measured(run: Run, frames: range) -> dict[str, Stack]:
    """Counts, mask and, where it is known, exposure; with several channels, their counts too."""

    def exposure_s(block: range) -> np.ndarray:
        return np.nan_to_num(run.summed("dwell_s", block)[0], nan=run.dwell_s or 0)

    def channel_counts(block: range) -> np.ndarray:
        return np.array([run.frame(index).channel_counts for index in block])

    def stack(layer: Layer, dtype: str, read: Callable[[range], np.ndarray], **axis: int) -> Stack:
        return Stack(replace(layer, dtype=dtype), frames, run.header.shape, read, axis)

    stacks = [
        stack(COUNTS, "i8", lambda block: run.summed("counts", block)[0]),
        stack(MASK, "?", lambda block: run.summed("counts", block)[1]),
    ]
    if run.dwell_s:
        stacks.append(stack(EXPOSURE, "f8", exposure_s))
    if (channels := len(run.header.channels)) > 1:
        stacks.append(stack(_CHANNEL_COUNTS, "i8", channel_counts, channel=channels))
    return {each.layer.name: each for each in stacks}


def counts_or_nan(run: Run, frames: range) -> Stack:
    """For formats that have no mask beside the counts."""

    def read(block: range) -> np.ndarray:
        counts, mask = run.summed("counts", block)
        return np.where(mask, counts, np.nan)

    return Stack(replace(COUNTS, dtype="f8"), frames, run.header.shape, read)


def pictures(run: Run, frames: range, name: str | None) -> dict[str, Stack]:
    """A reconstruction's layers and their error bars, as they are stored."""
    if not (details := run.details(name)):
        if run.reconstructions():
            warn(
                f"{run.path} has grown since it was reconstructed, so only its counts are exported"
            )
        return {}
    return {
        each.name: Stack(each, frames, run.header.shape, partial(_stored, run, details, each.name))
        for layer in map(Layer.from_json, details["descriptions"])
        for each in layer.pictures()
    }


def _stored(run: Run, details: dict[str, Any], name: str, block: range) -> np.ndarray:
    """A scan may have gone on since it was reconstructed."""
    stack = run.stored_layer(details, name, slice(block.start, block.stop))
    return np.pad(stack, [(0, len(block) - len(stack)), (0, 0), (0, 0)], constant_values=np.nan)


def reconstructed(run: Run, frames: range, name: str | None) -> dict[str, Stack]:
    """The `pictures`, with those of the channels stacked, and the table of returns as arrays."""
    stored = pictures(run, frames, name)
    stacks = {key: each for key, each in stored.items() if not _OF_A_CHANNEL.fullmatch(key)}
    if "channel_0" in stored:
        channels = len(run.header.channels)
        for layer, end in zip(_CHANNEL_INTENSITY.pictures(), ("", "_std"), strict=True):
            read = partial(_together, [stored[f"channel_{n}{end}"] for n in range(channels)])
            stacks[layer.name] = Stack(layer, frames, run.header.shape, read, {"channel": channels})
    if SECOND_DEPTH.name in stored:
        stacks |= _returns(run, frames, run.details(name))
    return stacks


def _together(stacks: list[Stack], block: range) -> np.ndarray:
    return np.stack([each.read(block) for each in stacks], 1)


def _returns(run: Run, frames: range, details: dict[str, Any]) -> dict[str, Stack]:
    shape, step = run.header.shape, frames_per_chunk(run.header.shape)
    blocks = (frames[start : start + step] for start in range(0, len(frames), step))
    most = max(1, *(run.stored_returns(details, block).most for block in blocks))

    def read(name: str, block: range) -> np.ndarray:
        table = run.stored_returns(details, block)
        return table.stacks((len(block), *shape), most)[name].swapaxes(0, 1)

    layers = (
        Layer(name, unit, Display("", meaning), dtype=RETURN[EXPORTED[name]].str)
        for name, (unit, meaning) in _RETURNS.items()
    )
    return {
        each.name: Stack(each, frames, shape, partial(read, each.name), {"return": most})
        for each in layers
    }


def channel_names(run: Run) -> list[str]:
    """Empty for a run with one channel."""
    channels = run.header.channels
    return [each.name for each in channels] if len(channels) > 1 else []
