"""Running Point-MAE on one cloud of any size, with answers in the cloud's own coordinates."""

from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree

from pimae.core.errors import InputError
from pimae.reconstruction.devices import choose_device
from pimae.reconstruction.points.checkpoints import PointModel, load_point_model
from pimae.reconstruction.points.grouping import chamfer_l2, farthest_points, group
from pimae.reconstruction.points.models import Autoencoder, Classifier, Segmenter

FEWEST_POINTS = 64
_MOST_CANDIDATES = 32_768
_HIDDEN_SHARE = 0.6


class PointNetwork:
    """A model, and the sample of a cloud that it sees: as many points as it was trained on."""

    def __init__(
        self, weights: Path, xyz: np.ndarray, normalize: bool = True, device: str = "auto"
    ) -> None:
        if len(xyz) < FEWEST_POINTS:
            raise InputError(
                f"the cloud has {len(xyz)} points, but Point-MAE needs at least {FEWEST_POINTS}"
            )
        self.weights, self.device = weights, choose_device(device)
        self.model: PointModel = load_point_model(weights).to(self.device)
        # Centred in float64, before float32 could lose a UTM coordinate's centimetres.
        self.centre = xyz.mean(0) if normalize else np.zeros(3)
        self.scale = float(np.linalg.norm(xyz - self.centre, axis=1).max()) if normalize else 1.0
        if not self.scale:
            raise InputError("all the cloud's points lie in one place")
        self.unit = ((xyz - self.centre) / self.scale).astype(np.float32)
        wanted, sample = 2048 if isinstance(self.model, Segmenter) else 1024, self.unit
        if len(sample) > _MOST_CANDIDATES:
            sample = np.random.default_rng(0).choice(sample, _MOST_CANDIDATES, replace=False)
        if len(sample) > wanted:
            sample = sample[farthest_points(torch.from_numpy(sample)[None], wanted)[0]]
        self.sample = sample
        self.points = torch.from_numpy(sample)[None].to(self.device)
        self.patches = group(self.points)

    def _require(self, kind: type[PointModel]) -> None:
        if not isinstance(self.model, kind):
            raise InputError(
                f"{self.weights} holds {self.model.kind} weights, "
                f"but {kind.kind} weights are needed"
            )

    @torch.inference_mode()
    def logits(self) -> np.ndarray:
        self._require(Classifier)
        return self.model(self.patches)[0].cpu().numpy()

    @torch.inference_mode()
    def embedding(self) -> np.ndarray:
        """The maximum and then the mean of the encoder's tokens, from any kind of model."""
        tokens = self.model.backbone(self.patches)[0]
        return torch.cat([tokens.amax(0), tokens.mean(0)]).cpu().numpy()

    @torch.inference_mode()
    def parts(self, category: int) -> np.ndarray:
        """A label for every point of the cloud: that of the nearest one in the sample."""
        self._require(Segmenter)
        assert isinstance(self.model, Segmenter)
        if category >= self.model.categories:
            raise InputError(
                f"{self.weights} knows the categories 0 to {self.model.categories - 1}"
            )
        scores = self.model(self.patches, self.points, torch.tensor([category], device=self.device))
        return scores[0].argmax(1).cpu().numpy()[KDTree(self.sample).query(self.unit)[1]]

    @torch.inference_mode()
    def masked_reconstruction(self, seed: int) -> tuple[np.ndarray, np.ndarray, float]:
        """The points shown, those predicted for the hidden patches, and the Chamfer L2 loss."""
        self._require(Autoencoder)
        centres, offsets = (part[0] for part in self.patches)
        order = np.random.default_rng(seed).permutation(len(centres))
        hidden = torch.from_numpy(order < int(_HIDDEN_SHARE * len(centres))).to(self.device)
        predicted = self.model(self.patches, hidden[None])[0]
        shown, filled = (
            np.unique((local + centres[which, None]).flatten(0, 1).cpu().numpy(), axis=0)
            * np.float64(self.scale)
            + self.centre
            for local, which in ((offsets[~hidden], ~hidden), (predicted, hidden))
        )
        return shown, filled, chamfer_l2(predicted, offsets[hidden]).item()
