"""Intensity weights of earlier releases, as the special case of one iteration that they are."""

from dataclasses import replace

import torch
from torch.nn import functional as F

from pimae.reconstruction.intensity.data_step import OUTPUTS
from pimae.reconstruction.intensity.network import CONTEXT_CHANNELS
from pimae.reconstruction.learning.weights import Weights

_ENTRANCE = "autoencoder.head.fine_in.0"


def migrated(weights: Weights) -> Weights:
    """In today's format. Inputs and outputs that they lacked get weights of zero."""
    version, tensors = weights.header["format_version"], dict(weights.tensors)
    if version >= 3:
        return weights
    if version == 1:
        for name in [name for name in tensors if ".output." in name]:
            old = tensors[name]
            lacking = len(old) // 3 * (OUTPUTS - 3)
            tensors[name] = torch.cat([old, old.new_zeros(lacking, *old.shape[1:])])
    if weights.header["architecture"]["head_width"]:
        *known, mask = tensors[f"{_ENTRANCE}.weight"].split(1, 1)
        bias = tensors[f"{_ENTRANCE}.bias"].float()
        if version == 2:  # exposure came in through a convolution of its own
            known.append(tensors.pop("exposure_in.weight"))
            bias = bias + tensors.pop("exposure_in.bias")
        kernel = torch.cat(known, 1)
        kernel = F.pad(kernel, (0, 0, 0, 0, 0, 1 + CONTEXT_CHANNELS - kernel.shape[1]))
        tensors |= {f"{_ENTRANCE}.weight": torch.cat([kernel, mask], 1), f"{_ENTRANCE}.bias": bias}
    design = {
        "iterations": [weights.header["architecture"]],
        "filters": False,
        "remembers": "recall.output.weight" in tensors,
    }
    renamed = {
        name.replace("autoencoder.", "iterations.0."): each for name, each in tensors.items()
    }
    return replace(weights, tensors=renamed, header=weights.header | {"architecture": design})
