from dataclasses import asdict
from hashlib import sha256

import numpy as np
import pytest
import torch
from skimage import data
from skimage.restoration import inpaint_biharmonic

import pimae
from pimae.core.pattern import Pattern
from pimae.reconstruction import tiles
from pimae.reconstruction.intensity import classical
from pimae.reconstruction.intensity.autoencoder import PatchEncoder
from pimae.reconstruction.intensity.loading import load_model
from pimae.reconstruction.intensity.network import IntensityModel
from pimae.reconstruction.intensity.non_local import refined
from pimae.reconstruction.intensity.smooth_fills import local_mean
from pimae.reconstruction.intensity.spectral_filters import BLOCKS_PX, filtered
from pimae.reconstruction.intensity.training.presets import PRESETS
from pimae.reconstruction.learning.transformer import Block, attend_to_all
from pimae.reconstruction.learning.weights import save_tensors, shipped
from pimae.reconstruction.learning.window_attention import WindowAttention
from pimae.reconstruction.metrics import psnr_db
from pimae.reconstruction.pipeline import METHODS, Pipeline, is_thorough
from pimae.reconstruction.stage import Conditions
from pimae.scanpatterns.layout import PatternLayout
from pimae.sim.random_scenes import cluttered


def scan(rate, pattern="random75", seed=0):
    rng = np.random.default_rng(seed)
    mask = PatternLayout.of(Pattern.parse(pattern), rate.shape).mask(rng)
    return rng.poisson(rate) * mask, mask


def clutter(side, photons=50, seed=0):
    picture = cluttered(np.random.default_rng(seed), side)
    return picture / picture.mean() * photons


def test_the_block_is_torchs_pre_norm_layer():
    torch.manual_seed(0)
    ours = Block(16, 4, 2)
    theirs = torch.nn.TransformerEncoderLayer(
        16, 4, 32, 0, "gelu", batch_first=True, norm_first=True
    )
    theirs.self_attn.in_proj_weight, theirs.self_attn.out_proj = (
        ours.attn.qkv.weight,
        ours.attn.proj,
    )
    theirs.linear1, theirs.linear2 = ours.mlp.fc1, ours.mlp.fc2
    tokens = torch.randn(2, 5, 16)
    torch.testing.assert_close(ours(tokens), theirs(tokens))


def test_windowed_attention_is_full_attention_within_each_window():
    torch.manual_seed(0)
    present, windows = torch.rand(1, 7, 9) < 0.6, WindowAttention(4, 2, 2)
    _, row, column = present.nonzero(as_tuple=True)
    qkv = torch.randn(len(row), 3, 2, 8)
    for block, attend in enumerate(windows(present)):
        window = (row + 2 * block) // 4 * 10 + (column + 2 * block) // 4
        offset = ((row[:, None] - row + 3) * 7 + column[:, None] - column + 3).clamp(0, 48)
        bias = windows.bias[block][:, offset].masked_fill(window[:, None] != window, -torch.inf)
        torch.testing.assert_close(attend(qkv), attend_to_all(qkv[None], bias)[0])


def test_the_encoder_gets_only_scanned_patches():
    mask = torch.from_numpy(scan(np.ones((32, 32)), "random90")[1]).float()[None, None]
    tokens, visible = PatchEncoder(1, 2, 8)(torch.rand(1, 1, 32, 32), mask)
    assert len(tokens) == visible.sum() == 25


@pytest.mark.parametrize("preset", ["shipped", "paper"])
def test_the_model_itself_ignores_unscanned_pixels(preset):
    model = (
        load_model(IntensityModel, None)[0]
        if preset == "shipped"
        else IntensityModel(PRESETS[preset].size)
    )
    counts, mask = (torch.from_numpy(plane).float()[None, None] for plane in scan(clutter(32)))
    level = torch.full_like(counts, 50)
    noisy = counts + (1 - mask) * 1000 * torch.rand(32, 32)
    plain, spoiled = (model(each, mask, level, torch.tensor(0.1))[-1] for each in (counts, noisy))
    assert torch.equal(plain.amplitude, spoiled.amplitude)


