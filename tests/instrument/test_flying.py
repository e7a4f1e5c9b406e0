"""Flying lines on the plain simulator."""

from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import bench_for, rig_file

import pimae
from pimae.bench.plan import BenchPlan
from pimae.core.geometry import Aim, Grid
from pimae.core.plan import Round
from pimae.core.visits import Visits
from pimae.instrument.engine import Engine
from pimae.instrument.flying import line_starts
from pimae.scanpatterns.routes import route

GRID = Grid((32, 32))
SNAKE = route(np.ones(GRID.shape, bool))


def aim_for(lag_s):
    return Aim(GRID, 1.5e-3, calibration=pimae.Calibration(mirror_lag_s=lag_s))


@contextmanager
def flying(true_lag_s, known_lag_s):
    """An engine, and the list of where the beam really was during each gate."""
    with bench_for(None, mirror_lag_s=true_lag_s) as assembly, assembly.rig.opened() as rig:
        paths, expose = [], assembly.bench.expose
        assembly.bench.expose = lambda path, *rest: paths.append(path) or expose(path, *rest)
        yield Engine(rig, aim_for(known_lag_s)), paths


def misses_px(paths, pixels):
    return (np.concatenate(paths).mean(1) - GRID.positions(pixels) @ [1, 1j]) / GRID.pitch


@pytest.mark.parametrize("dwell_s", [5e-6, 2e-4, 0.05])
@pytest.mark.parametrize("lag_s", [0, 2e-4, 3e-3])
def test_every_gate_is_centred_on_its_pixel(dwell_s, lag_s):
    with flying(lag_s, lag_s) as (engine, paths):
        visits = engine.look(Round(1, SNAKE, dwell_s, flying=True))
    assert np.array_equal(visits.pixels, SNAKE)
    assert abs(misses_px(paths, SNAKE)).max() < 0.21
    assert np.median(abs(misses_px(paths, SNAKE).real)) < 0.02


def test_a_wrong_lag_parts_alternate_lines_by_twice_speed_times_its_error():
    with flying(3e-4, 1e-4) as (engine, paths):
        engine.look(Round(1, SNAKE, 2e-4, flying=True))
    middle = misses_px(paths, SNAKE).real.reshape(GRID.shape)[:, 16]
    assert middle[1::2] - middle[::2] == pytest.approx(2, abs=0.01)


def test_lines_end_at_gaps_turns_and_other_dwells():
    pixels = np.array([(0, c) for c in (0, 1, 2, 1, 0, 5, 6, 7, 8, 8)] + [(1, 9), (1, 10)])
    dwell_s = np.where(np.arange(12) < 7, 1e-3, 2e-3)
    assert np.flatnonzero(line_starts(pixels, dwell_s)).tolist() == [0, 3, 5, 7, 9, 10]


@given(st.integers(0, 1000), st.booleans())
def test_the_budget_knows_what_each_visit_takes(seed, flies):
    rng = np.random.default_rng(seed)
    pixels = SNAKE[rng.random(len(SNAKE)) < rng.uniform(0.05, 1)][:200]
    planned = Round(1, pixels, rng.choice([2e-5, 3e-4, 0.1], 32)[pixels[:, 0]], flying=flies)
    with flying(2e-4, 2e-4) as (engine, paths):
        times_s = engine.look(planned).rows["time_s"]
    expected_s = BenchPlan(None).budget(aim_for(2e-4), None).visits_s(planned)
    assert np.diff(times_s, prepend=0) == pytest.approx(expected_s, abs=2e-9)
    assert abs(misses_px(paths, pixels)).max() < 0.25


def test_a_deadline_cuts_a_line_short_and_is_kept():
    with flying(2e-4, 2e-4) as (engine, paths):
        planned = Round(1, SNAKE, 2e-4, flying=True)
        visits = Visits.join(list(engine.measure(planned, deadline_s=0.02)))
    assert 0.0195 < visits.rows["time_s"][-1] <= 0.02
    assert len(visits) % 32
    assert abs(misses_px(paths, visits.pixels)).max() < 0.21


def test_a_stepped_bench_cannot_fly():
    with pytest.raises(pimae.InputError, match="computer times each pixel"):
        BenchPlan(rig_file(), emulate=True).require_flying(pimae.Calibration())
