"""How well `objects` measures cartons that stand askew, along their own axes and the scanner's."""

import numpy as np

import pimae
from pimae.sim.tracing import Piece, Solid, turned

FLOOR = Piece("box", "top", np.array([0, -1.0, 0]), np.diag([9, 1.0, 9]))


def carton(rng):
    """Its scan from 2 m, its sides, and their directions."""
    down, turn = turned(pitch=-rng.uniform(15, 50)), turned(rng.uniform(-45, 45))
    half_m, steps = rng.uniform(0.05, 0.18, 3), np.linspace(-0.25, 0.25, rng.integers(80, 200))
    body = Piece("box", "body", np.array([0, half_m[1], 0]), turn * half_m)
    rays = np.stack([*np.meshgrid(steps, steps), np.ones((len(steps),) * 2)]).reshape(3, -1)
    hits = Solid([body, FLOOR]).first_hits(down.T @ [0, 0, -2], down.T @ rays)
    depth_m = np.where(hits > 0, hits, np.inf).min(0).clip(max=5)
    xyz = (rays * rng.normal(depth_m, rng.uniform(0.0005, 0.004)))[[0, 2, 1]].T
    return xyz[depth_m < 5], 2 * half_m, (down @ turn).T[:, [0, 2, 1]]


def measured(rng):
    xyz, sides_m, axes = carton(rng)
    thing = max(pimae.objects(xyz), key=lambda each: each.points)
    own, scanners = (
        np.abs(axes @ each).argmax(1) for each in (np.array(thing.box.axes).T, np.eye(3))
    )
    found = (thing.box.sides_m, own), (thing.size_m, scanners)
    misses_m = (np.take(*each) - sides_m for each in found)
    return *misses_m, np.take(thing.box.sides_std_m, own)


if __name__ == "__main__":
    own, scanners, stds = np.hstack([measured(np.random.default_rng(seed)) for seed in range(60)])
    print(
        f"median error of a side {1000 * np.median(np.abs(own)):.1f} mm",
        f"(bias {1000 * np.median(own):+.1f});",
        f"along the scanner's axes {1000 * np.median(np.abs(scanners)):.1f} mm;",
        f"the 90% bars cover {np.mean(np.abs(own) < 1.645 * stds):.0%},",
        f"and are {1000 * np.median(stds):.1f} mm",
    )
