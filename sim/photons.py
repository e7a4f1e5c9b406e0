"""From light to one channel's clicks: counting statistics, and each photon's arrival time."""

import math
from typing import NamedTuple

import numpy as np

from pimae.core.errors import InputError
from pimae.core.units import METRES_PER_PS
from pimae.sim.detector import Detector
from pimae.sim.fog import Fog
from pimae.sim.physics import Physics

_MOST_TIMED_PHOTONS = 30_000_000
_PHOTONS_IN_CACHE = 2**16
_UNITS_PER_PS = 32


def _require_few(photons: float) -> None:
    if photons > _MOST_TIMED_PHOTONS:
        raise InputError(
            f"{photons:.1e} photons a pixel are too many to time one by one, as the simulator's "
            f"limit is {_MOST_TIMED_PHOTONS:,}; lower the dwell or the signal",
            "dwell_s",
        )


def require_timeable(rate_hz: float, gate_s: float) -> None:
    """Refuse now what would fail at the scan's brightest pixel."""
    _require_few(rate_hz * gate_s)


class Light(NamedTuple):
    """What reaches a detector during some gates. The first axis of each array is the gate."""

    echo_hz: np.ndarray
    """The laser's light from each of several sources: every ray's surfaces, and then its fog."""
    range_m: np.ndarray
    """Of each source. Fog lies evenly before it, and has no end where that is NaN."""
    steady_hz: np.ndarray
    """Daylight and lamps."""
    fogs: int = 0
    """How many of the sources are fog."""

    def of_gates(self, some: slice) -> "Light":
        return Light(self.echo_hz[some], self.range_m[some], self.steady_hz[some], self.fogs)


