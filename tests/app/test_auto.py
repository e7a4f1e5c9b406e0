"""`--pattern auto` and `flying`: what they choose, and that they keep to the time."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import rig_file, write_rig
from runs import cut_short

import pimae
from pimae.bench.plan import BenchPlan
from pimae.core.pattern import Pattern
from pimae.core.plan import ROUND, Budget, History
from pimae.core.visits import Visits, blank_rows
from pimae.reconstruction.metrics import psnr_db
from pimae.reconstruction.pipeline import Pipeline
from pimae.reports.summaries import bench_seconds
from pimae.scanpatterns.auto.costs import Gates
from pimae.scanpatterns.auto.estimates import repeat_scatter
from pimae.scanpatterns.auto.forecast import Belief
from pimae.scanpatterns.auto.passes import emptiest_rows
from pimae.scanpatterns.auto.planner import AutoPlanner
from pimae.scanpatterns.layout import PatternLayout

LAG = pimae.Calibration(mirror_lag_s=2e-4)


def quality_db(run):
    return psnr_db(Pipeline(thorough=False)([run.frame()])[0].intensity, run.truth()["intensity"])


def planned_visits(shape, budget, overhead_s=0.0, variance=None, **options):
    """On a made-up bench with a steady 10 kHz, whose every reply takes `overhead_s`."""
    flat = np.ones(shape)
    belief = Belief(1e6 * (flat if variance is None else variance), 1e4 * flat, 1e8 * flat)
    pattern, gates = (
        PatternLayout.of(Pattern.parse("auto"), shape),
        Gates(1e-4, free=budget.can_fly),
    )
    planner = AutoPlanner(pattern, 0, 0.01, lambda frame: belief, gates, **options)
    history = History()
    while planned := planner.next_round(history, budget):
        rows = blank_rows(len(planned.pixels))
        rows["row"], rows["column"] = planned.pixels.T
        rows["round"], rows["dwell_s"], rows["photon_rows"] = planned.number, planned.dwell_s, 0
        rows["counts"] = 1e4 * rows["dwell_s"]
        rows["time_s"] = history.end_s + np.cumsum(budget.visits_s(planned) + overhead_s)
        stored = np.array([(0, planned.number, planned.flying, planned.reason)], ROUND)
        visits = Visits.join([history.visits, Visits(rows)])
        history = replace(history, visits=visits, rounds=np.concatenate([history.rounds, stored]))
    return history.visits


def stepping(seconds, move_s):
    def visits_s(planned):
        return np.broadcast_to(planned.dwell_s, len(planned.pixels)) + move_s

    return Budget(seconds, lambda jumps: np.full(len(jumps), move_s), False, visits_s)


@settings(max_examples=20)
@given(
    st.tuples(st.integers(1, 24), st.integers(1, 24)),
    st.floats(1, 30),
    st.sampled_from([0, 1e-4, 2e-3]),
    st.sampled_from([0, 2e-3]),
    st.booleans(),
)
def test_the_time_is_used_up_and_never_overrun(shape, seconds, move_s, overhead_s, looks_ahead):
    visits = planned_visits(shape, stepping(seconds, move_s), overhead_s, looks_ahead=looks_ahead)
    assert 0.99 * seconds <= visits.rows["time_s"][-1] <= seconds


@settings(max_examples=8)
@given(
    st.tuples(st.integers(1, 40), st.integers(8, 40)),
    st.floats(0.1, 5),
    st.sampled_from([2e-5, 1e-3]),
    st.floats(0, 6),
    st.booleans(),
)
def test_flying_keeps_the_time_wherever_the_doubt_lies(shape, seconds, lag_s, decades, timed):
    plan = BenchPlan(None)
    budget = plan.budget(plan.aim(shape, pimae.Calibration(mirror_lag_s=lag_s)), seconds)
    cells = np.random.default_rng(shape).random((10, 10)) ** 8
    variance = 10 ** (decades * cells.repeat(4, 0).repeat(4, 1)[: shape[0], : shape[1]])
    timebase = pimae.Timebase(16) if timed else None
    visits = planned_visits(shape, budget, variance=variance, timebase=timebase)
    assert 0.98 * seconds <= visits.rows["time_s"][-1] <= 1.001 * seconds


@pytest.mark.parametrize("count", [0, 3, 99])
def test_as_many_rows_are_picked_as_are_asked_for_and_free(count):
    free = np.arange(20) % 2 == 0
    picked = emptiest_rows(np.zeros(20), free, count)
    assert picked.sum() == (picked & free).sum() == min(count, 10)


def test_a_round_outlasts_the_planning_of_the_next():
    options = {"timebase": pimae.Timebase(16), "looks_ahead": True}
    rows = planned_visits((128, 128), stepping(5, 2e-3), **options).rows
    ends_s = rows["time_s"][np.flatnonzero(np.diff(rows["round"]))]
    assert np.diff(ends_s)[:-1].min() > 0.75


def test_dear_moves_mean_few_pixels_and_cheap_ones_all():
    dear, cheap = (planned_visits((32, 32), stepping(1, move_s)) for move_s in (5e-3, 1e-6))
    assert dear.mask((32, 32)).mean() < 0.2 < 0.9 < cheap.mask((32, 32)).mean()


def test_time_goes_where_the_doubt_is_but_a_share_goes_everywhere():
    variance = np.full((32, 32), 1e-6)
    variance[:8, :8] = 1
    visits = planned_visits((32, 32), stepping(2, 5e-3), variance=variance)
    exposure_s = visits.to_frame((32, 32)).exposure_s
    assert exposure_s[:8, :8].mean() > 8 * exposure_s[12:, 12:].mean()
    later = Visits(visits.rows[visits.rows["round"] > 2]).mask((32, 32))
    assert later[12:, 12:].any()
    assert (exposure_s.reshape(4, 8, 4, 8) > 0).any((1, 3)).all()


@pytest.mark.parametrize("speckle", [0, 0.04])
def test_speckle_is_learned_from_repeated_visits(speckle):
    rng, rows = np.random.default_rng(0), blank_rows(6000)
    rows["row"], rows["column"] = rng.integers(0, 40, (2, len(rows)))
    rows["dwell_s"] = rng.choice([1e-3, 5e-3], len(rows))
    brightness = rng.gamma(1 / speckle, speckle, len(rows)) if speckle else 1
    rows["counts"] = rng.poisson(1e3 * (20 + rows["row"]) * rows["dwell_s"] * brightness)
    assert repeat_scatter(Visits(rows), (40, 40)) == pytest.approx(speckle, rel=0.1, abs=1e-4)


def test_auto_beats_a_flying_raster_on_a_target_and_says_why(cli):
    LAG.save(Path("lag.json"))
    words = "acquire", "--size", 48, "--scene", "R", "--calibration", "lag.json", "--pattern"
    choice, reason = cli(*words, "auto", "--budget", "1s", "--seed", 1).splitlines()[1:3]
    assert "because" in reason
    listed = [line.split(maxsplit=1) for line in cli("info", "run.zarr").splitlines()]
    assert ["choice", choice] in listed
    assert ["reason", reason] in listed
    cli(*words, "flying", "--dwell", "420us", "--out", "flying.zarr", "--seed", 1)
    auto, flying = pimae.Run("run.zarr"), pimae.Run("flying.zarr")
    assert 0.99 <= bench_seconds(auto) <= 1 <= bench_seconds(flying)
    assert quality_db(auto) > quality_db(flying) + 0.5
    assert "figure" in cli("reconstruct", "run.zarr", "--method", "smooth")


@pytest.mark.parametrize("pattern", ["auto", "flying"])
def test_each_frame_keeps_its_budget_and_region_and_resumes(pattern):
    whole = pimae.acquire(
        pattern=pattern, budget_s=0.3, dwell_s=1e-3, frames=2, region=(4, 8, 20, 16), seed=1
    )
    ends_s = [whole.frame_visits(index).rows["time_s"][-1] for index in (0, 1)]
    least_s = 0.297 if pattern == "auto" else 0.27
    assert all(least_s <= each <= 0.3 for each in np.diff(ends_s, prepend=0))
    assert whole.frame(1).mask.sum() == whole.frame(1).mask[4:24, 8:24].sum()
    # A stop falls between two lines.
    line_ends = np.flatnonzero(np.diff(whole.visits["row"])) + 1
    resumed = pimae.resume(cut_short(whole, line_ends[len(line_ends) * 3 // 4]))
    assert resumed.visits.tobytes() == whole.visits.tobytes()


def test_until_needs_no_budget():
    run = pimae.acquire(pattern="auto", until_share=0.25, scene="O", seed=0, calibration=LAG)
    result = Pipeline(thorough=False)([run.frame()], LAG)[0]
    assert np.sqrt(np.mean(result.intensity_std**2)) / result.intensity.mean() <= 0.25
    assert bench_seconds(run) < 10
    with pytest.raises(pimae.InputError, match="when to stop"):
        pimae.acquire("other.zarr", pattern="auto")
    with pytest.raises(pimae.InputError, match="needs a budget"):
        pimae.acquire("other.zarr", pattern="auto", budget_s=1e-3)
    assert not Path("other.zarr").exists()


def test_empty_sky_gets_little_time_and_a_weak_return_is_not_taken_for_it():
    depth, intensity = np.full((32, 32), 2.0), np.ones((32, 32))
    depth[:12], intensity[12:, :16] = np.nan, 0.1
    np.savez("scene.npz", depth=depth, intensity=intensity)
    run = pimae.acquire(pattern="auto", budget_s=3, timing=True, scene="scene.npz", seed=0)
    exposure_s = run.frame().exposure_s
    sky, weak, strong = (
        exposure_s[:8].mean(),
        exposure_s[16:, :12].mean(),
        exposure_s[16:, 20:].mean(),
    )
    assert sky < 0.6 * min(weak, strong)


def test_a_stepped_detector_with_whole_milliseconds():
    rig = write_rig(rig_file(detector="s15-tdc1"))
    run = pimae.acquire(pattern="auto", budget_s=1, size=16, rig=rig, emulate=True, seed=0)
    assert 0.99 <= bench_seconds(run) <= 1
    with pytest.raises(pimae.InputError, match=r"fl(y|ies)"):
        pimae.acquire("other.zarr", pattern="flying", rig=rig, emulate=True)


def test_time_is_added_to_a_box_and_the_rest_is_kept():
    first = pimae.acquire(pattern="coarse75", dwell_s=1e-3, seed=0)
    more = pimae.acquire("more.zarr", extend=first, region=(8, 8, 8, 8), pattern="auto", budget_s=1)
    added_s = more.frame().exposure_s - first.frame().exposure_s
    assert added_s.sum() == pytest.approx(added_s[8:16, 8:16].sum())
    assert np.isfinite(pimae.reconstruct(more, method="smooth").reconstruction().intensity).all()
