"""What a user asks of a reconstruction, and what that means for one run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.checks import require_between, unknown
from pimae.core.dead_time import with_measured_detectors
from pimae.core.errors import InputError
from pimae.core.frame import Frame, window
from pimae.core.messages import warn
from pimae.core.store import Run
from pimae.reconstruction.depth.gates import Gate, require_photons
from pimae.reconstruction.depth.receiver import Receiver, find_receiver
from pimae.reconstruction.depth.two_rates import OtherRate
from pimae.reconstruction.stage import Conditions

_SAMPLED_FRAMES = 8
_SAMPLED_PIXELS = 2**18


def calibration_for(run: Run, other: Calibration | None) -> Calibration:
    """Another calibration replaces the run's own, but not what was stated at its import.

    What neither says about the detectors is measured from the run's time tags, if it has them.
    """
    own = run.calibration()
    if not other or run.header.source != "import":
        return with_measured_detectors(run, other or own)
    stated = [
        {
            key: getattr(own.of_channel(number), key)
            for key in ("detector", "dead_time_s")
            if getattr(other.of_channel(number), key) is None
        }
        for number in range(1 + len(own.further_channels))
    ]
    return with_measured_detectors(run, other.with_channels(stated))


def with_speckle(calibration: Calibration, contrast: float | None) -> Calibration:
    if contrast is None:
        return calibration
    require_between("the contrast of speckle", contrast, 0, 1)
    return replace(calibration, speckle_contrast=float(contrast), speckle_contrast_std=None)


def sampled_frames(run: Run, most: int = _SAMPLED_FRAMES) -> list[Frame]:
    """A few that were reached, spread over the run, and cut to the region that was scanned."""
    reached = np.flatnonzero(np.diff(run.totals.frame_starts))
    region = run.header.region
    frames = (run.frame(int(index)) for index in reached[:: -(-len(reached) // most)])
    return [frame.cropped(window(region)) if region else frame for frame in frames]


def _ratio(given: str | None, run: Run) -> tuple[int, int]:
    if given is None:
        return 1, 0
    names = [each.name for each in run.header.channels]
    if len(names) < 2:
        raise InputError(f"{run.path} has one channel, and so no ratio")
    numbers = {str(n): n for n in range(len(names))} | {
        name.lower(): n for n, name in enumerate(names) if name
    }
    above, slash, below = (part.strip() for part in given.lower().partition("/"))
    if not slash or above == below:
        raise InputError(f"a ratio names two channels, as in 1/0, and not {given!r}")
    for name in (above, below):
        if name not in numbers:
            raise unknown("channel", name, numbers)
    return numbers[above], numbers[below]


def _other_rate(run: Run, other: Run, receiver: Receiver | None) -> OtherRate:
    periods_ps = [each.header.timebase and each.header.timebase.period_ps for each in (run, other)]
    for each, period_ps in zip((run, other), periods_ps, strict=True):
        if not period_ps:
            raise InputError(
                f"--other-rate needs photon times and the laser's period, which {each.path} lacks"
            )
    if run.header.shape != other.header.shape or run.header.grid != other.header.grid:
        raise InputError(f"{run.path} and {other.path} must have the same pixels and field")
    returns = other.reconstruction().returns
    assert returns and receiver and periods_ps[0] and periods_ps[1]  # noqa: PT018
    ranges_m = returns.stacks(run.header.shape, max(1, returns.most))["returns_m"]
    ranges_m = ranges_m[:, *window(region)] if (region := run.header.region) else ranges_m
    return OtherRate(
        other.path.name,
        ranges_m,
        periods_ps[1],
        periods_ps[0],
        receiver.models[0].response.sigma_ps,
    )


@dataclass(frozen=True)
class Wishes:
    calibration: Calibration | None = None
    gates: Sequence[Gate] = ()
    movie: bool = False
    other_rate: Path | None = None
    ratio: str | None = None
    speckle: float | None = None

    def conditions(self, run: Run) -> list[Conditions]:
        """Those of each result to be stored. What cannot be done is refused here."""
        if not run.visit_count:
            raise InputError(f"{run.path} has no scanned pixel to reconstruct from")
        if self.gates and self.other_rate:
            raise InputError("--gate and --other-rate each choose the whole periods; give only one")
        header = run.header
        used = calibration_for(run, self.calibration)
        used, receiver = with_speckle(used, self.speckle), None
        ratio = _ratio(self.ratio, run)
        require_photons(self.gates, run, used)
        if self.calibration and header.source != "replay":
            self.calibration.warn_of_other_devices(header.devices)
        if (used.dead_time_s or used.dark_rate_hz) and run.dwell_s is None:
            warn(
                f"{run.path} has no dwell time, so dead time and dark counts are not corrected; "
                "import it with --dwell"
            )
        if header.timebase:
            used.warn_of_other_period(header.timebase.period_ps)
            most = int(np.clip(_SAMPLED_PIXELS // np.prod(header.shape), 1, _SAMPLED_FRAMES))
            receiver = find_receiver(sampled_frames(run, most), used)
        conditions = Conditions(
            used,
            region=header.region,
            movie=self.movie,
            timed=header.timebase is not None,
            channels=[each.name for each in header.channels],
            ratio=ratio,
            receiver=receiver,
            other_rate=_other_rate(run, Run(self.other_rate), receiver)
            if self.other_rate
            else None,
        )
        return [replace(conditions, gate=gate) for gate in self.gates] or [conditions]
