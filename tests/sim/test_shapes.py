import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pimae.sim import families
from pimae.sim.tracing import Piece, Solid, turned
from pimae.sim.views import any_pose, sighting


def unit(form, centre=(0, 0, 0), half=(1, 1, 1), **more):
    return Piece(form, "body", np.array(centre, float), np.diag(half), **more)


@given(st.tuples(*[st.floats(-180, 180)] * 3))
def test_turns_agree_with_scipy(angles):
    expected = Rotation.from_euler("yxz", angles, degrees=True).as_matrix()
    assert turned(*angles) == pytest.approx(expected, abs=1e-12)


def test_beams_meet_each_form_where_geometry_says():
    forms = [unit("box"), unit("ball"), unit("cone"), unit("cylinder", top=3.0)]
    hits = Solid(forms).first_hits(np.array([0, 0.5, -5]), np.array([[0], [0], [1.0]]))
    assert 5 - hits[:, 0] == pytest.approx([1, np.sqrt(0.75), 0.25, 2.5])
    tubes = Solid([unit("cylinder"), unit("cylinder", hollow=True)])
    from_above = tubes.first_hits(np.array([0, 5, 0]), np.array([[0.01], [-1], [0]]))
    assert from_above[:, 0].tolist() == [4, np.inf]


def test_surfaces_are_sampled_by_area_and_only_outside():
    rng = np.random.default_rng(0)
    can = Solid([unit("cylinder", half=(1, 3, 1))]).surface(8000, rng)
    assert np.mean(np.abs(can[:, 1]) == 3) == pytest.approx(1 / 7, abs=0.02)
    pair = Solid([unit("ball"), unit("box", (1, 0, 0))]).surface(8000, rng)
    assert np.mean(pair[:, 0] < 0) == pytest.approx(2 * np.pi / (24 + np.pi), abs=0.02)


@pytest.mark.parametrize("form", ["box", "ball", "cylinder", "cone"])
def test_a_point_of_a_surface_is_nearest_to_its_own_piece(form):
    pieces = [unit(form, half=(0.3, 1, 0.3)), unit("box", (0, -1.2, 0), (2, 0.1, 2))]
    for number, piece in enumerate(pieces):
        xyz = Solid([piece]).surface(300, np.random.default_rng(0))
        assert (Solid(pieces).nearest_piece(xyz) == number).all()


@given(st.integers(0, 10**6))
def test_any_family_is_seen_on_its_own_surface(family):
    rng = np.random.default_rng(family)
    seen, whole, _ = sighting(Solid(families.member(family, rng)), any_pose(rng), rng)
    assume(len(seen))  # a sparse scan can miss a thin one
    assert np.isfinite(seen).all()
    gaps = KDTree(whole).query(seen)[0]
    assert np.mean(gaps < 0.1 * np.linalg.norm(np.ptp(whole, axis=0))) > 0.9
