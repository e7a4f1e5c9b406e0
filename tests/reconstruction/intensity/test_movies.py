"""Each frame of a movie draws on those before it."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import data

import pimae
from pimae.core.calibration import Calibration
from pimae.reconstruction.intensity import inference
from pimae.reconstruction.intensity.motion import find_motion
from pimae.reconstruction.learning import loop
from pimae.reconstruction.metrics import psnr_db
from pimae.reconstruction.pipeline import Pipeline

SAMPLES = Path(__file__).parents[2] / "samples"
PHOTOGRAPH = data.camera().reshape(128, 4, 128, 4).mean((1, 3)) / 2 + 3
STILL = PHOTOGRAPH[16:64, 40:88]


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(thorough=False)


def scans(rates, share=0.15):
    """With masks that take turns."""
    rng = np.random.default_rng(0)
    turn = rng.random(rates[0].shape)
    return [
        pimae.Frame(rng.poisson(rate), (turn + share * number) % 1 < share)
        for number, rate in enumerate(rates)
    ]


def played(pipeline, frames):
    state, results = None, []
    for frame in frames:
        result, state = pipeline.step(frame, state)
        results.append(result)
    return results, state


@pytest.mark.parametrize(("speed_px", "gain_db"), [(0, 5), (2, 2)])
def test_earlier_frames_help_and_the_bars_stay_honest(pipeline, speed_px, gain_db):
    rates = [np.roll(PHOTOGRAPH, speed_px * n, 1)[16:64, 50:98] for n in range(12)]
    frames = scans(rates)
    last, alone = played(pipeline, frames)[0][-1], pipeline(frames[-1:])[0]
    assert psnr_db(last.intensity, rates[-1]) > psnr_db(alone.intensity, rates[-1]) + gain_db
    assert 0.8 < np.mean(np.abs(last.intensity - rates[-1]) < 1.645 * last.intensity_std) < 0.97


@pytest.mark.parametrize("brightness", [1, 0.02, 50])
def test_a_cut_leaves_no_ghost(pipeline, brightness):
    wall = np.full(STILL.shape, 60.0 * brightness)
    frames = scans([STILL] * 8 + [wall])
    added = played(pipeline, frames)[0][-1].intensity - pipeline(frames[-1:])[0].intensity
    ghost = np.polyfit(STILL.ravel() / 60, added.ravel() / wall.mean(), 1)[0]
    assert abs(ghost) < 0.1


def test_a_moving_object_leaves_no_trail(pipeline):
    rates = np.full((8, 48, 64), 30.0)
    for number, rate in enumerate(rates):
        rate[16:32, 6 * number : 6 * number + 14] = 300
    last = played(pipeline, scans(rates, 0.25))[0][-1].intensity
    assert last[18:30, 10:39].mean() < 30 + 0.03 * 270
    assert last[18:30, 44:54].mean() > 270


def test_the_state_neither_grows_nor_changes(pipeline):
    frames = scans([STILL[:21, :37]] * 4)
    short, long = (played(pipeline, frames[:count])[1] for count in (1, 3))
    assert [each.shape for each in short["intensity"].memory] == [
        each.shape for each in long["intensity"].memory
    ]
    first, again = (pipeline.step(frames[3], long)[0].intensity for _ in range(2))
    assert (first == again).all()
    other = scans([STILL])[0]
    assert (pipeline.step(other, long)[0].intensity == pipeline([other])[0].intensity).all()


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (16, 16)])
def test_extreme_movies_stay_finite(pipeline, shape):
    rates = [np.full(shape, rate) for rate in (0, 0, 2**32, 2**32, 0, 5)]
    for result, rate in zip(played(pipeline, scans(rates, 1))[0], rates, strict=True):
        assert result.intensity == pytest.approx(rate, rel=0.15, abs=6)
        assert np.isfinite(result.intensity_std).all()


def test_the_command_never_looks_ahead_and_skips_empty_frames(cli):
    frames = scans([STILL[:24, :24]] * 5)
    counts, mask = (
        np.stack([getattr(each, name) for each in frames]) for name in ("counts", "mask")
    )
    mask[2] = False
    for length in (4, 5):
        np.savez(f"{length}.npz", counts=(counts * mask)[:length], mask=mask[:length])
        pimae.import_scan(f"{length}.npz", f"{length}.zarr")
    cli("reconstruct", "4.zarr", "5.zarr", "--movie", "--no-figure")
    short, long = (pimae.Run(f"{length}.zarr").stacks().intensity for length in (4, 5))
    assert np.array_equal(short, long[:4], equal_nan=True)
    assert np.isnan(long[2]).all()
    alone = pimae.reconstruct("5.zarr").stacks().intensity
    assert psnr_db(long[3], STILL[:24, :24]) > psnr_db(alone[3], STILL[:24, :24])


def test_frames_too_large_for_a_movie_are_refused(pipeline, monkeypatch):
    monkeypatch.setattr(inference, "MAX_MOVIE_PIXELS", 100)
    with pytest.raises(pimae.InputError, match="100 pixels at most"):
        pipeline.step(scans([STILL])[0])


@pytest.mark.parametrize("shift_px", [(0, 0), (3, -1), (-0.5, 1.5)])
def test_motion_is_found_to_a_fraction_of_a_pixel(shift_px):
    before = ndimage.gaussian_filter(PHOTOGRAPH, 0.7) * 5
    frame = scans([ndimage.shift(before, shift_px)[16:64, 40:88]], 0.25)[0]
    rate, counts, dwells = (
        torch.tensor(plane).float()[None, None]
        for plane in (before[16:64, 40:88], frame.counts, frame.dwells)
    )
    found = find_motion(rate, rate / 30, torch.zeros(1, 2, 48, 48), counts, dwells)[0]
    edges = np.hypot(*np.gradient(before[16:64, 40:88])) ** 2  # a bare sky shows no motion
    across, down = (np.average(each, weights=edges) for each in found[0].numpy())
    assert (-down, -across) == pytest.approx(shift_px, abs=0.2)


def test_weights_version_3():
    sample = np.load(SAMPLES / "weights-3.npz")
    pipeline = Pipeline(weights=SAMPLES / "weights-3.safetensors", device="cpu")
    frame = pimae.Frame(sample["counts"], sample["mask"])
    (result,) = pipeline([frame], Calibration(speckle_contrast=0))
    assert result.intensity == pytest.approx(sample["intensity"], rel=0.01)


def test_weights_version_2(level_with_seams):
    sample = np.load(SAMPLES / "weights-2.npz")
    frames = [
        pimae.Frame(counts, exposure_s > 0, 1, exposure_s=exposure_s)
        for counts, exposure_s in zip(sample["counts"], sample["exposure_s"], strict=True)
    ]
    last = played(Pipeline(weights=SAMPLES / "weights-2.safetensors", device="cpu"), frames)[0][-1]
    # The release that made the sample put clear measurements back by another rule.
    changes = np.abs(last.intensity / sample["intensity"] - 1)
    assert (np.percentile(changes, [50, 90]) < [0.005, 0.03]).all()


def test_old_weights_gain_a_memory_which_a_checkpoint_keeps(monkeypatch):
    start = SAMPLES / "weights-1.safetensors"
    recipe = {"preset": "movie", "start": start, "steps": 2, "batch_size": 1, "device": "cpu"}
    whole = pimae.train(out="whole.safetensors", **recipe).weights
    real_step, calls = loop._step, iter(range(9))

    def interrupted(*arguments):
        if next(calls) == 1:
            raise KeyboardInterrupt
        return real_step(*arguments)

    monkeypatch.setattr(loop, "_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pimae.train(**recipe)
    assert pimae.train(**recipe, resume=True).weights.read_bytes() == whole.read_bytes()
    assert Pipeline(weights=whole).intensity.remembers


def test_movie_weights_are_fine_tuned_on_a_run(cli):
    run = pimae.acquire(pattern="random75", size=16, frames=2, seed=0)
    start = SAMPLES / "weights-2.safetensors"
    cli("train", run.path, "--from", start, "--steps", 1, "--batch", 1)
    before, after = (
        pimae.reconstruct(run, movie=True, weights=weights).reconstruction(1).intensity
        for weights in (start, "weights.safetensors")
    )
    assert 0 < np.abs(after - before).max() < 0.5 * before.max()
