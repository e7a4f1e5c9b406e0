"""Depth in a movie."""

import numpy as np
from timed_frames import SIGMA_PS, timed

from pimae.core.units import METRES_PER_PS
from pimae.reconstruction.pipeline import Pipeline

ROW, COLUMN = np.indices((48, 48))


def last_of(scenes_ps, photons, share):
    """The last frame's errors with and without the frames before, and its bars with them."""
    pipeline, state, turn = (
        Pipeline(thorough=False),
        None,
        np.random.default_rng(0).random(ROW.shape),
    )
    for number, scene_ps in enumerate(scenes_ps):
        mask = (turn + share * number) % 1 < share
        frame = timed([(scene_ps, photons)], 2, ROW.shape, mask, given=SIGMA_PS, seed=number)
        result, state = pipeline.step(frame, state)
    errors_ps = (
        np.abs(each.depth_m / METRES_PER_PS - scene_ps) for each in (result, pipeline([frame])[0])
    )
    return *errors_ps, result.depth_std_m / METRES_PER_PS


def disc_ps(column):
    return np.where(np.hypot(ROW - 24, COLUMN - column) < 10, 17_000, 20_000 + 8 * ROW)


def test_earlier_frames_help_and_the_bars_stay_honest():
    movie_ps, alone_ps, std_ps = last_of([disc_ps(24)] * 6, 15, 0.2)
    assert movie_ps.mean() < 0.75 * alone_ps.mean()
    assert 0.8 < np.mean(movie_ps < 1.645 * std_ps) < 0.995


def test_a_moving_object_leaves_no_trail():
    movie_ps, alone_ps, _ = last_of([disc_ps(6 + 6 * number) for number in range(6)], 15, 0.25)
    assert np.count_nonzero(movie_ps > 1000) <= 1.25 * np.count_nonzero(alone_ps > 1000)
    assert np.median(movie_ps) < 0.8 * np.median(alone_ps)


def test_a_cut_leaves_no_ghost():
    movie_ps, _, _ = last_of([disc_ps(24)] * 4 + [0 * ROW + 20_700], 15, 0.25)
    assert movie_ps.max() < SIGMA_PS
