from pathlib import Path

import numpy as np
import ptufile
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import pimae
from pimae.formats import ptu
from pimae.formats.recording import Wishes

PERIOD_S = 50e-9
START, STOP, FRAME = 1, 2, 4
PICTURE = np.random.default_rng(0).integers(1, 4, (4, 6))


def sweep(pictures, pixel_time=100.0, backwards=False, lag=0, sine=0):
    """Events (time, marker, channel) of a scan, with photons well inside their pixels."""
    events, time = [], 10
    for picture in pictures:
        for number, row in enumerate(picture):
            returning, duration = backwards and number % 2, round(len(row) * pixel_time)
            events.append((time, START, 0))
            for column, count in enumerate(row[::-1] if returning else row):
                share = (column + np.linspace(0.2, 0.8, count) + lag * returning) / len(row)
                if sine:
                    share = (np.arcsin((2 * share - 1) * sine) / np.arcsin(sine) + 1) / 2
                events += [(time + round(each * duration), 0, 0) for each in share]
            events.append((time + duration, STOP, 0))
            time += duration + 300
        events.append((time - 100, FRAME, 0))
    return events


def save(events, shape=PICTURE.shape, pixel_time=100, **tags):
    """As PicoHarp records, under a header by ptufile."""
    records, wraps = [], 0
    for time, marker, channel in sorted(events, key=lambda event: event[0]):
        records += [0xF << 28] * (time // 2**16 - wraps)
        wraps = time // 2**16
        records.append(
            (0xF << 12 | marker if marker else channel + 1 << 12 | 7) << 16 | time % 2**16
        )
    ptufile.imwrite(path := Path("scan.ptu"), np.ones((1, 1, 8), "u1"), PERIOD_S, 25e-12)
    with ptufile.PtuFile(path) as file:
        offset, header = file.record_offset, file.tags
    header |= {"ImgHdr_PixY": shape[0], "ImgHdr_PixX": shape[1]}
    header |= {"ImgHdr_TimePerPixel": pixel_time * PERIOD_S * 1e3}
    header |= {"TTResult_NumberOfRecords": len(records), "TTResultFormat_TTTRRecType": 0x10303}
    header |= {f"ImgHdr_{name}": value for name, value in tags.items()}
    encode, content = ptufile.ptufile.encode_tag, path.read_bytes()[:offset]
    kept = (encode(k, v) for k, v in header.items() if type(v) in (int, float, bool))
    path.write_bytes(content[:16] + b"".join(kept) + content[-48:] + np.array(records, "<u4").data)
    return path


def read(path, **wishes):
    return ptu.read_ptu(path, Wishes(**wishes)).frames


@given(st.floats(9, 4e4), st.floats(0.5, 2), st.booleans(), st.sampled_from([0, 80]))
@example(91.0, 0.5, False, 0)  # the header's line time fits the flyback
def test_photons_are_placed_by_the_markers(pixel_time, header_error, both_ways, sine):
    events = sweep([PICTURE], pixel_time, both_ways, sine=sine / 100)
    path = save(
        events, pixel_time=pixel_time * header_error, BiDirect=both_ways, SinCorrection=sine
    )
    (frame,) = read(path)
    assert np.array_equal(frame.counts, PICTURE)
    assert frame.exposure_s.mean() == pytest.approx(pixel_time * PERIOD_S, rel=0.01)
    assert (frame.exposure_s[0, 0] > frame.exposure_s[0, 2] * 1.01) == bool(sine)


def test_records_are_read_in_pieces(monkeypatch):
    monkeypatch.setattr(ptu, "_RECORDS_AT_ONCE", 7)
    assert np.array_equal(
        read(save(sweep([PICTURE] * 2, 3e4), pixel_time=3e4))[0].counts, 2 * PICTURE
    )


@pytest.mark.parametrize("closed", [False, True])
def test_what_the_beam_never_reached_is_unscanned(closed):
    end = 10 + 2 * 900 + 300
    events = [event for event in sweep([PICTURE]) if event[0] < end] + [(end, STOP, 0)] * closed
    (frame,) = read(save(events))
    reached = np.arange(24).reshape(4, 6) < 15
    assert np.array_equal(frame.mask[:, :2], reached[:, :2])
    assert not frame.mask[~reached].any()
    assert np.array_equal(frame.counts, PICTURE * frame.mask)


def test_an_unfinished_repeat_adds_to_the_exposure():
    path = save(sweep([PICTURE, PICTURE, PICTURE[:1]]))
    run = pimae.import_scan(path, "sum.zarr")
    assert run.dwell_s == pytest.approx(200 * PERIOD_S)
    assert run.frame().dwells[:, 0] == pytest.approx([1.5, 1, 1, 1])
    assert run.frame().counts_per_dwell == pytest.approx(2 * PICTURE)
    movie = pimae.import_scan(path, "movie.zarr", keep_frames=True)
    assert [movie.frame(n).mask.sum() for n in range(3)] == [24, 24, 6]
    assert np.array_equal(movie.frame(1).counts, PICTURE)


def test_a_recording_that_begins_within_a_frame(caplog):
    assert np.array_equal(read(save(sweep([PICTURE[1:], PICTURE])))[0].counts, PICTURE)
    assert "begins within a frame" in caplog.text


@pytest.mark.parametrize(
    "roles", [(0, 1, 2), (2, 1, 3), (2, 3, 4), (3, 2, 1), (1, 1, 1), (1, 2, 4)]
)
def test_wrong_marker_tags_are_overruled(roles, caplog):
    tags = dict(zip(("LineStart", "LineStop", "Frame"), roles, strict=True))
    assert np.array_equal(read(save(sweep([PICTURE] * 2), **tags))[0].counts, 2 * PICTURE)
    assert "wrong markers" in caplog.text


@pytest.mark.parametrize("left_out", [STOP, FRAME])
def test_a_scan_without_one_kind_of_marker(left_out):
    events = [event for event in sweep([PICTURE] * 2) if event[1] != left_out]
    assert np.array_equal(read(save(events))[0].counts, 2 * PICTURE)


def test_a_frame_marked_just_after_its_first_line_began():
    events = [(t + 101 * (marker == FRAME), marker, 0) for t, marker, _ in sweep([PICTURE] * 2)]
    assert np.array_equal(read(save([*events, (11, FRAME, 0)]))[0].counts, 2 * PICTURE)


def test_more_lines_than_rows_need_a_size():
    path = save(sweep([PICTURE.repeat(2, 0)]))
    with pytest.raises(pimae.InputError, match=r"--size with the height 8 .* or 4"):
        read(path)
    assert np.array_equal(read(path, shape=(4, 6))[0].counts, 2 * PICTURE)
    assert np.array_equal(read(path, shape=(8, 6))[0].counts, PICTURE.repeat(2, 0))


def test_return_lines_can_be_shifted():
    (frame,) = read(save(sweep([PICTURE], backwards=True, lag=1), BiDirect=True), line_shift_px=1)
    assert np.array_equal(frame.counts, PICTURE * frame.mask)
    assert np.argwhere(~frame.mask).tolist() == [[1, 0], [3, 0]]


def test_channels_are_kept_apart(cli):
    second = [(time, 0, 2) for time, marker, _ in sweep([PICTURE[::-1]]) if not marker]
    path = save(sweep([PICTURE]) + second)
    both = pimae.import_scan(path, "both.zarr")
    assert [each.name for each in both.header.channels] == ["input 0", "input 2"]
    assert np.array_equal(both.frame().channel_counts, [PICTURE, PICTURE[::-1]])
    assert both.dwell_s == pytest.approx(100 * PERIOD_S)
    cli("import", path, "--channel", 2, "--out", "run.zarr")
    assert np.array_equal(pimae.Run("run.zarr").frame().counts, PICTURE[::-1])
    assert "are: 0 (" in cli("import", path, "--channel", 1, "--out", "no.zarr", fails=True)


@pytest.mark.parametrize(("before", "after"), [(1, 0), (5, 0), (0, 2)])
def test_blanked_lines_outside_the_picture_are_left_out(before, after):
    picture = np.pad(PICTURE, ((before, after), (0, 0)))
    assert np.array_equal(read(save(sweep([picture] * 2)))[0].counts, 2 * PICTURE)


def test_further_lines_with_light_in_them_need_a_size():
    path = save(sweep([taller := np.r_[PICTURE, PICTURE[:1]]] * 2))
    with pytest.raises(pimae.InputError, match="--size with the height 5 to keep all, or 4"):
        read(path)
    assert np.array_equal(read(path, shape=(5, 6))[0].counts, 2 * taller)
    assert np.array_equal(read(path, shape=(4, 6))[0].counts, 2 * PICTURE)


def test_the_headers_count_of_records_is_checked_against_the_file(caplog):
    whole = save(sweep([PICTURE] * 2)).read_bytes()
    records = len(sweep([PICTURE]))
    Path("fewer.ptu").write_bytes(whole[: -4 * records])
    assert np.array_equal(read(Path("fewer.ptu"))[0].counts, PICTURE)
    assert f"{records} of the {2 * records} records" in caplog.text
    Path("cut.ptu").write_bytes(whole[: -4 * records - 40])
    with pytest.raises(pimae.InputError, match="cut short"):
        read(Path("cut.ptu"))
    once = save(sweep([PICTURE])).read_bytes()
    for rest, repeats in ((whole[-4 * records :], 2), (bytes(400), 1)):
        Path("more.ptu").write_bytes(once + rest)
        assert np.array_equal(read(Path("more.ptu"))[0].counts, repeats * PICTURE)


def test_a_period_that_the_arrivals_exceed_is_not_the_lasers(caplog):
    cube = np.zeros((4, 6, 200), "u1")
    cube[:, :3, 60], cube[:, 3:, 160] = 5, 5
    ptufile.imwrite("clock.ptu", cube, 200e-10, 1e-10)
    stated = ptufile.ptufile.encode_tag("MeasDesc_GlobalResolution", 200e-10)
    clock = ptufile.ptufile.encode_tag("MeasDesc_GlobalResolution", 32e-10)
    (path := Path("clock.ptu")).write_bytes(path.read_bytes().replace(stated, clock))
    assert pimae.import_scan(path, "a.zarr").header.timebase.period_ps is None
    assert "is not the laser's" in caplog.text
    assert pimae.import_scan(path, "b.zarr", period_ps=2e4).header.timebase.period_ps == 2e4
    cube[..., :192] = np.arange(192) % 32 == 9  # the same pulse in each period
    ptufile.imwrite(path, cube, 200e-10, 1e-10)
    path.write_bytes(path.read_bytes().replace(stated, clock))
    with pytest.raises(pimae.InputError, match=r"--period 3\.2ns if the sync was divided"):
        read(path)