@pytest.mark.parametrize("method", METHODS)
def test_unscanned_pixels_change_nothing_but_dark_ones_do(method):
    counts, mask = scan(np.full((32, 32), 100))
    mask[8:24, 8:24] = False
    plain = pimae.fill(counts, mask, method=method).intensity
    assert (
        pimae.fill(np.where(mask, counts, np.nan), mask, method=method).intensity == plain
    ).all()
    counts[8:24, 8:24], mask[8:24, 8:24] = 0, True
    assert pimae.fill(counts, mask, method=method).intensity[16, 16] < 5 < 70 < plain[16, 16]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("shape", "count", "pattern"),
    [
        ((32, 32), 0, "random90"),
        ((32, 32), 2**32, "random90"),
        ((8, 8), 400, "bluenoise99"),
        ((1, 1), 400, "raster"),
        ((3, 75), 400, "random50"),
    ],
)
def test_extreme_scans_stay_sensible(method, shape, count, pattern):
    mask = scan(np.ones(shape), pattern)[1]
    result = pimae.fill(mask * count, mask, method=method)
    assert np.isfinite(result.intensity_std).all()
    assert (result.intensity_std > 0).all()
    assert result.intensity.min() >= 0
    assert result.intensity[mask] == pytest.approx(count, rel=0.15, abs=0.1)
    assert result.intensity.max() <= 1.6 * count + 0.1


def test_biharmonic_is_scikit_images():
    counts, mask = scan(clutter(32))
    assert classical.biharmonic(counts, mask) == pytest.approx(
        inpaint_biharmonic(np.sqrt(counts), ~mask) ** 2
    )


@pytest.mark.parametrize(
    ("pattern", "photons"),
    [("raster", 3), ("random75", 1), ("random90", 30), ("bluenoise95", 300), ("random50", 1e5)],
)
def test_it_beats_classical_fills_on_a_photograph_with_honest_error_bars(pattern, photons):
    picture = data.stereo_motorcycle()[0][100:484, 200:584]  # not among the training photographs
    picture = picture.reshape(128, 3, 128, 3, 3).mean((1, 3, 4))
    rate = picture / picture.mean() * photons
    counts, mask = scan(rate, pattern)
    result = pimae.fill(counts, mask)
    assert psnr_db(result.intensity, rate) > max(
        psnr_db(fill(counts, mask), rate) for fill in classical.FILLS.values()
    )
    assert 0.82 < np.mean(np.abs(result.intensity - rate) < 1.645 * result.intensity_std) < 0.97


@pytest.mark.parametrize("photons", [5, 500])
def test_an_empty_field_stays_empty(photons):
    counts, mask = scan(np.full((32, 32), photons), "random90")
    intensity = pimae.fill(counts, mask).intensity
    assert np.abs(intensity - photons).max() < 0.75 * np.abs(counts[mask] - photons).max()
    assert intensity.std() < 0.4 * counts[mask].std()


def test_tiles_leave_no_seam(monkeypatch):
    rate = clutter(256)[:250, :230]
    frame, network = pimae.Frame(*scan(rate, "random90")), Pipeline(thorough=False)
    whole = network([frame])[0].intensity
    monkeypatch.setattr(tiles, "_CORE_PX", 64)
    assert len(tiles.tiles(rate.shape)) == 16
    seam = (network([frame])[0].intensity - whole)[[63, 64, 127, 128]]
    assert np.abs(seam).mean() < 0.1 * np.abs(whole - rate).mean()


def test_the_local_mean_has_no_seam_near_the_frames_edge():
    values = torch.zeros(1, 1, 32, 32)
    values[..., -2:, :] = 1
    mean = local_mean(values, torch.ones_like(values))[0, 0, :, 0]
    assert mean.diff(n=2).abs().max() < 0.3 * mean.diff().max()


