"""A picture for each channel, and the ratio of two.

The intensity is filled in once, from the photons of all channels, and so has the edges that any
of them shows. What is left to find is how each pixel's light is shared among them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pimae.core.frame import Frame
from pimae.core.layers import INTENSITY, Display, Layer
from pimae.reconstruction.corrections import dark_counts
from pimae.reconstruction.stage import Conditions, Draft, Stage

_NEIGHBOURS = 24
_FILL_NEIGHBOURS = 8
_WIDTHS = (0.3, 0.7)
"""Of the smoothing in each round, as shares of the distance to the farthest neighbour."""
_AGREEING_STDS = 1.7
_TONE_STEP = 0.35
"""A step in the logarithm of the intensity, across which pixels hardly help one another."""
_TEXTURE = 0.15
"""Of the intensity. Smaller changes are taken to scale all channels alike."""
_PIXELS_AT_ONCE = 2**15


class Shares(NamedTuple):
    """Each (pixels, channels)."""

    values: np.ndarray
    variances: np.ndarray


def _chunks(length: int) -> list[slice]:
    return [slice(start, start + _PIXELS_AT_ONCE) for start in range(0, length, _PIXELS_AT_ONCE)]


def _nearest(tree: KDTree, places: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    return tree.query(places, range(1, min(count, tree.n) + 1))


def _speckle(counts: np.ndarray, tree: KDTree) -> np.ndarray:
    """For each channel, the variance that neighbours' shares have beyond counting noise."""
    some = slice(None, None, len(counts) // 4096 + 1)
    own, other = counts[some], counts[_nearest(tree, tree.data[some], 2)[1][:, -1]]
    totals = own.sum(1, keepdims=True) + 1e-9, other.sum(1, keepdims=True) + 1e-9
    both = (own + other + 0.5) / (totals[0] + totals[1] + 1)
    noise = both * (1 - both) * (1 / totals[0] + 1 / totals[1]) / 2
    # The median takes no notice of edges. That of a squared normal deviate is 0.455.
    return np.median((own / totals[0] - other / totals[1]) ** 2 / 2 / 0.455 - noise, 0).clip(0)


def _at_scanned(counts: np.ndarray, tone: np.ndarray, tree: KDTree) -> Shares:
    """Each pixel joins the neighbours that agree with it, so a clear measurement stands."""
    totals = counts.sum(1, keepdims=True)
    overall = (counts.sum(0) + 1) / (counts.sum() + counts.shape[1])
    speckle = _speckle(counts, tree)
    measured = (counts + 0.1 * overall) / (totals + 0.1)

    def noise(values: np.ndarray) -> np.ndarray:
        values = (values * (totals + 1) + overall) / (totals + 2)
        return values * (1 - values) / (totals + 0.1) + speckle

    shares = Shares(measured, noise(measured))
    worth = 1 / (1 / (totals[:, 0] + 0.1) + np.mean(speckle / (overall * (1 - overall))))
    for width in _WIDTHS:
        new, own_noise = Shares(*np.empty((2, *counts.shape))), noise(shares.values)
        for part in _chunks(len(counts)):
            apart_px, near = _nearest(tree, tree.data[part], _NEIGHBOURS)
            unlike = (shares.values[near] - shares.values[part, None]) ** 2 / (
                shares.variances[near] + shares.variances[part, None]
            )
            cost = (apart_px / (width * apart_px[:, -1:] + 0.1)) ** 2 + (
                (tone[near] - tone[part, None]) / _TONE_STEP
            ) ** 2
            weight = worth[near] * np.exp(-(cost + unlike.max(2) / _AGREEING_STDS**2) / 2)
            weight = (weight / weight.sum(1, keepdims=True))[..., None]
            new.values[part] = (weight * measured[near]).sum(1)
            # Neighbours were chosen for agreeing with the pixel's own noise, which thus lingers.
            new.variances[part] = (weight**2 * own_noise[near]).sum(1) + shares.variances[
                part
            ] / _AGREEING_STDS**4
        shares = new
    return shares


def _between(near: Shares, brighter: np.ndarray, apart_px: np.ndarray) -> Shares:
    """From (pixels, neighbours): their shares, and their intensities against the pixel's own.

    A pixel on an edge holds a mixture of both sides, so each channel's light is taken to lie on a
    line against the intensity. Where all are equally bright, that line passes through zero.
    """
    weight = 1 / (apart_px**3 * (1 + (np.log(brighter) / _TONE_STEP) ** 2))
    weight, brighter = (weight / weight.sum(1, keepdims=True))[..., None], brighter[..., None]
    light, mean = near.values * brighter, (weight * brighter).sum(1, keepdims=True)
    mean_light, texture = (weight * light).sum(1, keepdims=True), (_TEXTURE * mean) ** 2
    slope = (weight * (brighter - mean) * light).sum(1, keepdims=True) + texture * mean_light / mean
    slope /= (weight * (brighter - mean) ** 2).sum(1, keepdims=True) + texture
    values = (mean_light + slope * (1 - mean)).clip(near.values.min(1, keepdims=True))
    values /= values.sum(2, keepdims=True)
    variances = weight * ((near.values - values) ** 2 + 0.7 * near.variances)
    return Shares(values[:, 0], variances.sum(1))


def find_shares(frame: Frame, intensity: np.ndarray) -> Shares:
    """Of every pixel, row by row."""
    assert frame.channel_counts is not None
    mask, light = frame.mask, intensity / (intensity.mean() + 1e-30) + 0.01
    tone = np.log(light + 0.04)
    tree, between = KDTree(np.argwhere(mask)), np.argwhere(~mask)
    known = _at_scanned(frame.channel_counts[:, mask].T, tone[mask], tree)
    shares = Shares(*np.empty((2, mask.size, frame.channels)))
    shares.values[mask.ravel()], shares.variances[mask.ravel()] = known
    for places in (between[part] for part in _chunks(len(between))):
        apart_px, near = _nearest(tree, places, _FILL_NEIGHBOURS)
        pixel = np.ravel_multi_index(places.T, mask.shape)
        shares.values[pixel], shares.variances[pixel] = _between(
            Shares(*(each[near] for each in known)),
            light[mask][near] / light.take(pixel)[:, None],
            apart_px,
        )
    return shares


def channel_stage(conditions: Conditions) -> Stage:
    """It also takes each channel's dark counts off, and leaves the intensity as their sum."""
    names = [name or f"channel {number}" for number, name in enumerate(conditions.channels)]
    layers = [
        Layer(
            f"channel_{number}",
            "counts",
            Display(name[0].upper() + name[1:], "intensity"),
            f"expected counts of {name} in one dwell",
            True,
        )
        for number, name in enumerate(names)
    ]
    above, below = conditions.ratio
    quantity = f"{names[above]} / {names[below]}"
    ratio = Layer("ratio", "", Display("Ratio", quantity, "viridis", True, 1), has_bar=True)

    def split(drafts: Sequence[Draft]) -> None:
        for draft in drafts:
            total = draft.layers[INTENSITY.name]
            share, variance = (
                each.T.reshape(-1, *total.values.shape)
                for each in find_shares(draft.frame, total.values)
            )
            light = np.maximum(
                share * total.values - dark_counts(draft, conditions)[:, None, None], 0
            ).astype(np.float32)
            bars = np.sqrt((share * total.bar) ** 2 + variance * total.values**2).astype(np.float32)
            # The sum's error is common to both, and drops out. Their shares err in opposite ways.
            apart = variance * total.values**2 / (1 - share + 1e-9)
            divisor = np.where(light[below] > 0, light[below], np.nan)
            values = light[above] / divisor
            bar = np.sqrt(apart[above] + values**2 * apart[below]) / divisor
            draft.add(
                total.of(light.sum(0)),
                *map(Layer.of, layers, light, bars),
                ratio.of(values, bar.astype(np.float32)),
            )

    return Stage("channels", split, [*layers, ratio], {"ratio": quantity})
