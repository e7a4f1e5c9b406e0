"""Clear measurements are kept, and the error bars admit what was smoothed away."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pimae
from pimae.reconstruction.intensity.data_step import OUTPUTS, data_step
from pimae.reconstruction.intensity.evidence import Evidence
from pimae.reconstruction.intensity.lone_pixels import hot_pixels
from pimae.reconstruction.pipeline import Pipeline

ROW, COLUMN = np.indices((48, 48))
DETAILS = {
    "spot": (ROW == 24) & (COLUMN == 24),
    "wire": COLUMN == 20,
    "slanted wire": ROW == COLUMN,
    "stripes": COLUMN % 2 == 0,
    "slanted stripes": (ROW + 2 * COLUMN) % 5 == 0,
    "chessboard": (ROW + COLUMN) % 2 == 0,
}
EVERYWHERE = np.ones(ROW.shape, bool)


def inside_bars(result, rate):
    return np.abs(result.intensity - rate) <= 1.645 * result.intensity_std


@pytest.mark.parametrize("name", DETAILS)
@pytest.mark.parametrize(("ground", "light"), [(100, 1000), (200, 600), (1000, 100)])
def test_detail_of_one_pixel_keeps_its_light(name, ground, light):
    detail = DETAILS[name]
    rate = np.where(detail, light, ground)
    result = pimae.fill(np.random.default_rng(0).poisson(rate), EVERYWHERE)
    assert (result.intensity[detail].mean() - ground) / (light - ground) > 0.8
    assert inside_bars(result, rate).mean() > 0.75
    assert detail.sum() == 1 or inside_bars(result, rate)[detail].mean() > 0.75


def evidence(counts, dwells, level, contrast=0.0):
    planes = (torch.tensor(np.broadcast_to(each, ROW.shape)) for each in (counts, dwells, level))
    return Evidence(*(each.float()[None, None] for each in planes), torch.tensor(contrast))


@given(st.integers(0, 2**32), st.floats(-1, 5), st.sampled_from([0, 0.1, 0.5]))
def test_no_answer_of_a_network_can_overrule_a_count(seed, log_level, contrast):
    rng, level = np.random.default_rng(seed), 10**log_level
    counts = rng.poisson(level * rng.lognormal(0, 1, ROW.shape))
    answer = torch.tensor(rng.normal(0, 3, (1, OUTPUTS, *ROW.shape))).float()
    guess = 1 + answer[0, 0].numpy() / 2
    found = data_step(torch.ones(()), answer, evidence(counts, 1, level, contrast)).amplitude
    # Anscombe's transform has unit variance, to which speckle adds.
    expected = level * found[0, 0].numpy().clip(0) ** 2
    miss = 2 * (np.sqrt(expected + 0.375) - np.sqrt(counts + 0.375))
    sigmas = np.abs(miss) / np.sqrt(1 + contrast**2 * level * guess.clip(0) ** 2)
    assert sigmas[guess > 0].max() < 3.7


def test_a_count_that_overrules_the_guess_is_as_sure_as_its_photons():
    now = evidence(np.where(DETAILS["spot"], 900, 100), 1, 100)
    distrustful = torch.full((1, OUTPUTS, *ROW.shape), -9.0) * torch.eye(OUTPUTS)[1, :, None, None]
    amplitude, log_std = (each[0, 0] for each in data_step(torch.ones(()), distrustful, now))
    assert 100 * amplitude**2 == pytest.approx(np.where(DETAILS["spot"], 900, 100), rel=1e-4)
    assert 100 * log_std[24, 24].exp() == pytest.approx(30, rel=0.01)


@pytest.mark.parametrize("quality", ["fast", "best"])
@pytest.mark.parametrize(("share", "counts"), [(0.1, 1e6), (0.25, 1e6), (0.1, 3000), (1, 1e9)])
def test_a_hot_pixel_stays_one_pixel(share, counts, quality):
    rng = np.random.default_rng(0)
    plain, mask = rng.poisson(100, ROW.shape), (rng.random(ROW.shape) < share) | DETAILS["spot"]
    result = pimae.fill(np.where(DETAILS["spot"], counts, plain), mask, quality=quality)
    assert result.intensity[24, 24] == pytest.approx(counts)
    assert result.intensity_std[24, 24] > 0.99 * np.sqrt(counts)
    without = pimae.fill(plain, mask, quality=quality).intensity
    assert np.abs(result.intensity - without)[~DETAILS["spot"]].max() < 10


def test_a_hot_pixel_leaves_no_trace_in_a_movie():
    rng, state, pipeline = np.random.default_rng(0), None, Pipeline()
    for counts in (100, 1e6, 100):
        mask = (rng.random(ROW.shape) < 0.25) | DETAILS["spot"]
        frame = pimae.Frame(np.where(DETAILS["spot"], counts, rng.poisson(100, ROW.shape)), mask)
        result, state = pipeline.step(frame, state)
    assert result.intensity == pytest.approx(100, rel=0.15)


def test_a_small_bright_thing_and_a_long_look_are_not_hot():
    thing = (abs(ROW - 24) <= 1) & (abs(COLUMN - 24) <= 1)
    assert not hot_pixels(np.where(thing, 1e6, 10), 1.0 * EVERYWHERE).any()
    dwells = np.where(DETAILS["spot"], 1000.0, 1)
    assert not hot_pixels(100 * dwells, dwells).any()


@pytest.mark.parametrize("name", ["wire", "slanted wire", "slanted stripes"])
@pytest.mark.parametrize(("ground", "light"), [(100, 1000), (1000, 100)])
def test_the_bars_allow_for_detail_between_the_scanned_pixels(name, ground, light):
    rng, rate = np.random.default_rng(0), np.where(DETAILS[name], light, ground)
    covered = []
    for mask in rng.random((4, *ROW.shape)) < 0.25:
        result = pimae.fill(rng.poisson(rate), mask)
        covered.extend(inside_bars(result, rate)[DETAILS[name] & ~mask])
    assert np.mean(covered) > 0.5
    if name == "wire":
        assert np.median(result.intensity_std[:, 32:]) < 0.1 * ground


def test_a_glint_stands_out_of_speckle():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.where(DETAILS["spot"], 3000, 300 * rng.gamma(30, 1 / 30, ROW.shape)))
    intensity = pimae.fill(counts, EVERYWHERE).intensity
    assert intensity[24, 24] > 2400
    assert intensity[:20].std() < 0.6 * counts[:20].std()


@pytest.mark.parametrize("share", [1, 0.25])
@pytest.mark.parametrize(
    ("contrast", "photons"), [(0.2, 1000), (0.5, 1000), (0.05, 200), (0.1, 20), (0.2, 5)]
)
def test_the_bars_cover_texture_that_looks_like_noise(share, contrast, photons):
    rng = np.random.default_rng(0)
    rate = photons * rng.gamma(contrast**-2, contrast**2, ROW.shape)
    result = pimae.fill(rng.poisson(rate), rng.random(ROW.shape) < share)
    assert inside_bars(result, rate).mean() > 0.75
