"""Which patches pretraining hides, and the Chamfer distances that score their prediction."""

import numpy as np
import torch
from torch import Tensor

from pimae.reconstruction.points.grouping import Patches, gather

HIDDEN_SHARE = 0.6


def hide(
    patches: Patches, rng: np.random.Generator, masking: str = "random"
) -> tuple[Patches, Patches]:
    """The shown patches and the hidden: `random` ones, or a `block` of those nearest to one."""
    centres = patches.centres
    rank = torch.from_numpy(rng.random(centres.shape[:2], np.float32)).to(centres.device)
    if masking == "block":
        rank = (centres - gather(centres, rank.argmin(1, keepdim=True))).norm(dim=2)
    order, count = rank.argsort(1), int(HIDDEN_SHARE * centres.shape[1])
    return patches.pick(order[:, count:]), patches.pick(order[:, :count])


def _nearest_squared(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    squared = (first[..., :, None, :] - second[..., None, :, :]).square().sum(-1)
    return squared.min(-1).values, squared.min(-2).values


def chamfer_l2(first: Tensor, second: Tensor) -> Tensor:
    """Mean squared distance to the nearest point of the other set, summed over both ways."""
    there, back = _nearest_squared(first, second)
    return there.mean() + back.mean()


def chamfer_l1(first: Tensor, second: Tensor) -> Tensor:
    """Mean distance to the nearest point of the other set, averaged over both ways."""
    # The root has no gradient at zero.
    there, back = (gaps.clamp(min=1e-18).sqrt() for gaps in _nearest_squared(first, second))
    return (there.mean() + back.mean()) / 2


CHAMFER = {"l1": chamfer_l1, "l2": chamfer_l2}
