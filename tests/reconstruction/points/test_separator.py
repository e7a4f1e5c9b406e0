"""The steps from a scene's points to its objects, against closed forms."""

import numpy as np
import pytest
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from pimae.reconstruction.points.architecture import SEPARATOR
from pimae.reconstruction.points.clusters import linked
from pimae.reconstruction.points.perspective import Perspective
from pimae.reconstruction.points.scene_graph import SceneGraph
from pimae.reconstruction.points.separator import Separator
from pimae.reconstruction.points.training.scenes import generated_cloud


def corner(side=80):
    """A floor 0.3 m below the scanner that meets a wall at 2 m, and which points are the wall's."""
    x, z = np.meshgrid(np.linspace(-0.3, 0.3, side), np.linspace(-0.45, 0.15, side))
    depth_m = np.where(z < -0.15, -0.3 / np.minimum(z, -0.15), 2).ravel()
    noisy_m = np.random.default_rng(0).normal(depth_m, 0.001)
    return np.c_[x.ravel(), np.ones(x.size), z.ravel()] * noisy_m[:, None], depth_m == 2


def test_patches_end_at_a_crease_and_give_its_planes():
    xyz, on_wall = corner()
    graph = SceneGraph.of(Perspective.of(xyz))
    own = graph.patch_of[graph.perspective.representative]
    wall_share = np.bincount(own, on_wall) / np.bincount(own)
    assert np.mean((wall_share[own] > 0.5) == on_wall) > 0.995
    planes = graph.planes(np.ones(len(graph.patches), bool), 2)
    floor, wall = sorted(planes, key=lambda plane: -plane.normal[2])
    assert [*floor.normal, floor.offset] == pytest.approx([0, 0, 1, -0.3], abs=0.004)
    assert [*wall.normal, wall.offset] == pytest.approx([0, -1, 0, -2], abs=0.004)


def test_the_cues_do_not_depend_on_the_unit():
    xyz = corner(40)[0]
    metres, others = (SceneGraph.of(Perspective.of(xyz * scale)).cues() for scale in (1, 1024))
    for first, second in zip(metres, others, strict=True):
        assert np.isclose(first, second, atol=0.01).mean() > 0.995


@pytest.mark.parametrize("seed", range(5))
def test_linking_is_scipys_average_linkage(seed):
    rng = np.random.default_rng(seed)
    chances = rng.random(28)
    expected = fcluster(linkage(1 - chances, "average"), 0.5, "distance")
    groups = linked(squareform(chances), squareform(np.ones(28)), np.ones(8))
    assert ((groups[:, None] == groups) == (expected[:, None] == expected)).all()


def test_a_scenes_answer_does_not_depend_on_the_others_in_its_batch():
    model, rng = Separator(SEPARATOR).eval(), np.random.default_rng(3)
    graphs = [SceneGraph.of(Perspective.of(generated_cloud(rng).xyz)) for _ in range(2)]
    scenes = [model.on_device(graph.cues()) for graph in graphs]
    with torch.no_grad():
        assert model(scenes)[1].votes == pytest.approx(model(scenes[1:])[0].votes, abs=1e-3)
