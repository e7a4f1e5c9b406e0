"""The pictures of a running scan."""

import multiprocessing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pimae
from pimae.console.live_view import LiveView
from pimae.console.pictures import GrowingPictures, block_means
from pimae.console.preview import DirtyRows
from pimae.console.preview_process import Previewer
from pimae.core.calibration import Calibration
from pimae.core.errors import PimaeError
from pimae.core.frame import window
from pimae.core.layers import COUNTS, INTENSITY
from pimae.core.reconstruction import Reconstruction
from pimae.core.visits import Visits


def in_pieces(visits, length):
    starts = np.arange(length, len(visits), length)
    photon_starts = np.cumsum(visits.rows["photon_rows"])[starts - 1]
    return map(Visits, np.split(visits.rows, starts), np.split(visits.photons, photon_starts))


def test_a_live_frame_equals_the_stored_one():
    run = pimae.acquire(size=(20, 70), frames=2, timing=True, dwell_s=1e-3, pattern="random50")
    view = LiveView(run, 100, Previewer())  # as on a resume
    rest = list(in_pieces(Visits.join([run.frame_visits(0), run.frame_visits(1)]), 100))[1:]
    for piece in in_pieces(Visits.join(rest), 7):
        view.add(piece, 0)
    stored, box = run.frame(1), (3, 55, 9, 11)
    counts = np.where(stored.mask, stored.counts, np.nan)
    np.testing.assert_allclose(view.measured().pictures["counts"], counts, rtol=1e-5)
    live, part = view.shown.frame(box), stored.cropped(window(box))
    np.testing.assert_array_equal(live.counts, part.counts)
    np.testing.assert_array_equal(live.photons.summed().tick, part.photons.summed().tick)


def test_a_slow_frame_is_previewed_over_the_last_one_without_wiping_it():
    class Echo:
        def fill(self, frame, calibration):
            return Reconstruction(
                [INTENSITY.of(np.where(frame.mask, frame.counts, np.nan), frame.dwells)]
            )

    run = pimae.acquire(size=(40, 8), frames=2, pattern="raster", scene="wall")
    view = LiveView(run, 0, Echo())
    *early, last = in_pieces(run.frame_visits(0), 160)
    view.add(*early, 160)
    view.update_preview()
    view.add(last, 320)
    view.add(run.frame_visits(1).head(8), 328)
    view.update_preview()
    shown = view.result().pictures["intensity"]
    np.testing.assert_array_equal(shown[-1], run.frame(1).counts[-1])  # which runs upwards
    np.testing.assert_array_equal(shown[:20], run.frame(0).counts[:20])


@given(st.integers(0, 99), st.sampled_from([1, 2, 4]))
def test_the_rows_that_a_page_is_sent_add_up_to_the_picture(connect, seed, step):
    rng, region, stamp = np.random.default_rng(seed), (4, 8, 25, 11), 0
    picture = np.full((29, 19), np.nan, np.float32)
    layers, held = GrowingPictures([COUNTS.of(picture)], 29), block_means(np.ones((25, 11)), step)
    for _ in range(6):
        for top in rng.integers(28, size=rng.integers(3)):
            picture[top : top + 2] = rng.random((2, 19))
            layers.note_change((top, 0, 2, 19))
        header, values = connect.unpack(layers.packed_since(stamp, ["counts"], region, step))
        rows, stamp = values.reshape(-1, held.shape[1]), header["stamp"]
        held[(header["top"] - 4) // step :][: len(rows)] = rows
        np.testing.assert_array_equal(held, block_means(picture[window(region)], step))
    assert not connect.unpack(layers.packed_since(stamp, ["counts"], region, step))[1].size


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 9)), min_size=1))
def test_a_backlog_is_previewed_whole_and_from_the_beam_outwards(pixels):
    dirty, drawn, caught_up = DirtyRows((40, 10)), np.zeros((40, 10), bool), False
    dirty.add(*np.transpose(pixels))
    while not caught_up:
        box, caught_up = dirty.take(30)
        drawn[window(box)] = True
        assert drawn[pixels[-1]]
        assert box[2] * box[3] <= 70
    assert all(drawn[pixel] for pixel in pixels)
    assert dirty.take(30) == (None, True)


def test_a_preview_in_bands_is_as_good_stays_behind_the_beam_and_may_fail():
    others, previewer = set(multiprocessing.active_children()), Previewer()
    previewer.start()
    run = pimae.acquire(size=(160, 112), pattern="stratified75", scene="chart", seed=1)
    frame, truth = run.frame(), run.truth()["intensity"]
    whole = pimae.fill(frame.counts, frame.mask, quality="fast").intensity
    view = LiveView(run, 0, previewer)
    for piece in in_pieces(run.frame_visits(0), 900):
        view.add(piece, total := view.measured().visits + len(piece))
        assert view.update_preview()
        assert view.result().visits == total
        assert np.isnan(view.result().pictures["intensity"][piece.rows["row"].max() + 7 :]).all()
    assert not view.update_preview()
    assert np.std(view.result().pictures["intensity"] - truth) < 1.1 * np.std(whole - truth)

    timed = pimae.acquire(
        "timed.zarr", size=32, pattern="bluenoise75", scene="H", timing=True, seed=1
    )
    error_m = previewer.fill(timed.frame(), Calibration()).depth_m - timed.truth()["depth_m"]
    assert np.mean(abs(error_m) < 0.03) > 0.85

    (process,) = set(multiprocessing.active_children()) - others
    process.kill()
    with pytest.raises(PimaeError, match="the scan goes on"):
        previewer.fill(frame, Calibration())
