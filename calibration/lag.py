"""Mirror settling, from how far an edge seems to move when it is reached by a jump."""

from collections.abc import Mapping, Sequence

import numpy as np

from pimae.calibration.fitting import (
    Fit,
    NothingToMeasure,
    Plot,
    PoorFit,
    by_frame,
    mean_gate_s,
    solve,
    with_std,
)
from pimae.calibration.measuring import SETTLED_S, Guide, Measurement, Setup
from pimae.core.calibration import Calibration
from pimae.core.plan import Round
from pimae.core.store import Run
from pimae.instrument.motion import RAMP_STEP_S

_POINTS = 96
_WAITS_S = (SETTLED_S, 0, 2e-4, 5e-4, 1e-3, 2e-3, 3.5e-3, 6e-3, 0.01, 0.017, 0.03)
_MOMENTS = (np.arange(200) + 0.5) / 200


def measure(guide: Guide) -> Measurement:
    guide.arrange(
        Setup(
            "With the laser on and no filter, "
            "aim the centre of the field at an upright edge between white and black.",
            "edge",
        )
    )
    engine, reach = guide.engine, guide.engine.aim.grid.half_span
    along = np.linspace(-0.3, 0.3, _POINTS) * reach
    line = Round(
        1,
        np.zeros((_POINTS, 2), int),
        guide.gate_s(0.01),
        commands=np.c_[along, 0 * along],
        waits_s=np.full(_POINTS, SETTLED_S / 5),
    )
    edge = find_edge(along, engine.look(line).rows["counts"])
    along, gate_s = edge + np.linspace(-0.06, 0.06, _POINTS) * reach, guide.gate_s(0.001)
    # Rows 0 and 2 are the places jumped from, rows 1 and 3 those jumped to.
    pixels = np.c_[np.tile(np.arange(4), _POINTS), np.arange(_POINTS).repeat(4)]
    frames, conditions = [], []
    for step in np.array([0.1, 0.25, 0.7]) * (reach - np.abs(along).max()):
        for wait_s in _WAITS_S:
            x = (along[:, None] + [-step, 0, step, 0]).ravel()
            waits_s = np.tile([SETTLED_S / 2, wait_s], 2 * _POINTS)
            frames.append((None, Round(1, pixels, gate_s, len(x), np.c_[x, 0 * x], waits_s)))
            ramp_steps = int(engine.rig.limits.ramp_steps(np.array([step]))[0])
            conditions.append({"step": float(step), "wait_s": wait_s, "ramp_steps": ramp_steps})
    return Measurement((4, _POINTS), frames, {"conditions": conditions})


def fit(run: Run, known: Calibration) -> Fit:
    return fit_lag(run.visits, run.header.settings["conditions"], RAMP_STEP_S)


def find_edge(position: np.ndarray, counts: np.ndarray) -> float:
    """The position that best splits a line of counts into a dark and a bright side."""
    order, total = np.argsort(position), len(counts)
    amplitude = np.sqrt(counts[order].astype(float))
    left = np.arange(1, total)
    explained = np.cumsum(amplitude - amplitude.mean())[:-1] ** 2 * total / (left * (total - left))
    split = int(explained.argmax())
    if explained[split] < 0.6 * total * amplitude.var() + 1 or not 0.15 < split / total < 0.85:
        raise PoorFit(
            "target not found: "
            "no upright edge between bright and dark lies near the centre of the field"
        )
    return float(position[order][split : split + 2].mean())


def fit_lag(
    visits: np.ndarray, conditions: Sequence[Mapping[str, float]], ramp_step_s: float
) -> Fit:
    """Each frame crosses the edge twice: row 1 reached from the left, row 3 from the right.

    A lagging beam falls short both times, in opposite directions. The difference in the two
    rows' mean counts measures by how much, wherever the edge is. Frame 0 is fully settled.
    """
    frames, gate_s = by_frame(visits), mean_gate_s(visits)
    lines = np.array(
        [[frame["counts"][frame["row"] == row] for row in (1, 3)] for frame in frames], float
    )
    position = frames[0]["command_x"][frames[0]["row"] == 1].astype(float)
    edge = find_edge(position, lines[0].sum(0))
    width = np.ptp(position) * len(position) / (len(position) - 1)
    # The brightness on either side, from the visits that were reached from that side.
    quarter = len(position) // 4
    contrast = lines[:, 1, -quarter:].mean() - lines[:, 0, :quarter].mean()
    shortfall = (lines[:, 1] - lines[:, 0]).mean(1) / contrast * width / 2
    noise = np.sqrt((np.diff(lines, axis=2) ** 2).mean((1, 2)) / len(position))
    std = np.maximum(noise, np.median(noise)) / abs(contrast) * width / 2
    step, wait_s, ramp = (
        np.array([c[key] for c in conditions])[:, None] for key in ("step", "wait_s", "ramp_steps")
    )
    room = np.array([position.max() - edge, edge - position.min()]) + width / len(position) / 2

    def model(values: np.ndarray) -> np.ndarray:
        lag_s, delay_s = np.exp(values[0]), values[1] * 1e-3
        decay = np.exp(-ramp_step_s / lag_s)
        behind = step / ramp * (1 - decay**ramp) / (1 - decay + 1e-15)
        left = behind * np.exp(np.minimum(-(wait_s + gate_s * _MOMENTS - delay_s) / lag_s, 50))
        return np.mean([np.minimum(np.minimum(left, step), side).mean(1) for side in room], 0)

    if (shortfall / std).max() < 6:
        raise NothingToMeasure(
            "no lag shows: the mirror settles faster than this detector can gate, "
            "so a small settle_ms will do"
        )
    starts = np.log(np.geomspace(1e-5, 0.1, 17))
    start = min(
        starts, key=lambda guess: (((shortfall - model(np.array([guess, 0]))) / std) ** 2).sum()
    )
    solution = solve(lambda values: (shortfall - model(values)) / std, [start, 0.0])
    lag_s, delay_s = np.exp(solution.values[0]), solution.values[1] * 1e-3
    gradient = np.array([lag_s * np.log(100), 1e-3])
    settling_s, settling_std_s = (
        delay_s + gradient[0],
        np.sqrt(gradient @ solution.covariance @ gradient),
    )
    if solution.misfit > 8:
        raise PoorFit(
            "the mirror does not settle smoothly, so it rings or the light is unsteady; "
            "set settle_ms by hand, and delete any mirror_lag_s from the calibration"
        )
    if not 5 * settling_std_s < settling_s < 2 * wait_s.max():
        raise PoorFit(
            "the settling time is too uncertain or too long to measure; "
            "use a brighter target, or set settle_ms by hand"
        )
    values = (
        with_std("mirror_lag", "s", lag_s, lag_s * solution.stds[0])
        | with_std("mirror_delay", "s", delay_s, solution.stds[1] * 1e-3)
        | with_std("settling_time", "s", settling_s, settling_std_s)
    )
    plot = Plot(
        (wait_s[:, 0] + gate_s / 2) * 1e3,
        shortfall,
        model(solution.values),
        solution.residuals,
        "from the command to the middle of the gate (ms), for three step sizes",
        "shortfall (commands)",
        series=step[:, 0],
        x_scale="log",
    )
    return Fit(values, plot)
