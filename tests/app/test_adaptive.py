import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from runs import cut_short

import pimae
from pimae.reconstruction.metrics import depth_error_m, psnr_db
from pimae.reconstruction.pipeline import Pipeline
from pimae.reports.summaries import bench_seconds
from pimae.studies.comparison import SHORT_DWELL, STRATEGIES, Result, verdicts


@pytest.mark.parametrize(
    ("options", "pixels"), [({"frames": 2}, 204), ({"patch_px": 2}, 100), ({"timing": True}, 102)]
)
def test_resuming_in_the_middle_of_a_round_changes_nothing(options, pixels):
    whole = pimae.acquire(pattern="adaptive90", seed=1, **options)
    assert (
        whole.visit_count
        == sum(whole.frame(n).mask.sum() for n in range(whole.header.frames))
        == pixels
    )
    assert whole.visits["round"].max() > 10
    for length in (5, pixels - 17):
        assert (
            pimae.resume(cut_short(whole, length, f"{length}.zarr")).visits.tobytes()
            == whole.visits.tobytes()
        )


@pytest.mark.parametrize("timing", [False, True])
def test_adaptive_beats_fixed_patterns(timing):
    def merit(pattern):
        run = pimae.acquire(
            f"{pattern}.zarr", pattern=pattern, size=64, scene="chair", seed=0, timing=timing
        )
        result, truth = Pipeline()([run.frame()])[0], run.truth()
        return (
            -depth_error_m(result.depth_m, truth["depth_m"])
            if timing
            else psnr_db(result.intensity, truth["intensity"])
        )

    assert merit("adaptive90") > max(merit("random90"), merit("coarse90"))


def test_exploring_reaches_far_from_the_main_object():
    picture = np.zeros((64, 64), np.uint8)
    picture[8:30, 8:30] = picture[50:55, 48:53] = 255
    Image.fromarray(picture).save("two.png")
    run = pimae.acquire(pattern="adaptive90", size=64, scene="two.png", seed=0)
    assert pimae.fill(run.frame().counts, run.frame().mask).intensity[52, 50] > 100


@pytest.mark.parametrize("pattern", ["adaptive50", "random50", "raster"])
def test_a_budget_is_kept_and_still_covers_the_frame(pattern):
    run = pimae.acquire(pattern=pattern, budget_s=2, seed=0)
    assert 1.8 < bench_seconds(run) <= 2.002
    assert run.frame().mask.reshape(2, 16, 2, 16).any((1, 3)).all()


def test_until_stops_at_the_stated_uncertainty():
    run = pimae.acquire(pattern="adaptive20", until_share=0.3, scene="O", seed=0)
    result = Pipeline(thorough=False)([run.frame()])[0]
    assert run.visit_count < 800
    assert np.sqrt(np.mean(result.intensity_std**2)) / result.intensity.mean() <= 0.3


@pytest.mark.parametrize("pattern", ["random75", "adaptive75", "coarse75"])
def test_extending_keeps_the_old_run_and_its_pixels(pattern):
    old = pimae.acquire("old.zarr", frames=2, seed=0)
    before = {path: path.read_bytes() for path in old.path.rglob("*") if path.is_file()}
    new = pimae.acquire("new.zarr", extend="old.zarr", pattern=pattern, seed=1)
    assert before == {path: path.read_bytes() for path in old.path.rglob("*") if path.is_file()}
    for index in (0, 1):
        was, now = old.frame(index), new.frame(index)
        assert now.mask.sum() == len(new.frame_visits(index)) == 256
        assert (now.counts[was.mask] == was.counts[was.mask]).all()
    assert (
        pimae.resume(cut_short(new, 400)).visits[["row", "column", "counts"]].tolist()
        == new.visits[["row", "column", "counts"]].tolist()
    )


@pytest.mark.parametrize("pattern", ["adaptive75", "bluenoise75"])
def test_a_region_of_interest(pattern):
    mask = pimae.acquire(pattern=pattern, region=(4, 10, 8, 20)).frame().mask
    assert mask.sum() == mask[4:12, 10:30].sum() == 40


def test_a_replay_answers_with_the_recorded_photons():
    full = pimae.acquire("full.zarr", pattern="raster", size=(12, 16), frames=2, timing=True)
    run = pimae.acquire(replay="full.zarr", pattern="stratified75")
    for index in (0, 1):
        got = run.frame(index)
        whole = full.frame(index)
        wanted = whole.photons.where(got.mask.ravel()[whole.photons.pixel])
        assert (got.counts == whole.counts * got.mask).all()
        assert sorted(
            zip(got.photons.pixel, got.photons.tick, got.photons.count, strict=True)
        ) == sorted(zip(wanted.pixel, wanted.tick, wanted.count, strict=True))
    with pytest.raises(pimae.InputError, match="full raster"):
        pimae.acquire("other.zarr", replay="run.zarr")


def test_compare_counts_bench_seconds(cli):
    pimae.acquire("full.zarr", pattern="raster", size=16, seed=0)
    assert " wins." in cli("compare", "--replay", "full.zarr", "--masked", "75", "--seeds", 1)
    rows = {
        row["strategy"]: row for row in csv.DictReader(Path("compare.csv").read_text().splitlines())
    }
    seconds = {name: float(row["bench_s"]) - float(row["planning_s"]) for name, row in rows.items()}
    assert seconds["coarse raster"] == pytest.approx(64 * (0.01 + 2e-4 * np.log(20)), rel=0.01)
    assert seconds[SHORT_DWELL] == pytest.approx(256 * (0.0025 + 2e-4 * np.log(10)), rel=0.01)
    assert float(rows["adaptive"]["planning_s"]) > 0


def test_the_verdict_names_a_raster_that_wins():
    bonus = {"adaptive": 3, SHORT_DWELL: 4}
    results = [
        Result(name, 0, 2**n, 0, 20 + 3 * n + bonus.get(name, 0), 0, 0)
        for name in STRATEGIES
        for n in range(3)
    ]
    assert (
        verdicts(results, depth=False)[0]
        == f"At 1 s, {SHORT_DWELL} wins. Random needs 2.0 times adaptive's time to match it."
    )