def test_a_batch_equals_its_frames_one_by_one():
    frames = [pimae.Frame(*scan(clutter(40, photons), seed=photons)) for photons in (2, 2000)]
    network = Pipeline()
    for frame, result in zip(frames, network(frames), strict=True):
        assert result.intensity == pytest.approx(network([frame])[0].intensity, rel=1e-3)


@pytest.mark.parametrize(
    ("shape", "quality", "used"),
    [
        ((256, 256), None, ("best", True)),
        ((256, 257), None, ("fast", False)),
        ((256, 257), "best", ("best", False)),
        ((8, 8), "fast", ("fast", False)),
    ],
)
def test_a_result_says_how_it_was_made(shape, quality, used):
    details = Pipeline(device="cpu", thorough=is_thorough(quality)).details(shape, Conditions())
    (stage,) = details["stages"]
    assert stage["weights_sha256"] == sha256(shipped("intensity").read_bytes()).hexdigest()
    assert (stage["settings"]["quality"], stage["settings"]["mirrored"]) == used


@pytest.mark.parametrize("pattern", ["raster", "random75"])
def test_the_second_iteration_improves_on_the_first(pattern):
    counts, mask = scan(rate := clutter(96), pattern)
    fast, best = (pimae.fill(counts, mask, quality=each).intensity for each in ("fast", "best"))
    assert psnr_db(best, rate) > psnr_db(fast, rate) + 0.1


@pytest.mark.parametrize(("side_px", "step_px"), BLOCKS_PX)
@pytest.mark.parametrize("shape", [(1, 1), (13, 30)])
def test_a_spectral_filter_passes_a_picture_without_noise(side_px, step_px, shape):
    picture = torch.rand(2, 1, *shape, generator=torch.manual_seed(0))
    for pilot in (None, picture):
        found = filtered(picture, 0 * picture, side_px, step_px, pilot)
        assert found == pytest.approx(picture, abs=1e-3)


def test_like_patches_are_pooled_where_a_pattern_repeats():
    rng = np.random.default_rng(0)
    rate = np.tile(rng.uniform(50, 150, (5, 4)), (10, 12)).astype(np.float32)
    counts, dwells = rng.poisson(rate), np.ones(rate.shape)
    pilot = (rate + counts).astype(np.float32) / 2
    assert np.std(refined(counts, dwells, pilot, 0) - rate) < 0.85 * np.std(pilot - rate)
    dwells[::2] = 0
    assert refined(counts, dwells, pilot, 0) is pilot


def test_the_wiener_filter_halves_a_wave_that_is_as_strong_as_the_noise():
    # Blocks that do not overlap, each holding one cosine of unit norm.
    wave = torch.cos(torch.pi * (torch.arange(16) + 0.5) * 2 / 8).expand(1, 1, 8, 16) / 32**0.5
    found = filtered(3 + wave, torch.ones_like(wave), 8, 8, pilot=wave)
    assert found == pytest.approx(3 + wave / 2, abs=1e-5)


def test_the_check_warns_of_a_network_that_is_out_of_its_depth(cli):
    cli("acquire", "--scene", "B", "--size", 64, "--pattern", "random75", "--seed", 0)
    assert "distrust" not in cli("reconstruct", "run.zarr", "--check", "--no-figure")

    model = load_model(IntensityModel, None)[0]
    model.iterations[-1].head.output.bias.data[:4] += 3
    save_tensors(
        path := pimae.Run("run.zarr").path.with_name("bad.safetensors"),
        model.state_dict(),
        {"kind": "intensity", "architecture": asdict(model.size)},
    )
    assert "distrust pimae" in cli(
        "reconstruct", "run.zarr", "--check", "--weights", path, "--no-figure"
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu():
    counts, mask = scan(clutter(64))
    on_cpu, on_gpu = (
        pimae.fill(counts, mask, device=device).intensity for device in ("cpu", "cuda")
    )
    assert on_gpu == pytest.approx(on_cpu, rel=0.02)
