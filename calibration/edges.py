"""Finding the edge between black and white that the mirror's lag is measured on."""

import numpy as np

from pimae.calibration.fitting import PoorFit


def find_edge(position: np.ndarray, counts: np.ndarray) -> float:
    """The position that best splits a line of counts into a dark and a bright side."""
    order, total = np.argsort(position), len(counts)
    amplitude = np.sqrt(counts[order].astype(float))
    left = np.arange(1, total)
    explained = np.cumsum(amplitude - amplitude.mean())[:-1] ** 2 * total / (left * (total - left))
    split = int(explained.argmax())
    if explained[split] < 0.6 * total * amplitude.var() + 1 or not 0.15 < split / total < 0.85:
        raise PoorFit(
            "target not found: "
            "no upright edge between bright and dark lies near the centre of the field"
        )
    return float(position[order][split : split + 2].mean())
