"""Endless movies on the training device: a backdrop and two cut-outs, each with its own motion."""

import torch
from torch import Tensor
from torch.nn import functional as F

from pimae.reconstruction.intensity.motion import warped
from pimae.reconstruction.intensity.training.forward_model import (
    Scan,
    counted,
    photons,
    scanning_order,
    speckle_contrast,
    uneven_dwells,
)
from pimae.reconstruction.intensity.training.random_fields import RandomFields

Reel = dict[str, Tensor]
"""All that the movies need in order to go on."""
_LAYERS = 3
_RIM_PX = 2  # for bicubic interpolation where a picture wraps around


def _layer(draws: RandomFields, pictures: Tensor, number: int) -> Reel:
    canvas = RandomFields(draws.generator, draws.count, pictures.shape[2:])
    light = pictures[(draws.uniform().flatten() * len(pictures)).long()]
    light = torch.where(draws.chance(0.5), light, light.mT) ** draws.uniform(0.8, 1.6)
    light = light / light.mean((2, 3), keepdim=True).clamp(min=1e-6)
    cover = torch.ones_like(light)
    if number:
        blobs = canvas.one_of((0.5, canvas.waves(5)), (0.5, canvas.waves(10)))
        cover = (12 * (blobs + 0.15 * canvas.waves(20) - draws.uniform(0.3, 0.9))).clamp(0, 1)
        cover, light = cover * draws.chance(0.5), light * draws.log_uniform(0.25, 2.5)
    moves = draws.chance(0.92 if number else 0.5)
    return {
        "picture": F.pad(torch.cat([light, cover], 1), (_RIM_PX,) * 4, "circular"),
        "offset_px": draws.uniform(0, light.shape[2], 2).floor(),
        "velocity_px": draws.uniform(-1, 1, 2) * draws.log_uniform(0.1, 4.5) * moves,
        "jolt_px": draws.log_uniform(0.01, 0.6) * moves,
        "bend_px": draws.waves(3, 2) * draws.log_uniform(0.3, 5) * (draws.chance(0.45) & moves),
        "phase": draws.uniform(0, 0),
    }


def _bench(draws: RandomFields) -> Reel:
    return {
        "turn": draws.one_of((0.4, draws.noise()), (0.6, scanning_order(draws)[0])),
        "share": draws.one_of((0.12, 1), (0.88, draws.log_uniform(0.06, 0.35))),
        "dwells": draws.one_of((0.92, 1), (0.08, uneven_dwells(draws))),
        "order": draws.uniform(),
        "photons": draws.one_of((0.7, draws.log_uniform(2, 300)), (0.3, photons(draws))),
        "contrast": speckle_contrast(draws, 0.3, 0.06),
    }


def _light(draws: RandomFields, reel: Reel, number: int) -> Tensor:
    """Moves one layer on, and returns its light and its cover."""
    picture, offset, velocity, jolt, bend, phase = (
        reel[f"{name}{number}"]
        for name in ("picture", "offset_px", "velocity_px", "jolt_px", "bend_px", "phase")
    )
    velocity.mul_(0.985).add_(jolt * draws.uniform(-1, 1, 2))
    offset.add_(velocity)
    phase.add_(0.17)
    lacking = picture.shape[2] - draws.shape[0]
    pixel = torch.stack(torch.broadcast_tensors(draws.column, draws.row))
    source = (pixel + offset + bend * phase.sin()) % (picture.shape[2] - 2 * _RIM_PX) + _RIM_PX
    moved = warped(picture, F.pad(source - pixel, (0, lacking, 0, lacking)), "bicubic")
    return moved[:, :, :-lacking, :-lacking]


def next_frames(draws: RandomFields, reel: Reel, pictures: Tensor) -> tuple[Scan, Tensor]:
    """One more frame of each movie, and which of them begin with it. Cuts bring in `pictures`."""
    begins = draws.chance(0.035 if reel else 1)
    cuts = begins | draws.chance(0.025)
    for number in range(_LAYERS):
        # A cut-out may also vanish or appear on its own.
        replaced = cuts | draws.chance(0.02 * bool(number))
        for name, new in _layer(draws, pictures, number).items():
            reel[f"{name}{number}"] = torch.where(replaced, new, reel.get(f"{name}{number}", new))
    for name, new in _bench(draws).items():
        reel[name] = torch.where(begins, new, reel.get(name, new))
    scene = torch.zeros((), device=draws.device)
    for number in range(_LAYERS):
        light, cover = _light(draws, reel, number).split(1, 1)
        scene = torch.lerp(scene, light.clamp(min=1e-3), cover.clamp(0, 1))
    # Masks take turns, or are drawn anew, or stay the same.
    step = torch.where(reel["order"] < 0.8, reel["share"], draws.uniform() * (reel["order"] < 0.96))
    reel["turn"] = (reel["turn"] + step) % 1
    reel["photons"] = reel["photons"] * draws.uniform(0.8, 1.25) ** draws.chance(0.03)
    dwells, rate = (reel["turn"] < reel["share"]) * reel["dwells"], scene * reel["photons"]
    contrast = reel["contrast"]
    return Scan(counted(draws, rate, dwells, contrast), dwells, rate, contrast), begins
