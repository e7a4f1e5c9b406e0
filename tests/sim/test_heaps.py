import numpy as np
import pytest

from pimae.sim.families import block
from pimae.sim.heaps import Thing, heap
from pimae.sim.range_sensors import sensed
from pimae.sim.tracing import Solid


def cube(centre, half):
    pieces = [block("box", centre, (half,) * 3)]
    return Thing(pieces, Solid(pieces).surface(300, np.random.default_rng(0)))


def test_a_dropped_thing_comes_to_rest_on_what_is_beneath_it():
    down, host = np.array([0.0, -1, 0]), cube((0, 0.5, 0), 0.5)
    assert cube((0.3, 0, 0), 0.1).slid(down, [host]).centre == pytest.approx(
        (0.3, 1.1, 0), abs=1e-3
    )
    assert cube((0.7, 0, 0), 0.1).slid(down, [host]) is None


@pytest.mark.parametrize("seed", range(12))
def test_things_are_above_the_ground_and_their_points_before_the_scanner(seed):
    scene = heap(rng := np.random.default_rng(seed), 100)
    assert min(thing.skin[:, 1].min() for thing in scene.things) > -1e-9
    xyz, owner = sensed(scene, rng)
    assert (xyz[:, 1] > 0).all()
    assert -1 <= owner.min() <= owner.max() < len(scene.things)
