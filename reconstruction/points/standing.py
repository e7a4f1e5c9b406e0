"""What stands clear of a scene's background, cut into pieces."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from pimae.reconstruction.points.background import CLEAR, Background
from pimae.reconstruction.points.outlook import Outlook
from pimae.reconstruction.points.pieces import FEWEST_IN_AN_OBJECT, pieces_of
from pimae.reconstruction.points.planes import Plane

_LOWEST_FOOT = 0.5
"""In thicknesses of the ground."""


@dataclass(frozen=True, eq=False)
class Standing:
    outlook: Outlook
    background: Background
    pieces: list[np.ndarray]
    """Indices into the outlook."""

    @classmethod
    def of(cls, outlook: Outlook) -> "Standing":
        background = Background.of(outlook)
        clear = np.flatnonzero(background.clearance(outlook.xyz) > CLEAR)
        if len(clear) < FEWEST_IN_AN_OBJECT:
            return cls(outlook, background, [])
        outlook = outlook.suited_to(clear)
        pieces = (clear[piece] for piece in pieces_of(outlook.places[clear]))
        return cls(outlook, background, [p for p in pieces if not background.owns(outlook.xyz[p])])

    @cached_property
    def indices(self) -> np.ndarray:
        return np.concatenate(self.pieces)

    @cached_property
    def ground(self) -> Plane | None:
        return self.background.ground(self.outlook.xyz[self.indices])

    @cached_property
    def step_m(self) -> float:
        return self.outlook.step * float(np.median(self.outlook.xyz[self.indices, 1]))

    @cached_property
    def upright(self) -> np.ndarray:
        """Every point's place on the ground and its height, in steps. Without one, x, y and z."""
        xyz, ground = self.outlook.xyz, self.ground
        return (np.c_[ground.flat(xyz), ground.heights(xyz)] if ground else xyz) / self.step_m

    def numbered(self, groups: list[np.ndarray]) -> np.ndarray:
        """Each point's group, or -1. A group gets back its foot, which was cut with the ground."""
        numbers = np.full(len(self.outlook.xyz), -1)
        for number, group in enumerate(groups):
            numbers[group] = number
        if groups and self.ground:
            plan, heights = self.upright[:, :2], self.upright[:, 2]
            thickness = self.ground.thickness / self.step_m
            ankles = np.flatnonzero((numbers >= 0) & (heights < CLEAR * thickness + 2.5))
            low = (heights > _LOWEST_FOOT * thickness) & (heights <= CLEAR * thickness)
            feet = np.flatnonzero(low & (numbers < 0))
            reach = 1 + thickness / 4
            above = KDTree(plan[ankles]).query(plan[feet], distance_upper_bound=reach)[1]
            numbers[feet] = np.append(numbers[ankles], -1)[above]
        return numbers
