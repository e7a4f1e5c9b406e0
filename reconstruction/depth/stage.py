"""The stages for depth: one fills the table of returns, and the next makes layers of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from pimae.core.layers import SIGNAL
from pimae.core.returns import Returns
from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.depth.arrivals import Arrivals
from pimae.reconstruction.depth.background import Background
from pimae.reconstruction.depth.classical_pooling import pool_classically
from pimae.reconstruction.depth.clear_returns import FALSE_ALARMS, clear_returns
from pimae.reconstruction.depth.fill import Filled, Filler, fill_nearest, fill_surface
from pimae.reconstruction.depth.memory import remembering
from pimae.reconstruction.depth.peaks import CLEAR_PHOTONS
from pimae.reconstruction.depth.pooling import Pooler
from pimae.reconstruction.depth.scale import RangeScale
from pimae.reconstruction.depth.surfaces import (
    RESOLVED_SIGMAS,
    Surface,
    nearest_first,
    pooled_surfaces,
    unpooled_surfaces,
    without_returns,
)
from pimae.reconstruction.intensity.classical import nearest
from pimae.reconstruction.stage import Conditions, Draft, Stage

_LAYER_SHARE = 0.02
"""Of the scanned pixels. Fewer returns than that are not worth a pass of the network."""
_UNPOOLED_FALSE_ALARMS = 0.005
_STARVED_SHARE = 0.4
"""Where more of the scanned pixels have a clear return, the network pools no better."""


class _Steps(NamedTuple):
    pool: Pooler
    fill: Filler
    settings: dict[str, Any]
    weights_sha256: str | None = None


@dataclass
class DepthEstimator:
    method: str
    weights: Path | None
    device: str
    thorough: bool
    pooling: bool = True

    @cached_property
    def _steps(self) -> _Steps:
        if self.method != "pimae" or not self.pooling:
            pooling = self.pooling and "belief propagation"
            return _Steps(pool_classically, fill_nearest, {"pooling": pooling})
        from pimae.reconstruction.depth.inference import DepthNetworks

        networks = DepthNetworks(self.weights, self.device, self.thorough)
        settings = {
            "pooling": "network",
            "thorough": self.thorough,
            "fill_weights_sha256": networks.fill_sha256,
        }
        return _Steps(networks.pool, networks.fill, settings, networks.pooling_sha256)

    def stages(self, conditions: Conditions) -> Iterator[Stage]:
        def find_returns(drafts: Sequence[Draft]) -> None:
            for draft in drafts:
                self._find_returns(draft, conditions)

        def add_layers(drafts: Sequence[Draft]) -> None:
            for draft in drafts:
                assert draft.returns
                draft.add(*draft.returns.layers(draft.frame.mask.shape, relative))

        relative = conditions.calibration.time_zero_ps is None
        yield Stage(
            "returns", find_returns, [SIGNAL], self._steps.settings, self._steps.weights_sha256
        )
        if conditions.other_rate:
            yield conditions.other_rate.stage()
        if conditions.movie and self.pooling:
            yield Stage("depth memory", _remember)
        yield Stage("depth layers", add_layers, Returns().layers((0, 0), relative))

    def _surfaces(
        self, arrivals: Arrivals, scale: RangeScale, intensity: np.ndarray
    ) -> tuple[list[Surface], Background]:
        """The gate comes last, as the background and other returns' tails need all the photons."""
        pulses, background = clear_returns(
            arrivals, FALSE_ALARMS if self.pooling else _UNPOOLED_FALSE_ALARMS
        )
        inside = scale.holds(pulses["time_ps"])
        if not self.pooling:
            return unpooled_surfaces(pulses[inside], intensity.shape), background
        if scale.gate:
            arrivals = without_returns(background, arrivals, pulses[~inside])
            arrivals = arrivals.of(arrivals.photons.where(scale.holds(arrivals.photons.time_ps)))
        pulses = pulses[inside]
        clear = np.unique(pulses["pixel"][pulses["counted"] >= CLEAR_PHOTONS])
        starved = len(clear) < _STARVED_SHARE * np.count_nonzero(arrivals.dwells)
        pooler = self._steps.pool if starved else pool_classically
        layers = pooled_surfaces(background, arrivals, pulses, intensity, pooler)
        # Within a gate the user has chosen the layer already.
        return nearest_first(layers, arrivals, not scale.gate), background

    def _filled(self, layers: Sequence[Surface], background: Background) -> list[Filled]:
        mask = background.arrivals.dwells > 0
        sigma_ps = background.arrivals.response.sigma_ps
        filled: list[Filled] = []
        for layer in layers:
            worthwhile = not filled or np.mean(layer.photons[mask] > 0) > _LAYER_SHARE
            own = fill_surface(background, layer, self._steps.fill if worthwhile else fill_nearest)
            # Where a layer ends, the one behind it moves up a rank, and both are filled in.
            for earlier in filled:
                again = np.abs(own.time_ps - earlier.time_ps) < RESOLVED_SIGMAS / 2 * sigma_ps
                own.time_ps[again & ~layer.clear] = np.nan
            if filled:
                own.time_ps[np.isnan(filled[0].time_ps) & ~layer.clear] = np.nan
            filled.append(own)
        return filled

    def _find_returns(self, draft: Draft, conditions: Conditions) -> None:
        frame = draft.measured
        arrivals = draft.arrivals
        intensity = draft.layers["intensity"].values
        assert arrivals
        scale = RangeScale.of(frame, arrivals, conditions.calibration, conditions.gate)
        mask = frame.mask
        layers, background = self._surfaces(arrivals, scale, intensity)
        shape = (len(layers), *mask.shape)
        measured = np.reshape([layer.signal for layer in layers], shape) / np.where(
            mask, frame.dwells, 1
        )
        signal = _signal(intensity, background, scale, measured)
        draft.add(SIGNAL.of(signal.astype(np.float32)))
        if self.pooling:
            filled = self._filled(layers, background)
        else:
            filled = [Filled(each.time_ps, each.time_std_ps, each.lean_ps) for each in layers]
        time_ps, std_ps, lean_ps = np.reshape(filled, (len(layers), 3, *mask.shape)).swapaxes(0, 1)
        # Between the scanned pixels, each surface keeps its nearest share of the signal.
        shares = (measured + 1e-9) / (measured + 1e-9).sum(0)
        photons = np.where(
            mask, measured, np.reshape([nearest(each, mask) for each in shares], shape) * signal
        )
        rate_mhz = photons / frame.channels / (frame.dwell_s or np.inf) / 1e6
        walk_ps, walk_std_ps = conditions.calibration.range_walk_ps(rate_mhz)
        time_ps, std_ps = time_ps - walk_ps, np.hypot(std_ps, walk_std_ps)
        lean_m = lean_ps * METRES_PER_PS
        draft.returns = Returns.of(scale.range_m(time_ps), std_ps * METRES_PER_PS, photons, lean_m)


def _remember(drafts: Sequence[Draft]) -> None:
    (draft,) = drafts
    assert draft.returns and draft.arrivals  # noqa: PT018
    draft.returns, draft.memories["depth"] = remembering(
        draft.returns, draft.arrivals, draft.memories.get("depth")
    )


def _signal(
    intensity: np.ndarray, background: Background, scale: RangeScale, measured: np.ndarray
) -> np.ndarray:
    """The intensity less the background, or the returns' sum where that difference is noisy."""
    arrivals, edges_ps = background.arrivals, background.edges_ps
    mask, steps = arrivals.dwells > 0, np.linspace(0, 1, 17)[1::2, None]
    open_share = scale.holds(edges_ps[:-1] + steps * np.diff(edges_ps)).mean(0)
    stray = nearest(background.total(open_share), mask)
    returned = nearest(measured.sum(0), mask)
    doubt = stray / (stray + 4 * ndimage.uniform_filter(returned, 5) + 20)
    return (1 - doubt) * np.maximum(intensity - stray, 0) + doubt * returned
