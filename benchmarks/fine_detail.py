"""How much of detail one pixel wide is kept, and how often the 90% error bars cover it."""

from itertools import product

import numpy as np

import pimae

ROW, COLUMN = np.indices((48, 48))
DETAILS = (
    (ROW == 24) & (COLUMN == 24),
    COLUMN == 20,
    ROW == COLUMN,
    COLUMN % 2 == 0,
    (ROW + 2 * COLUMN) % 5 == 0,
    (ROW + COLUMN) % 2 == 0,
)
GROUNDS_AND_LIGHTS = ((10, 100), (100, 1000), (200, 600), (1000, 100), (1000, 1500))


def scanned(rate, share, quality, rng):
    """The mask, the picture, and where its error bars hold the truth."""
    mask = (rng.random(rate.shape) < share) | DETAILS[0]
    result = pimae.fill(rng.poisson(rate), mask, quality=quality)
    return mask, result.intensity, np.abs(result.intensity - rate) <= 1.645 * result.intensity_std


def details(share, quality, rng):
    for detail, (ground, light) in product(DETAILS, GROUNDS_AND_LIGHTS):
        mask, picture, covered = scanned(np.where(detail, light, ground), share, quality, rng)
        kept = (picture[detail & mask].mean() - ground) / (light - ground)
        yield kept, covered.mean(), covered[detail].mean() if detail.sum() > 1 else 1


def textures(share, quality, rng):
    for contrast, photons in product((0.05, 0.1, 0.2, 0.5), (5, 20, 200, 1000)):
        rate = photons * rng.gamma(contrast**-2, contrast**2, ROW.shape)
        yield scanned(rate, share, quality, rng)[2].mean()


if __name__ == "__main__":
    for share, quality in product((1, 0.25), ("best", "fast")):
        rng = np.random.default_rng(0)
        cases = np.array([*details(share, quality, rng)])
        print(
            f"{share:.0%} scanned, {quality}, median (worst):",
            *(
                f"{name} {np.median(column):.2f} ({np.min(column):.2f});"
                for name, column in zip(
                    ("contrast kept", "frame covered", "detail covered", "texture covered"),
                    (*cases.T, [*textures(share, quality, rng)]),
                    strict=True,
                )
            ),
        )