class PhotonCounter:
    """Every random quantity has a stream of its own, drawn visit by visit.

    So a result does not depend on how visits were grouped, and a resumed run equals a whole one.
    """

    def __init__(
        self, physics: Physics, seed: int, response: np.ndarray | None = None, channel: int = 0
    ) -> None:
        self.physics, self.response = physics, response
        self._seed, self._suffix = seed, f" {channel}" * bool(channel)
        self._streams: dict[str, np.random.Generator] = {}
        self._fog = Fog(physics.fog_extinction_per_m)
        self._period = max(round(physics.period_ps * _UNITS_PER_PS), 1)
        self._unit_ps = physics.period_ps / self._period
        self._detector, self._origin = Detector(physics, self._period, self.stream), 0

    def stream(self, name: str) -> np.random.Generator:
        if name not in self._streams:
            words = (name + self._suffix).encode()
            self._streams[name] = np.random.default_rng([self._seed, *words])
        return self._streams[name]

    def speckled(self, signal_hz: np.ndarray) -> np.ndarray:
        """`signal_hz` is (visits, rays); each visit gets one random brightness."""
        shape = self.physics.speckle_shape
        if not shape:
            return signal_hz
        return signal_hz * self.stream("speckle").gamma(shape, 1 / shape, (len(signal_hz), 1))

    def counts(self, rate_hz: np.ndarray, gate_s: np.ndarray | float) -> np.ndarray:
        """Without timing: a free-running detector in steady light, by the law of its counts."""
        flaws = self.physics
        slowing = 1 + rate_hz * flaws.dead_time_s * (1 + flaws.afterpulse_probability)
        mean = rate_hz * gate_s / slowing
        # Dead time makes the clicks steadier than Poisson's, as a binomial's are.
        trials = np.ceil(np.minimum(mean / np.maximum(1 - slowing**-2, 1e-7), 1e18))
        clicks = self.stream("clicks").binomial(
            trials.astype(np.int64), np.minimum(mean / np.maximum(trials, 1), 1)
        )
        return clicks + self.stream("afterpulses").binomial(clicks, flaws.afterpulse_probability)

    def clicks(
        self, light: Light, opens_ps: np.ndarray, gates_s: np.ndarray, rearmed: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gate, laser pulse and delay in picoseconds of every click, in the order of time.

        The laser fires at whole periods of the clock on which the gates open. Delays hold half a
        tick more, so that rounding them down gives the nearest tick.
        """
        rate_hz = light.echo_hz.sum(1) + light.steady_hz + self.physics.dark_rate_hz
        expected = rate_hz * (gates_s + self.physics.period_ps * 1e-12)
        _require_few(expected.max())
        batch = (np.cumsum(expected) - expected) // _PHOTONS_IN_CACHE
        firsts = [*np.flatnonzero(np.diff(batch, prepend=-1)), len(batch)]
        parts = []
        for some in map(slice, firsts, firsts[1:]):
            gate, *rest = self._clicks(light.of_gates(some), opens_ps[some], gates_s[some], rearmed)
            parts.append((gate + some.start, *rest))
        gate, pulse, delay_ps = map(np.concatenate, zip(*parts, strict=True))
        return gate, pulse, delay_ps

    def _clicks(
        self, light: Light, opens_ps: np.ndarray, gates_s: np.ndarray, rearmed: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pulses, phases_ps = np.divmod(opens_ps, self.physics.period_ps)
        self._detector.move_origin(int(pulses[0]) - self._origin)
        self._origin = int(pulses[0])
        opens = (pulses - self._origin).astype(np.int64) * self._period + self._units(phases_ps)
        closes = opens + self._units(gates_s * 1e12)
        photons = np.r_[self._echoes(light, opens, closes), self._steady(light, opens, closes)]
        photons.sort()
        times = self._detector.clicks(photons, int(closes[-1]), rearmed)
        starts = np.r_[np.searchsorted(times, opens), len(times)]
        gate = np.arange(len(opens)).repeat(np.diff(starts))
        times = times[starts[0] :]
        if not (inside := times < closes[gate]).all():  # afterpulses between the gates
            gate, times = gate[inside], times[inside]
        pulse = times // self._period
        return gate, pulse + self._origin, (times - pulse * self._period) * self._unit_ps

    def _units(self, times_ps: np.ndarray) -> np.ndarray:
        return np.floor(times_ps / self._unit_ps).astype(np.int64)

    def _at_random(
        self, name: str, opens: np.ndarray, lengths: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        shares = self.stream(f"{name} time").random(counts.sum())
        return opens.repeat(counts) + (shares * lengths.repeat(counts)).astype(np.int64)

    def _steady(self, light: Light, opens: np.ndarray, closes: np.ndarray) -> np.ndarray:
        rate_hz, lengths = light.steady_hz + self.physics.dark_rate_hz, closes - opens
        counts = self.stream("steady").poisson(rate_hz * lengths * self._unit_ps * 1e-12)
        return self._at_random("steady", opens, lengths, counts)

    def _echoes(self, light: Light, opens: np.ndarray, closes: np.ndarray) -> np.ndarray:
        """Each photon gets a delay, and a pulse among those from which it could reach its gate."""
        flaws, lengths = self.physics, closes - opens + self._period
        mean = light.echo_hz * (lengths * self._unit_ps * 1e-12)[:, None]
        counts = self.stream("echoes").poisson(mean)
        range_m, per_gate = light.range_m.ravel().repeat(counts.ravel()), counts.sum(1)
        if light.fogs:
            is_fog = np.indices(counts.shape)[1] >= counts.shape[1] - light.fogs
            whole = self._fog.echo(light.range_m[is_fog]).repeat(counts[is_fog])
            scattered_m = self._fog.ranges_m(whole * self.stream("fog").random(len(whole)))
            range_m[is_fog.ravel().repeat(counts.ravel())] = scattered_m
        walk_ps = flaws.range_walk_ps_per_mhz * light.echo_hz.sum(1) / 1e6
        late_ps = (walk_ps + flaws.time_zero_ps + flaws.tick_ps / 2).repeat(per_gate)
        delays = self._units(range_m / METRES_PER_PS + late_ps + self._spreads_ps(len(range_m)))
        by = self._at_random("echo", opens, lengths, per_gate)
        times = delays + (by - delays) // self._period * self._period
        return times[(times >= opens.repeat(per_gate)) & (times < closes.repeat(per_gate))]

    def _spreads_ps(self, count: int) -> np.ndarray:
        flaws = self.physics
        if self.response is not None:
            middle = len(self.response) // 2
            centred = np.roll(np.maximum(self.response, 0), middle - int(self.response.argmax()))
            edges = np.arange(len(centred) + 1) - middle - 0.5
            share = np.r_[0, np.cumsum(centred)] / centred.sum()
            return (
                np.interp(self.stream("pulse").random(count), share, edges) * flaws.response_tick_ps
            )
        sigma_ps = math.hypot(flaws.pulse_sigma_ps, flaws.jitter_sigma_ps)
        spreads_ps = self.stream("pulse").normal(0, sigma_ps, count)
        in_tail = np.flatnonzero(self.stream("in tail").random(count) < flaws.tail_share)
        spreads_ps[in_tail] += self.stream("tail").exponential(flaws.tail_ps, len(in_tail))
        return spreads_ps
