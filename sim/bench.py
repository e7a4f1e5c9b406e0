"""The simulated bench: one scene, one mirror, its detectors and one clock."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pimae.core.geometry import Grid
from pimae.core.time_tags import TimeTags
from pimae.core.visits import PHOTON, channel_rows, sparse_histograms
from pimae.instrument.clocks import VirtualClock
from pimae.instrument.stopping import Stop
from pimae.sim.fog import Fog
from pimae.sim.mirror import Mirror
from pimae.sim.photons import Light, PhotonCounter
from pimae.sim.physics import Physics
from pimae.sim.scene import Scene

_RAYS = 16
_TRUTH_PIXELS = 4096  # at a time, so that their rays stay in the cache


def _spot() -> np.ndarray:
    """Rays that stand for a Gaussian beam of unit sigma, in opposite pairs."""
    order = np.arange(_RAYS // 2)
    radius = np.sqrt(-2 * np.log(1 - (order * 3 % len(order) + 0.5) / len(order)))
    half = radius * np.exp(1j * np.pi * (order * 5 % len(order) + 0.25) / len(order))
    return np.stack([half, -half], 1).ravel()


_SPOT = _spot()
MOMENTS = (np.arange(_RAYS // 2) + 0.5) / (_RAYS // 2)
"""When in a gate each pair of rays is cast."""


class Clicks(NamedTuple):
    """Each gate's counts over all channels, and the PHOTON rows that it owns."""

    counts: np.ndarray
    photons: np.ndarray = np.empty(0, PHOTON)
    photon_rows: np.ndarray = np.empty(0, int)
    time_tags: TimeTags | None = None


class Detections(NamedTuple):
    """Single clicks, by channel and then in the order of time."""

    gate: np.ndarray
    pulse: np.ndarray
    """The number of the last laser pulse. They come at whole periods of the bench's clock."""
    delay_ps: np.ndarray
    channel: np.ndarray


class Stretch(NamedTuple):
    """Ticks of a waveform that have just been played."""

    start_ps: float
    tick_s: float
    path: np.ndarray
    """Where the mirror was: (ticks, MOMENTS)."""
    markers: np.ndarray
    """The ticks, from the stretch's first, at which the pixel marker rose."""


