"""The Point-MAE authors' .pth files, loaded without running any code that they may hold."""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pimae.core.errors import InputError
from pimae.reconstruction.points.architecture import PointArchitecture
from pimae.reconstruction.points.models import Autoencoder, Classifier, PointModel, Segmenter

# The start of their key, and of ours.
_NAMES = {
    "encoder.first_conv.0": "backbone.embed.first.0.linear",
    "encoder.first_conv.1": "backbone.embed.first.0.norm",
    "encoder.first_conv.3": "backbone.embed.first.1",
    "encoder.second_conv.0": "backbone.embed.second.0.linear",
    "encoder.second_conv.1": "backbone.embed.second.0.norm",
    "encoder.second_conv.3": "backbone.embed.second.1",
    "pos_embed": "backbone.position",
    "blocks": "backbone.stack",
    "norm": "backbone.norm",
    "decoder_pos_embed": "position",
    "MAE_decoder.blocks": "decoder.blocks",
    "MAE_decoder.norm": "norm",
    "increase_dim.0": "output",
    "cls_token": "class_token",
    "cls_pos": "class_position",
    "cls_head_finetune.0": "head.0.linear",
    "cls_head_finetune.1": "head.0.norm",
    "cls_head_finetune.4": "head.2.linear",
    "cls_head_finetune.5": "head.2.norm",
    "cls_head_finetune.8": "head.4",
    "label_conv.0": "category.linear",
    "label_conv.1": "category.norm",
    "propagation_0.mlp_convs.0": "spread.0.linear",
    "propagation_0.mlp_bns.0": "spread.0.norm",
    "propagation_0.mlp_convs.1": "spread.1.linear",
    "propagation_0.mlp_bns.1": "spread.1.norm",
    "convs1": "head.0.linear",
    "bns1": "head.0.norm",
    "convs2": "head.2.linear",
    "bns2": "head.2.norm",
    "convs3": "head.3",
}


def _renamed(key: str) -> str:
    key = re.sub(r"^((module|base_model|MAE_encoder)\.)+", "", key)
    for theirs, ours in _NAMES.items():
        if key == theirs or key.startswith(f"{theirs}."):
            return ours + key.removeprefix(theirs)
    return key


def _reshaped(tensor: Tensor) -> Tensor:
    """Their one-wide convolutions are linear layers, and their tokens plain vectors."""
    if tensor.ndim != 3:
        return tensor
    return tensor.flatten() if tensor.shape[:2] == (1, 1) else tensor[..., 0]


def _read(path: Path) -> dict[str, Tensor]:
    # Segmentation files keep their scores as numpy scalars, saved by numpy 1 or 2.
    scalar = np.float64(0).__reduce__()[0]
    numbers = [type(np.dtype(name)) for name in ("f4", "f8", "i4", "i8")]
    allowed: list[Any] = [scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype, *numbers]
    if not path.is_file():
        raise InputError(f"there is no weights file {path}")
    try:
        with torch.serialization.safe_globals(allowed):
            saved = torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} holds more than tensors and numbers, so it is not safe to load"
        ) from error
    except Exception as error:  # torch has many ways of failing on a cut-off file
        raise InputError(f"{path} is not a PyTorch checkpoint, or is damaged") from error
    if isinstance(saved, dict):
        saved = next(
            (saved[key] for key in ("base_model", "model", "model_state_dict") if key in saved),
            saved,
        )
    if not isinstance(saved, dict) or not all(
        isinstance(value, Tensor) for value in saved.values()
    ):
        raise InputError(f"{path} holds no Point-MAE weights")
    return {_renamed(str(key)): _reshaped(value) for key, value in saved.items()}


def load_pth(path: Path) -> PointModel:
    """Its kind and size are read off the tensors."""
    tensors = _read(path)
    if "backbone.norm.weight" not in tensors:
        raise InputError(f"{path} holds no Point-MAE weights")

    def length(*keys: str, axis: int = 0) -> int:
        return next((tensors[key].shape[axis] for key in keys if key in tensors), 0)

    def depth(stack: str) -> int:
        return sum(key.startswith(stack) and key.endswith("norm1.weight") for key in tensors)

    size = PointArchitecture(
        length("backbone.norm.weight"),
        depth("backbone.stack"),
        depth("decoder"),
        length("head.4.weight", "head.3.weight"),
        length("category.linear.weight", axis=1),
        points=2048 if "category.linear.weight" in tensors else 1024,
    )
    if size.width % size.head_width or not size.depth:
        raise InputError(f"{path} is none of Point-MAE's sizes: its width is {size.width}")
    model = (Segmenter if size.categories else Classifier if size.labels else Autoencoder)(size)
    wanted = {key: tensor.shape for key, tensor in model.state_dict().items()}
    if misfits := sorted(
        {key for key, _ in wanted.items() ^ {(k, v.shape) for k, v in tensors.items()}}
    ):
        raise InputError(
            f"{path} is not a whole Point-MAE {model.kind}: it differs in {', '.join(misfits[:5])}"
        )
    model.load_state_dict(tensors)
    return model.eval()
