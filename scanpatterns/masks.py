"""Fixed masks. True means scanned; each takes exactly the number of cells it is asked for."""

from fractions import Fraction

import numpy as np

Shape = tuple[int, int]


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


def coarse_cells(shape: Shape, count: int, rng: np.random.Generator) -> np.ndarray:
    """An even raster with the most whole rows and columns that `count` allows; may take fewer."""
    rows = int(np.clip(np.sqrt(count * shape[0] / shape[1]), 1, min(count, shape[0])))
    columns = min(count // rows, shape[1])
    rows = min(count // columns, shape[0])
    centres = [
        ((np.arange(n) + 0.5) * side / n).astype(int)
        for n, side in zip((rows, columns), shape, strict=True)
    ]
    cells = np.zeros(shape, bool)
    cells[np.ix_(*centres)] = True
    return cells
