"""Each pixel has its own exposure, in training and in use."""

import numpy as np
import pytest
import torch
from skimage import data

import pimae
from pimae.reconstruction.intensity.training.forward_model import scanned
from pimae.reconstruction.intensity.training.random_fields import RandomFields
from pimae.reconstruction.intensity.training.user_data import Measured, UserData
from pimae.reconstruction.metrics import psnr_db
from pimae.reconstruction.pipeline import METHODS

ROW, COLUMN = np.indices((64, 64))
PHOTOGRAPH = data.camera().reshape(64, 8, 64, 8).mean((1, 3)) / 130 + 0.02
EXPOSURES = {
    "even": np.ones(ROW.shape),
    "ramp": 10 ** (COLUMN / 21),
    "patches": 10.0 ** ((ROW // 16 + COLUMN // 16) % 4),
    "scattered": np.where(np.random.default_rng(1).random(ROW.shape) < 0.7, 1, 100),
}


@pytest.mark.parametrize("method", METHODS)
def test_a_wall_stays_flat_whatever_the_exposure(method):
    rng = np.random.default_rng(0)
    exposure_s = rng.choice([0, 0.002, 0.02], ROW.shape)
    counts = rng.poisson(1e4 * exposure_s)
    result = pimae.fill(counts, exposure_s > 0, exposure_s=exposure_s, dwell_s=0.01, method=method)
    assert result.intensity.mean() == pytest.approx(100, rel=0.04)
    assert method != "pimae" or np.sqrt(np.mean((result.intensity - 100) ** 2)) < 4


@pytest.mark.parametrize("name", EXPOSURES)
def test_a_short_glance_and_long_looks_beat_classical_smoothing(name):
    exposure_s = EXPOSURES[name]
    counts = np.random.default_rng(0).poisson(PHOTOGRAPH * exposure_s)
    ours, smooth = (
        pimae.fill(counts, exposure_s > 0, exposure_s=exposure_s, dwell_s=1, method=method)
        for method in ("pimae", "smooth")
    )
    assert psnr_db(ours.intensity, PHOTOGRAPH) > psnr_db(smooth.intensity, PHOTOGRAPH)
    assert 0.8 < np.mean(np.abs(ours.intensity - PHOTOGRAPH) < 1.645 * ours.intensity_std) < 0.97


def test_the_nominal_dwell_is_only_a_unit():
    exposure_s = EXPOSURES["patches"]
    counts = np.random.default_rng(0).poisson(PHOTOGRAPH * exposure_s)
    short, long = (
        pimae.fill(counts, exposure_s > 0, exposure_s=exposure_s, dwell_s=dwell_s)
        for dwell_s in (0.01, 100)
    )
    assert 1e4 * short.intensity == pytest.approx(long.intensity, rel=0.01, abs=0.1)
    assert 1e4 * short.intensity_std == pytest.approx(long.intensity_std, rel=0.01)


def test_training_scans_are_unbiased_and_of_every_kind():
    draws = RandomFields(torch.Generator().manual_seed(0), 300, (24, 24))
    counts, dwells, rate, _ = scanned(draws, torch.ones(300, 1, 24, 24), torch.zeros(300, 1, 1, 1))
    assert not counts[dwells == 0].any()
    gain = counts.sum((1, 2, 3)) / (dwells * rate).sum((1, 2, 3))
    assert gain.nanmedian().item() == pytest.approx(1, abs=0.01)
    share = (dwells > 0).float().mean((1, 2, 3))
    assert share.min() < 0.05 < share.quantile(0.4) < 0.4
    assert (share == 1).sum() > 50
    assert (dwells.amax((1, 2, 3)) / dwells.where(dwells > 0, 1e9).amin((1, 2, 3))).max() > 500


def test_training_speckle_has_its_contrast():
    speckle = RandomFields(torch.Generator().manual_seed(0), 1, (300, 300)).speckle(
        torch.tensor(0.5)
    )
    assert (speckle.mean().item(), speckle.std().item()) == pytest.approx((1, 0.5), abs=0.01)


def test_fine_tuning_on_a_scan_respects_its_exposure():
    rng, exposure_s = np.random.default_rng(0), EXPOSURES["scattered"]
    frame = pimae.Frame(rng.poisson(50 * exposure_s), exposure_s > 0, 1, exposure_s=exposure_s)
    examples = UserData([Measured(frame, 0)]).trials(rng)[0]
    example = min(examples, key=lambda each: each.mask.sum())
    rate = example.counts.sum() / example.dwells.sum()
    for part in (exposure_s == 1, exposure_s == 100):
        assert example.target[part].mean() == pytest.approx(rate, rel=0.05)
        miss = (example.target - rate) ** 2 / (example.noise * rate)
        assert miss[part & ~example.mask].mean() == pytest.approx(1, abs=0.3)
