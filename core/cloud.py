"""A point cloud in the user's own coordinates."""

from dataclasses import dataclass, field

import numpy as np

MAX_POINTS = 50_000_000


@dataclass(frozen=True, eq=False)
class Cloud:
    xyz: np.ndarray
    """(n, 3) in float64, as float32 would lose half a metre in UTM."""
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    """One value a point, by name."""
    dropped: int = 0
    """Points of the source that were not finite."""

    def __len__(self) -> int:
        return len(self.xyz)
