"""Fixed masks. True means scanned; each takes exactly the number of cells it is asked for."""

from fractions import Fraction

import numpy as np

Shape = tuple[int, int]
_PLASTIC = 1.324717957244746  # does in two dimensions what the golden ratio does in one


def scanned_count(cells: int, masked_percent: float) -> int:
    """Cells left to scan, rounded down as in the paper, and at least one."""
    return max(1, int(cells * (100 - Fraction(str(masked_percent))) / 100))


def patch_grid(shape: Shape, patch_px: int) -> Shape:
    """Rows and columns of patches. Those on the bottom and right edges may be cut short."""
    return -(-shape[0] // patch_px), -(-shape[1] // patch_px)


def patches_to_pixels(cells: np.ndarray, shape: Shape, patch_px: int) -> np.ndarray:
    return cells[np.ix_(np.arange(shape[0]) // patch_px, np.arange(shape[1]) // patch_px)]


def random_cells(shape: Shape, count: int, rng: np.random.Generator) -> np.ndarray:
    return (rng.permutation(shape[0] * shape[1]) < count).reshape(shape)


def stratified_cells(shape: Shape, count: int, rng: np.random.Generator) -> np.ndarray:
    """One random cell in each of `count` compact regions of equal area."""
    rows, columns = np.indices(shape).reshape(2, -1)
    bands = min(shape[0], max(1, round(np.sqrt(count * shape[0] / shape[1]))))
    band = rows * bands // shape[0]
    snake = np.lexsort((rows, np.where(band % 2, -columns, columns), band))
    edges = np.arange(count + 1) * len(snake) // count
    cells = np.zeros(len(snake), bool)
    cells[snake[rng.integers(edges[:-1], edges[1:])]] = True
    return cells.reshape(shape)


def _lattice(shape: Shape, count: int) -> Shape:
    rows = int(np.clip(np.sqrt(count * shape[0] / shape[1]), 1, min(count, shape[0])))
    columns = min(count // rows, shape[1])
    return min(count // columns, shape[0]), columns


def coarse_cells(shape: Shape, count: int, rng: np.random.Generator, turn: int = 0) -> np.ndarray:
    """An even raster with the most whole rows and columns that `count` allows; may take fewer.

    Each `turn` shifts it, until every cell has had one.
    """
    lines = _lattice(shape, count)
    gaps = tuple(-(-side // n) for n, side in zip(lines, shape, strict=True))
    order = np.argsort(even_order(gaps), axis=None)
    shifts = np.unravel_index(order[turn % len(order)], gaps)
    centres = [
        (((np.arange(n) + 0.5) * side / n).astype(int) + shift) % side
        for n, side, shift in zip(lines, shape, shifts, strict=True)
    ]
    cells = np.zeros(shape, bool)
    cells[np.ix_(*centres)] = True
    return cells


def even_order(shape: tuple[int, ...]) -> np.ndarray:
    """A number from 0 to 1 for each cell, such that those within any range are evenly spread."""
    rows, columns = np.indices(shape)
    return (rows / _PLASTIC + columns / _PLASTIC**2) % 1


def later_cells(first: np.ndarray, order: np.ndarray, turn: int) -> np.ndarray:
    """As many cells as `first` has: those whose `turn` it is, when the others follow in `order`."""
    count = int(first.sum())
    queue = np.argsort(order - 2 * first, axis=None)
    cells = np.zeros_like(first)
    cells.flat[queue.take(range(turn * count, (turn + 1) * count), mode="wrap")] = True
    return cells
