"""The table of visits, which is all the raw data of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import Frame, Photons, Timebase
from pimae.core.time_tags import TimeTags

VISIT = np.dtype(
    [
        ("frame", "i4"),
        ("row", "i2"),
        ("column", "i2"),
        ("round", "i4"),
        ("command_x", "f4"),
        ("command_y", "f4"),
        ("counts", "i8"),
        ("dwell_s", "f8"),
        ("time_s", "f8"),
        ("photon_rows", "i4"),
    ]
)
PHOTON = np.dtype([("tick", "i8"), ("count", "i8"), ("channel", "i1")])


def photon_rows(tick: np.ndarray, count: np.ndarray, channel: np.ndarray | int = 0) -> np.ndarray:
    rows = np.empty(len(tick), PHOTON)
    rows["tick"], rows["count"], rows["channel"] = tick, count, channel
    return rows


def blank_rows(length: int, dtype: np.dtype = VISIT) -> np.ndarray:
    """Rows of NaN and -1, which no measurement can be mistaken for."""
    blank = tuple(np.nan if dtype[name].kind == "f" else -1 for name in dtype.names or ())
    return np.tile(np.array([blank], dtype).view(np.uint8), length).view(dtype)


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices of many runs of rows, end to end."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def sparse_histograms(
    owner: np.ndarray, tick: np.ndarray, owners: int, channel: np.ndarray | int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Single photons -> PHOTON rows by owner, tick and channel, and each owner's number of rows."""
    span, bits = int(tick.max(initial=0)) + 1, int(np.max(channel, initial=0)).bit_length()
    keys = owner.astype(np.int64) * span + tick
    keys, count = np.unique(keys << bits | channel if bits else keys, return_counts=True)
    channel, keys = keys & (1 << bits) - 1, keys >> bits
    owner = keys // span
    return photon_rows(keys - owner * span, count, channel), np.bincount(owner, minlength=owners)


