"""Belief propagation: each pixel hears what its row, and then its column, makes likely."""

from typing import NamedTuple

import numpy as np

from pimae.reconstruction.tiles import Window

_FLAT_BREAKS = 0.25
_EDGE_BREAKS = 0.3
_MOST_BREAKS = 100


class Edges(NamedTuple):
    """How readily the surface may break, between each pixel and the one below or to its right."""

    down: np.ndarray
    across: np.ndarray

    def within(self, window: Window) -> "Edges":
        return Edges(self.down[window], self.across[window])


def edges_of(intensity: np.ndarray, spacing_px: float) -> Edges:
    """A surface mostly ends where the brightness changes more than is usual in this picture.

    Breaks are made rarer in a sparse scan, so that the scanned pixels still hear one another.
    """
    light = np.maximum(np.nan_to_num(intensity), 0)
    tone = np.log(light + 0.1 * light.mean() + 1e-9)
    down, across = (np.abs(np.diff(tone, axis=a, append=tone.take([-1], a))) for a in (0, 1))
    usual = max((down.mean() + across.mean()) / 2, 0.02)
    return Edges(
        *(
            np.minimum(_FLAT_BREAKS + _EDGE_BREAKS * (change / usual) ** 2.5, _MOST_BREAKS).astype(
                np.float32
            )
            / np.float32(spacing_px)
            for change in (down, across)
        )
    )


def _sweep(lines: np.ndarray, breaks: np.ndarray, steps: np.ndarray, heard: np.ndarray) -> None:
    """Multiply into `heard` what each line hears from those before it."""
    states = lines.shape[2]
    message, ones = np.ones_like(lines[0]), np.ones(states, np.float32)
    for number in range(len(lines) - 1):
        message *= lines[number]
        message *= 1 / (message @ ones)[:, None]
        staying, breaking = message @ steps
        message = np.multiply(breaking, breaks[number], out=breaking)
        message += staying
        heard[number + 1] *= message


def _along_columns(own: np.ndarray, breaks: np.ndarray, steps: np.ndarray) -> np.ndarray:
    heard, breaks = np.ones_like(own), breaks[:-1, :, None]
    _sweep(own, breaks, steps, heard)
    _sweep(own[::-1], breaks[::-1], steps, heard[::-1])
    return heard


def normalised(volume: np.ndarray) -> np.ndarray:
    volume /= (volume @ np.ones(volume.shape[-1], volume.dtype))[..., None]
    return volume


def propagate(own: np.ndarray, edges: Edges, steps: np.ndarray, rounds: int = 1) -> np.ndarray:
    """What the other pixels make of each pixel's state, as probabilities.

    `own` (height, width, states) holds each pixel's likelihoods. `steps` (2, states, states)
    weighs going from one state to another along a surface, and across a break.
    After one round, nothing that a pixel hears has come from itself.
    """
    steps, belief = steps.astype(np.float32), own
    for later in reversed(range(rounds)):
        from_row = _along_columns(belief.swapaxes(0, 1), edges.across.T, steps).swapaxes(0, 1)
        heard = _along_columns(own * from_row, edges.down, steps)
        if later:
            belief = own * heard
    heard *= from_row
    return normalised(heard)
