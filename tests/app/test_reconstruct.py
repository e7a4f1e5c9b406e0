"""The options of `pimae reconstruct`."""

from pathlib import Path

import numpy as np
import pytest

import pimae
from pimae.core.pattern import Pattern
from pimae.reconstruction.intensity.cross_validation import on_lattice
from pimae.reconstruction.pipeline import METHODS, Pipeline
from pimae.reports.check import describe_check
from pimae.scanpatterns.layout import PatternLayout

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("timing", [False, True])
def test_nothing_is_claimed_outside_a_region(method, timing):
    run = pimae.acquire(pattern="random50", region=(4, 10, 12, 20), timing=timing, seed=0)
    window = np.s_[4:16, 10:30]
    alone = Pipeline(method)([run.frame().cropped(window)])[0].layers()
    for name, layer in pimae.reconstruct(run, method=method).reconstruction().layers().items():
        assert layer[window] == pytest.approx(alone[name], nan_ok=True)
        layer[window] = np.nan
        assert np.isnan(layer).all()
    assert np.isfinite(alone["intensity"]).all()


def test_a_crop_keeps_each_photon_with_its_pixel():
    part = pimae.acquire(pattern="random50", timing=True, seed=0).frame().cropped(np.s_[3:9, 5:30])
    summed = np.bincount(part.photons.pixel, part.photons.count, part.mask.size)
    assert (summed.reshape(6, 25) == part.counts).all()


def test_fast_is_what_planning_uses_and_best_is_symmetric(cli):
    run = pimae.acquire(pattern="random75", seed=0)
    cli("reconstruct", run.path, "--quality", "FAST", "--no-figure")
    frame = run.frame()
    planned = Pipeline(thorough=False)([frame])[0].intensity
    assert (pimae.Run(run).reconstruction().intensity == planned).all()
    best, flipped = (
        pimae.fill(frame.counts[::step], frame.mask[::step], speckle=0.18).intensity[::step]
        for step in (1, -1)
    )
    assert best == pytest.approx(flipped, rel=1e-3)
    assert best != pytest.approx(planned, rel=1e-3)
    with pytest.raises(pimae.InputError, match="quality"):
        pimae.reconstruct(run, quality="superb")


@pytest.mark.parametrize(
    "options", [{"method": "smooth"}, {"weights": SAMPLES / "weights-1.safetensors"}]
)
def test_a_movie_without_a_memory_says_so(options, caplog):
    run = pimae.acquire(frames=2, size=16, seed=0)
    alone = pimae.reconstruct(run, **options).stacks().intensity
    assert (pimae.reconstruct(run, movie=True, **options).stacks().intensity == alone).all()
    assert "each frame is reconstructed alone" in caplog.text


@pytest.mark.parametrize("shape", [(32, 32), (48, 20), (128, 128)])
@pytest.mark.parametrize(
    "pattern",
    ["coarse90", "coarse50", "raster", "random90", "random20", "bluenoise75", "stratified90"],
)
def test_only_a_coarse_raster_is_a_lattice(pattern, shape):
    mask = PatternLayout.of(Pattern.parse(pattern), shape).mask(np.random.default_rng(0))
    assert on_lattice(mask) == pattern.startswith("coarse")
    mask[shape[0] // 2 :] = False  # stopped halfway
    assert on_lattice(mask) == pattern.startswith("coarse")


@pytest.mark.parametrize("pattern", ["coarse90", "random75"])
def test_the_check_says_that_a_lattice_cannot_check_itself(pattern, cli):
    cli("acquire", "--scene", "clutter", "--size", 48, "--pattern", pattern, "--seed", 0)
    printed = cli("reconstruct", "run.zarr", "--check", "--no-figure")
    assert ("a lattice cannot check itself" in printed) == (pattern == "coarse90")
    assert "too narrow" not in printed


@pytest.mark.parametrize(
    ("pixels", "cover", "warns"), [(900, 0.7, True), (900, 0.85, False), (12, 0.7, False)]
)
def test_the_check_warns_of_poor_cover_unless_it_may_be_chance(pixels, cover, warns):
    check = {"pimae": {"pixels": pixels, "rms_counts": 1, "inside_90": cover}}
    assert ("too narrow" in describe_check(check, "pimae", lattice=False)) == warns
