"""The classical rival of Point-MAE: the nearest labelled cloud, by blurred occupancy."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from pimae.core.cloud import CloudSet
from pimae.reconstruction.points.sampling import Placement


def unit(xyz: np.ndarray) -> np.ndarray:
    return Placement.of(xyz).to_unit(xyz)


def occupancy(xyz: np.ndarray) -> np.ndarray:
    counts = np.histogramdd(unit(xyz), 12, [(-1, 1)] * 3)[0]
    return np.sqrt(gaussian_filter(counts, 0.6) / len(xyz)).ravel()


class Templates:
    def __init__(self, clouds: CloudSet) -> None:
        specimens = clouds.split("train", "")
        self.clouds = [specimen.read() for specimen in specimens]
        self.labels = np.array([specimen.label for specimen in specimens])
        self.features = np.array([occupancy(cloud.xyz) for cloud in self.clouds])

    def _ranked(self, xyz: np.ndarray) -> np.ndarray:
        return cdist(occupancy(xyz)[None], self.features)[0].argsort()

    def label(self, xyz: np.ndarray) -> int:
        return self.labels[self._ranked(xyz)[0]]

    def parts(self, xyz: np.ndarray, label: int) -> np.ndarray:
        """Each point takes the vote of the nearest points in its class's five nearest clouds."""
        ranked = self._ranked(xyz)
        votes = [
            cloud.fields["part"][KDTree(unit(cloud.xyz)).query(unit(xyz))[1]]
            for cloud in (self.clouds[index] for index in ranked[self.labels[ranked] == label][:5])
        ]
        return np.array([np.bincount(column).argmax() for column in np.transpose(votes)])