class Bench:
    """An operator may change scene, filter, laser and lamp."""

    def __init__(
        self,
        scene: Scene,
        grid: Grid,
        physics: Physics,
        seed: int,
        clock: VirtualClock,
        response: np.ndarray | None = None,
    ) -> None:
        self.scene, self.grid, self.physics, self.clock = scene, grid, physics, clock
        self.field = grid
        """What the scene fills. It is wider than the grid of a zoom."""
        self.mirror = Mirror(physics)
        self.counters = [
            PhotonCounter(physics.of_channel(channel), seed, response, channel)
            for channel in range(physics.channels)
        ]
        self.stream = self.counters[0].stream
        self._fog = Fog(physics.fog_extinction_per_m) if physics.fog_extinction_per_m else None
        self.transmission = 1.0
        """Of a filter in front of the detector."""
        self.laser_on = self.shutter_open = True
        self.lamp_rate_hz = 0.0
        self.catch_up: Callable[[], None] = lambda: None
        """Set by an emulator whose waveform plays on while the clock runs."""
        self.light_listeners: list[Callable[[Stretch], None]] = []
        """Emulated detectors that count while it does."""
        self._mirror_time_ns = 0

    def set_shutter(self, is_open: bool) -> None:
        self.catch_up()
        self.shutter_open = is_open

    def _places(self, beam: np.ndarray) -> np.ndarray:
        """Where each ray meets the scene, for beam centres (visits, moments or 1)."""
        # Visits run along the last axis here, where numpy is several times quicker.
        spot = self.physics.spot_sigma_px * self.grid.pitch * _SPOT.reshape(-1, 2, 1)
        down, across = self.field.shares(
            *(part.T.copy()[:, None] for part in (beam.real, beam.imag))
        )
        height, width = np.multiply(self.field.shape, self.field.pitch)
        places = self.scene.places(down - spot.imag / height, across + spot.real / width)
        return places.reshape(_RAYS, -1).T

    def _lights(self, places: np.ndarray, real: bool = True, ranged: bool = True) -> list[Light]:
        """For each channel. Light that is not `real` has no speckle, filter, shutter or lamp."""
        physics, scene, gates = self.physics, self.scene, len(places)
        ray_hz = physics.signal_rate_hz / _RAYS
        # (gates, sources), where the first _RAYS sources are the opaque surface.
        echo_hz = scene.brightness.take(places.T, 1).reshape(-1, gates).T.astype(float) * ray_hz
        range_m = np.empty((gates, 0))
        if ranged or self._fog:
            range_m = scene.ranges_at(places.T).reshape(-1, gates).T
        if real:
            echo_hz = self.counters[0].speckled(echo_hz)
        if self._fog:
            fog_hz = self._fog.echo(range_m[:, :_RAYS]) * scene.near_m**2 * ray_hz
            echo_hz = np.c_[echo_hz * self._fog.transmission(range_m), fog_hz]
            range_m = np.c_[range_m, range_m[:, :_RAYS]]
        steady_hz = np.full(gates, physics.background_rate_hz + self.lamp_rate_hz * real, float)
        if physics.daylight_rate_hz:
            steady_hz += physics.daylight_rate_hz * scene.daylit.take(places).mean(1, float)
        if real:
            echo_hz *= self.transmission * (self.laser_on and self.shutter_open)
            steady_hz *= self.transmission
        lights = []
        for channel, share in enumerate(physics.efficiencies):
            own_hz = echo_hz * share
            if scene.crossed_share is not None and physics.channels > 1:
                crossed = scene.crossed_share.take(places)
                own_hz[:, :_RAYS] *= 2 * (crossed if channel % 2 else 1 - crossed)
            lights.append(Light(own_hz, range_m, steady_hz * share, _RAYS * bool(self._fog)))
        return lights

    def truth(self, gate_s: float) -> dict[str, np.ndarray]:
        """What a flawless scanner and detector would see on average, and the true ranges."""
        shape, parts = self.grid.shape, []
        for start in range(0, shape[0] * shape[1], _TRUTH_PIXELS):
            flat = np.arange(start, min(start + _TRUTH_PIXELS, shape[0] * shape[1]))
            x, y = self.grid.positions(np.stack(np.divmod(flat, shape[1]), 1)).T
            lights = self._lights(self._places((x + 1j * y)[:, None]), real=False, ranged=False)
            counts = [(each.echo_hz.sum(1) + each.steady_hz) * gate_s for each in lights]
            depth_m, *layers_m = self.scene.ranges_at(self.scene.places(*self.field.shares(x, y)))
            part = {"intensity": sum(counts), "depth_m": depth_m}
            part |= {f"see_through_{index}_m": each for index, each in enumerate(layers_m)}
            if len(counts) > 1:
                part |= {f"channel_{index}_intensity": each for index, each in enumerate(counts)}
            parts.append({name: np.float32(values) for name, values in part.items()})
        return {name: np.hstack([part[name] for part in parts]).reshape(shape) for name in parts[0]}

    def count(self, path: np.ndarray, gates_s: np.ndarray) -> np.ndarray:
        """(gates, channels), while the mirror is at `path` (gates, MOMENTS).

        Here and in `detect` the clock stands still.
        """
        lights = self._lights(self._places(self.mirror.beam(path)), ranged=False)
        counts = [
            each.counts(
                light.echo_hz.sum(1) + (light.steady_hz + each.physics.dark_rate_hz), gates_s
            )
            for each, light in zip(self.counters, lights, strict=True)
        ]
        return np.stack(counts, 1)

    def detect(
        self, path: np.ndarray, opens_ps: np.ndarray, gates_s: np.ndarray, timing: bool = True
    ) -> Detections:
        """Click by click. Only `timing` can rearm a detector, as it is the timer that does so."""
        lights = self._lights(self._places(self.mirror.beam(path)))
        rearmed = timing and self.physics.detector == "rearmed"
        parts = [
            counter.clicks(light, opens_ps, gates_s, rearmed)
            for counter, light in zip(self.counters, lights, strict=True)
        ]
        channel = np.arange(len(parts), dtype="i1").repeat([len(part[0]) for part in parts])
        gate, pulse, delay_ps = map(np.concatenate, zip(*parts, strict=True))
        return Detections(gate, pulse, delay_ps, channel)

    def expose(
        self,
        path: np.ndarray,
        opens_ps: np.ndarray,
        gates_s: np.ndarray,
        timing: bool,
        keep_tags: bool = False,
    ) -> Clicks:
        if not timing:
            counts = self.count(path, gates_s)
            return Clicks(counts.sum(1), *channel_rows(counts))
        clicks = self.detect(path, opens_ps, gates_s)
        ticks = (clicks.delay_ps / self.physics.tick_ps).astype(np.int64)
        counts, tags = np.bincount(clicks.gate, minlength=len(path)), None
        if keep_tags:
            marker = (opens_ps // self.physics.period_ps).astype(np.int64)
            order = np.lexsort((ticks, clicks.pulse, clicks.gate)) if clicks.channel.any() else ...
            pulse = clicks.pulse[order] - marker.repeat(counts)
            tags = TimeTags(marker, counts, pulse, ticks[order], clicks.channel[order])
        return Clicks(
            counts, *sparse_histograms(clicks.gate, ticks, len(path), clicks.channel), tags
        )

    def pass_time(self, duration_ns: int = 0, stop: Stop | None = None) -> None:
        """Bring the mirror up to the clock; then time passes, which the caller's path covers."""
        self.mirror.wait((self.clock.now_ns() - self._mirror_time_ns) / 1e9)
        self.clock.sleep_ns(duration_ns, stop)
        self._mirror_time_ns = self.clock.now_ns()

    def play(self, commands: np.ndarray, tick_s: float, end_ns: int) -> np.ndarray:
        """The mirror's path under samples that were held for a tick each, up to `end_ns`."""
        self._mirror_time_ns, ticks_s = end_ns, np.full(len(commands), tick_s)
        return self.mirror.follow(commands, 0 * ticks_s, ticks_s, MOMENTS)

    def steer(self, x: float, y: float) -> None:
        self.pass_time()
        self.mirror.target = complex(x, y)

    def _one_gate(self, gate_s: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Lets it pass, wherever the mirror is. Returns its path, opening and length."""
        opens_ps = np.array([self.clock.now_ns() * 1e3])
        self.pass_time(round(gate_s * 1e9))
        return self.mirror.stay(gate_s, MOMENTS)[None], opens_ps, np.array([gate_s])

    def gate(self, gate_s: float, timing: bool = False) -> Clicks:
        return self.expose(*self._one_gate(gate_s), timing)

    def count_gate(self, gate_s: float) -> np.ndarray:
        path, _, gates_s = self._one_gate(gate_s)
        return self.count(path, gates_s)[0]

    def detect_gate(self, gate_s: float, timing: bool) -> Detections:
        return self.detect(*self._one_gate(gate_s), timing)

    def times_ps(self, clicks: Detections) -> np.ndarray:
        """On the bench's clock."""
        return clicks.pulse * self.physics.period_ps + clicks.delay_ps

    def timestamps_s(self, gate_s: float) -> list[np.ndarray]:
        """For each channel, the times of its clicks since the gate opened."""
        opens_ps, clicks = self.clock.now_ns() * 1e3, self.detect_gate(gate_s, timing=False)
        times_s = (self.times_ps(clicks) - opens_ps) / 1e12
        return [times_s[clicks.channel == channel] for channel in range(self.physics.channels)]


def rates_hz(scene: Scene, physics: Physics) -> np.ndarray:
    """Roughly, the photons a second from each place of a scene. Fog is left out."""
    light_hz = physics.signal_rate_hz * scene.brightness.sum(0) + physics.background_rate_hz
    if physics.daylight_rate_hz:
        light_hz += physics.daylight_rate_hz * scene.daylit
    return light_hz * sum(physics.efficiencies) + physics.dark_rate_hz
