"""Speckle is told from texture, stated or measured, and smoothed away only where it is there."""

import numpy as np
import pytest
from skimage import data

import pimae
from pimae.reconstruction.intensity.loading import load_model
from pimae.reconstruction.intensity.speckle import SpeckleModel
from pimae.reconstruction.metrics import psnr_db


@pytest.fixture(scope="module")
def model():
    return load_model(SpeckleModel, None)[0]


@pytest.fixture(scope="module")
def rate():
    picture = data.stereo_motorcycle()[0][100:356, 200:456]  # not among the training photographs
    picture = picture.reshape(128, 2, 128, 2, 3).mean((1, 3, 4))
    return 200 * picture / picture.mean()


def speckled(rate, contrast, looks=1):
    """The power of a sum of random phasors, in as many modes as give that contrast."""
    rng = np.random.default_rng(0)
    if not contrast:
        return rng.poisson(rate)
    fields = rng.standard_normal((2 * looks * round(contrast**-2), *rate.shape), np.float32)
    return rng.poisson(rate * np.mean(fields**2, 0))


@pytest.mark.parametrize("share", [1, 0.25])
@pytest.mark.parametrize("contrast", [0, 0.1, 0.2, 0.5])
def test_the_contrast_is_found_in_a_photograph(model, rate, contrast, share):
    mask = np.kron(np.random.default_rng(1).random((64, 64)) < share, np.ones((2, 2)))
    found = model.contrast(speckled(rate, contrast) * mask, mask, None)
    assert found == pytest.approx(contrast, rel=0.2, abs=0.04)


def test_a_stated_contrast_holds_unless_many_looks_have_lowered_it(model, rate):
    everywhere = np.ones(rate.shape)
    assert model.contrast(speckled(rate, 0.3), everywhere, 0.28) == 0.28
    assert model.contrast(speckled(rate, 0.3), everywhere, 0) == 0
    assert model.contrast(speckled(rate, 0.3, looks=9), everywhere, 0.3) < 0.15


def test_the_stated_contrast_decides_between_speckle_and_texture():
    counts, mask = speckled(np.full((48, 48), 2000.0), 0.2), np.ones((48, 48), bool)
    texture, speckle, unsure = (pimae.fill(counts, mask, speckle=each) for each in (0, 0.2, None))
    assert texture.intensity == pytest.approx(counts, rel=0.1)
    assert speckle.intensity.std() < 0.2 * counts.std()
    assert np.median(speckle.intensity_std) < 0.3 * counts.std()
    assert np.median(unsure.intensity_std) == pytest.approx(counts.std(), rel=0.2)


def test_an_estimated_contrast_serves_as_well_as_the_true_one(rate):
    for contrast in (0, 0.2):
        counts, mask = speckled(rate, contrast), np.ones(rate.shape, bool)
        told, untold = (pimae.fill(counts, mask, speckle=s).intensity for s in (contrast, None))
        assert psnr_db(untold, rate) > psnr_db(told, rate) - 0.2


@pytest.mark.parametrize("shape", [0, 8, 100])
def test_calibrate_measures_it(shape):
    found = pimae.calibrate("speckle", simulator={"speckle_shape": shape})
    assert found.speckle_contrast == pytest.approx(shape and shape**-0.5, rel=0.1, abs=0.012)
    assert found.speckle_contrast_std < 0.02


def test_a_result_keeps_the_contrast_that_it_was_told(cli):
    pimae.acquire(size=16, calibration=pimae.Calibration(speckle_contrast=0.2), seed=0)
    cli("reconstruct", "run.zarr", "--no-figure")
    cli("reconstruct", "run.zarr", "--no-figure", "--speckle", 0.1)
    results = pimae.Run("run.zarr").reconstructions().values()
    assert [each["stages"][0]["settings"]["speckle_contrast"] for each in results] == [0.2, 0.1]
    with pytest.raises(pimae.InputError, match="contrast of speckle"):
        pimae.reconstruct("run.zarr", speckle=18)
