"""The printed target for geometry. Lengths are in dot pitches, with y upwards."""

import numpy as np

PITCH_M = 0.02
REACH = 4
"""Dots on each side of the middle one."""
DOT_RADIUS, MARKER_RADIUS = 0.2, 0.32
MARKERS = ((0, 0), (1, 0), (0, 2))
"""Larger dots. Their three distances differ, which shows any mirroring or turn."""


def dots() -> list[tuple[int, int, float]]:
    """x, y and radius."""
    places = range(-REACH, REACH + 1)
    return [
        (x, y, MARKER_RADIUS if (x, y) in MARKERS else DOT_RADIUS) for x in places for y in places
    ]


def reflectivity(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Black ink on white paper."""
    ink = np.zeros(np.broadcast(x, y).shape, bool)
    near_x, near_y = (np.clip(np.round(axis), -REACH, REACH) for axis in (x, y))
    distance = np.hypot(x - near_x, y - near_y)
    for marker_x, marker_y in MARKERS:
        ink |= (near_x == marker_x) & (near_y == marker_y) & (distance < MARKER_RADIUS)
    return np.where(ink | (distance < DOT_RADIUS), 0.05, 1.0)
