"""A stream of photons and markers in the order of their times, and the frames that it gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pimae.core.errors import InputError
from pimae.core.frame import MAX_CHANNELS, Frame, Photons, Timebase
from pimae.core.messages import warn
from pimae.formats.photon_frames import require_few_bins, timed_frames
from pimae.formats.ptu_lines import Markers
from pimae.formats.recording import Wishes, no_channel

RECORD = np.dtype([("time", "i8"), ("dtime", "i8"), ("channel", "i4"), ("marker", "u1")])
"""`dtime` is the delay in ticks. A record that is no photon has the channel -1."""
MAX_TICKS = 2**24
_PAST_THE_PERIOD = 1.05


@dataclass(frozen=True, eq=False)
class Stream:
    path: Path
    pieces: Callable[[], Iterator[np.ndarray]]
    """Records with the fields of `RECORD`, from the start."""
    unit_s: float
    """Of the records' `time`."""
    timebase: Timebase | None

    def survey(self) -> tuple[Markers, np.ndarray]:
        """The markers, and the number of photons on each channel."""
        found, photons, end_time = [np.empty((3, 0), np.int64)], np.zeros(1, int), 0
        for piece in filter(len, self.pieces()):
            is_photon, at = piece["channel"] >= 0, np.flatnonzero(piece["marker"])
            before = photons.sum() + np.cumsum(is_photon)[at]
            found.append(np.array([piece["time"][at], piece["marker"][at], before], np.int64))
            own = np.bincount(piece["channel"][is_photon], minlength=len(photons))
            photons, end_time = (
                own + np.pad(photons, (0, len(own) - len(photons))),
                piece["time"][-1],
            )
        time, bits, before = np.concatenate(found, 1)
        return Markers(self.path, time, bits, np.r_[before, photons.sum()], int(end_time)), photons

    def channels(self, photons: np.ndarray, asked: int | None) -> np.ndarray:
        active = np.flatnonzero(photons)
        if asked is not None and asked not in active:
            raise no_channel(self.path, asked, dict(zip(active, photons[active], strict=True)))
        return active if asked is None else np.array([asked])

    def frames(
        self,
        exposure_s: np.ndarray,
        pixels: Callable[[np.ndarray], np.ndarray],
        channels: np.ndarray | None,
        wishes: Wishes,
    ) -> list[Frame]:
        """`pixels` gives each record's flat place in the stack `exposure_s`, or -1 for none.

        Without `channels`, all photons are taken as those of one.
        """
        parts, seen, filled = [(np.empty(0, np.int64),) * 2], 0, 0
        for piece in self.pieces():
            piece = piece[
                piece["channel"] >= 0 if channels is None else np.isin(piece["channel"], channels)
            ]
            pixel = pixels(piece)
            keys = (pixel * MAX_TICKS + piece["dtime"]) * MAX_CHANNELS
            keys += 0 if channels is None else np.searchsorted(channels, piece["channel"])
            parts.append(np.unique(keys[pixel >= 0], return_counts=True))
            seen, filled = seen + len(piece), filled + len(parts[-1][0])
            require_few_bins(self.path, filled)
        keys, count = map(np.concatenate, zip(*parts, strict=True))
        if count.sum() < seen / 2:
            warn(
                f"only {count.sum():,} of the {seen:,} photons in {self.path} came during its "
                "lines; check its markers"
            )
        keys, channel = np.divmod(keys, MAX_CHANNELS)
        pixel, tick = np.divmod(keys, MAX_TICKS)
        timebase = Timebase(1)
        if self.timebase:
            timebase = checked_timebase(self.path, self.timebase, tick, count, wishes)
        photons = Photons(pixel, tick, count, timebase, channel.astype(np.int8))
        number = 1 if channels is None else max(len(channels), 1)
        frames = timed_frames(exposure_s > 0, photons.summed() if len(keys) else photons, number)
        dwell_s = float(np.median(exposure_s[exposure_s > 0]))
        return [
            replace(
                each,
                dwell_s=dwell_s,
                exposure_s=own_s,
                photons=each.photons if self.timebase else None,
            )
            for each, own_s in zip(frames, exposure_s, strict=True)
        ]


def checked_timebase(
    path: Path, stated: Timebase, tick: np.ndarray, count: np.ndarray, wishes: Wishes
) -> Timebase:
    """Some cards count a clock of their own where others count laser pulses."""
    tick_ps, period_ps = wishes.tick_ps or stated.tick_ps, stated.period_ps
    if wishes.period_ps or not period_ps:
        return stated
    periods = (tick - 2) * tick_ps / period_ps
    if count[periods > _PAST_THE_PERIOD].sum() <= count.sum() / 1000:
        return stated
    spanned = (
        f"the arrivals in {path} span {periods.max():.1f} times the period of "
        f"{period_ps / 1000:g} ns that it states"
    )
    # Behind a divider of the sync, each of the laser's periods gets the same light.
    light = np.bincount(periods.clip(0).astype(int), count)
    if light.min() > light.max() / 2:
        raise InputError(
            f"{spanned}. Give --period {period_ps / 1000:g}ns if the sync was divided, or else "
            "the laser's true period"
        )
    warn(f"{spanned}, so that is not the laser's; --period gives it")
    return replace(stated, period_ps=None)
