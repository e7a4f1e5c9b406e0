"""Waveforms, and taggers' streams, against closed forms and an independent reader."""

import io
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pimae
from pimae.core import tttr
from pimae.core.geometry import Aim, Grid
from pimae.core.plan import Round
from pimae.instrument.drivers.picoquant import decode_t3
from pimae.instrument.executors import gate_histograms
from pimae.instrument.executors.markers import Gates, Tags, marker_ticks, require_on_time
from pimae.instrument.motion import Limits
from pimae.instrument.protocols import DataLost, Waveform
from pimae.instrument.sweeps import Course, Sweep
from pimae.instrument.waveforms import render, wanted_tick_s
from pimae.scanpatterns.routes import route

BENT = {
    "tangent_x_terms": [0, 0.4, 0.02, 0, 0, 0, 0.03, 0, 0.05, 0],
    "tangent_y_terms": [0, -0.02, 0.4, 0, 0, 0, 0, 0.05, 0, 0.03],
}


@given(
    st.integers(0, 1000),
    st.booleans(),
    st.sampled_from([5, 400]),
    st.sampled_from([None, 3e3, 1e6]),
    st.sampled_from([{}, BENT]),
)
def test_every_waveform_keeps_to_the_limits_and_meets_its_pixels(seed, flying, slew, most, bend):
    rng, limits = np.random.default_rng(seed), Limits(0.5, False, slew, acceleration_per_s2=most)
    aim = Aim(Grid((8, 8)), 0, 20, pimae.Calibration(mirror_lag_s=0, **bend))
    pixels = route(np.ones((8, 8), bool))[rng.random(64) < rng.uniform(0.3, 1)]
    dwell_s = (rng.choice([1, 1, 2.7], 8) * 10 ** rng.uniform(-4, -2.5))[pixels[:, 0]]
    start = tuple(rng.uniform(-0.5, 0.5, 2))
    sweep = Sweep.of(Round(1, pixels, dwell_s, flying=flying), aim, start)
    tick_s = round(wanted_tick_s(dwell_s), 8)
    wave = render(Course.plot(sweep, start, limits), tick_s)
    path = np.r_[[start, start], wave.commands] @ [1, 1j]
    assert abs(wave.commands).max() <= 0.5
    assert abs(np.diff(path)).max() <= 1.001 * slew * tick_s
    assert abs(np.diff(path, 2)).max() <= 1.001 * (most or np.inf) * tick_s**2
    assert (wave.commands[-2:] == sweep.commands[-1]).all()
    assert (wave.closes - wave.opens) * tick_s == pytest.approx(dwell_s, abs=0.51 * tick_s)
    assert (wave.opens[1:] >= wave.closes[:-1]).all()
    seen = [wave.commands[a:b].mean(0) for a, b in zip(wave.opens, wave.closes, strict=True)]
    assert abs(seen - sweep.commands).max() < (0.2 if flying else 1e-9) * aim.grid.pitch


@given(st.integers(0, 1000))
def test_t3_records_decode_as_ptufile_has_them_however_they_are_cut(seed):
    ptufile = pytest.importorskip("ptufile")
    rng = np.random.default_rng(seed)
    syncs = np.cumsum(rng.choice([0, 3, 900, 3_000_000], 300, p=[0.1, 0.5, 0.39, 0.01]))
    kinds, bins = rng.choice([0, 1, 0x42, 0x46, 0x41], 300), rng.integers(0, 2**15, 300)
    records = tttr.encode(syncs, kinds << 25 | bins * (kinds < 2) << 10, 0)
    parts, wraps = [], 0
    for chunk in np.split(records, np.sort(rng.integers(0, len(records), 5))):
        tags, wraps = decode_t3(chunk, [1], 0b10, wraps)
        parts.append(tags[:3])
    markers, photons, ticks = map(np.concatenate, zip(*parts, strict=True))
    file, generic = io.BytesIO(), ptufile.PtuRecordType.GenericT3
    ptufile.imwrite(file, np.ones((1, 1, 2), np.uint8), 1e-8, 1e-9, record_type=generic)
    file.seek(0)
    with ptufile.PtuFile(file) as reader:
        theirs = reader.decode_records(records)
    assert np.array_equal(photons, theirs["time"][theirs["channel"] == 1])
    assert np.array_equal(photons, syncs[kinds == 1])
    assert np.array_equal(ticks, theirs["dtime"][theirs["channel"] == 1])
    assert np.array_equal(markers, theirs["time"][theirs["marker"] & 0b10 > 0])


def some_gates(rng):
    spans, gaps = rng.integers(2, 6, 20), rng.choice([0, 0, 1, 7], 20)
    closes = np.cumsum(spans + gaps) + 1
    return Waveform(1e-5, np.zeros((closes[-1] + 2, 2)), closes - spans, closes, np.ones(20, bool))


@given(st.integers(0, 1000))
def test_a_stream_is_cut_at_its_markers_however_it_arrives(seed):
    rng = np.random.default_rng(seed)
    wave = some_gates(rng)
    markers, photons = marker_ticks(wave) * 100, np.sort(rng.integers(-500, 20_000, 2000))
    ticks, gates = rng.integers(0, 9, 2000), Gates.of(wave, 1e7)
    cuts = np.r_[-1000, np.sort(rng.integers(0, 20_000, 6)), 10**6]
    for low, high in pairwise(cuts):
        now = (low <= photons) & (photons < high)
        gates.add(Tags(markers[(low <= markers) & (markers < high)], photons[now], ticks[now]))
    inside = (wave.opens[:, None] * 100 <= photons) & (photons < wave.closes[:, None] * 100)
    gate, tick, count = gates.histograms.columns()
    found = np.zeros((20, 9), int)
    found[gate, tick] = count
    assert np.array_equal(found, inside.astype(int) @ (ticks[:, None] == np.arange(9)))
    assert np.array_equal(gates.counts[:, 0], inside.sum(1))


@given(st.integers(0, 1000), st.sampled_from([1, 3]), st.sampled_from([1, 2**26, 2**36]))
def test_histograms_do_not_depend_on_how_the_stream_is_cut(seed, channels, tick_step):
    rng, histograms = np.random.default_rng(seed), gate_histograms.GateHistograms(channels)
    gate = np.sort(rng.choice([0, 1, 2, 40, 41], 300, p=rng.dirichlet([0.3] * 5)))
    tick, channel = rng.integers(0, 5, 300) * tick_step, rng.integers(0, channels, 300, np.int8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gate_histograms, "_ROWS_BEFORE_MERGING", 8)
        for some in filter(len, np.split(np.arange(300), np.sort(rng.integers(0, 300, 9)))):
            first = int(gate[max(some[0] - 1, 0)])
            histograms.add(first, np.bincount(gate[some] - first), tick[some], channel[some])
    rows, counts = np.unique(np.c_[gate, tick, channel], axis=0, return_counts=True)
    expected = [*rows.T[:2], counts, rows[:, 2]][: 3 + (channels > 1)]
    assert np.array_equal(histograms.columns(), expected)


@given(st.integers(0, 1000))
def test_one_marker_lost_and_one_gained_do_not_cancel(seed):
    rng = np.random.default_rng(seed)
    wave = some_gates(rng)
    markers = np.rint(marker_ticks(wave) * 100 * (1 + 5e-5))
    require_on_time(markers, wave, 1e7)
    lost, split = rng.choice(20, 2, replace=False)
    with pytest.raises(DataLost, match="wrong time"):
        require_on_time(np.sort(np.r_[np.delete(markers, lost), markers[split] + 100]), wave, 1e7)