def channel_rows(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Untimed counts (visits, channels) -> PHOTON rows, and each visit's number of them."""
    visits, channels = counts.shape
    if channels == 1:
        return np.empty(0, PHOTON), np.zeros(visits, int)
    channel = np.tile(np.arange(channels), visits)
    return photon_rows(0 * channel, counts.ravel(), channel), np.full(visits, channels)


@dataclass(frozen=True, eq=False)
class Visits:
    """VISIT rows in the order measured. Each owns the next `photon_rows` rows of `photons`.

    Several channels without timing have such rows too: their counts, all at tick 0.
    """

    rows: np.ndarray = field(default_factory=lambda: np.empty(0, VISIT))
    photons: np.ndarray = field(default_factory=lambda: np.empty(0, PHOTON))
    time_tags: TimeTags | None = None
    """Only on their way to or from a run that keeps them."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def pixels(self) -> np.ndarray:
        return np.stack([self.rows["row"], self.rows["column"]], 1).astype(np.int64)

    @staticmethod
    def join(parts: Sequence["Visits"]) -> "Visits":
        parts = [part for part in parts if len(part)] or [Visits()]
        if len(parts) == 1:
            return parts[0]
        # As raw bytes: numpy compares structured types field by field for each part otherwise.
        rows = np.concatenate([part.rows.view(np.uint8) for part in parts]).view(VISIT)
        photons = np.concatenate([part.photons.view(np.uint8) for part in parts]).view(PHOTON)
        tags = [part.time_tags for part in parts if part.time_tags]
        return Visits(rows, photons, TimeTags.join(tags) if tags else None)

    def head(self, length: int) -> "Visits":
        rows, tags = self.rows[:length], self.time_tags and self.time_tags.head(length)
        return Visits(rows, self.photons[: rows["photon_rows"].sum()], tags)

    def channel_counts(self, channels: int) -> np.ndarray:
        """(visits, channels)"""
        if channels == 1:
            return self.rows["counts"][:, None]
        place = (np.arange(len(self)) * channels).repeat(self.rows["photon_rows"])
        sums = np.bincount(
            place + self.photons["channel"], self.photons["count"], len(self) * channels
        )
        return sums.astype(np.int64).reshape(-1, channels)

    def before_round(self, number: int) -> "Visits":
        return self.head(int(np.searchsorted(self.rows["round"], number)))

    def flat_pixels(self, shape: tuple[int, int]) -> np.ndarray:
        return self.rows["row"].astype(np.int64) * shape[1] + self.rows["column"]

    def mask(self, shape: tuple[int, int]) -> np.ndarray:
        mask = np.zeros(shape, bool)
        mask.ravel()[self.flat_pixels(shape)] = True
        return mask

    def to_frame(
        self,
        shape: tuple[int, int],
        timebase: Timebase | None = None,
        dwell_s: float | None = None,
        channels: int = 1,
    ) -> Frame:
        """Sums each pixel's visits. The nominal `dwell_s` is by default the median exposure."""
        flat = self.flat_pixels(shape)
        counts, mask = np.zeros(shape, np.int64), np.zeros(shape, bool)
        np.add.at(counts.ravel(), flat, self.rows["counts"].copy())  # slow unless contiguous
        mask.ravel()[flat] = True
        exposure_s = None
        if len(self) and not np.isnan(self.rows["dwell_s"]).any():
            exposure_s = np.bincount(flat, self.rows["dwell_s"], mask.size).reshape(shape)
        if not timebase and channels == 1:
            return Frame(counts, mask, dwell_s, None, exposure_s)
        pixel, photons, apart = flat.repeat(self.rows["photon_rows"]), None, None
        tick, count, channel = (self.photons[name].copy() for name in PHOTON.names or ())
        if (channels := max(channels, int(channel.max(initial=0)) + 1)) > 1:
            apart = np.zeros((channels, *shape), np.int64)
            np.add.at(apart.ravel(), channel.astype(np.int64) * mask.size + pixel, count)
        if timebase:
            photons = Photons(pixel, tick, count, timebase, channel if channel.any() else 0)
            if np.count_nonzero(mask) < len(self):
                photons = photons.summed()
        return Frame(counts, mask, dwell_s, photons, exposure_s, apart)

    @staticmethod
    def of_tags(rows: np.ndarray, tags: TimeTags, timed: bool, channels: int) -> "Visits":
        """Fills in the counts of these `rows`, and makes their histograms."""
        rows["counts"], rows["photon_rows"] = tags.counts, 0
        if not timed and channels == 1:
            return Visits(rows, time_tags=tags)
        photons, rows["photon_rows"] = sparse_histograms(
            tags.visit, tags.tick, len(rows), tags.channel
        )
        return Visits(rows, photons, tags)

    @staticmethod
    def from_frame(frame: Frame, index: int) -> "Visits":
        """The scanned pixels in row order, with no record of how they were measured."""
        counts = frame.counts[frame.mask]
        if counts.dtype.kind == "f" and (fraction := counts[counts % 1 != 0]).size:
            raise InputError(f"photon counts are whole numbers, but one is {fraction[0]:g}")
        rows = blank_rows(len(counts))
        rows["frame"], rows["round"], rows["counts"], rows["photon_rows"] = index, 0, counts, 0
        rows["row"], rows["column"] = frame.mask.nonzero()
        if frame.exposure_s is not None:
            rows["dwell_s"] = frame.exposure_s[frame.mask]
        if frame.photons is None and frame.channel_counts is not None:
            apart, rows["photon_rows"] = channel_rows(frame.channel_counts[:, frame.mask].T)
            return Visits(rows, apart)
        if frame.photons is None:
            return Visits(rows)
        photons = frame.photons.where(np.argsort(frame.photons.pixel, kind="stable"))
        per_pixel = np.bincount(frame.photons.pixel, minlength=frame.mask.size)
        rows["photon_rows"] = per_pixel[frame.mask.ravel()]
        return Visits(rows, photon_rows(photons.tick, photons.count, photons.channel))
