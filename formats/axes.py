"""What each axis of an array is: by the user's word, the file's labels, or a plain convention.

Axes are one letter each, as in OME: T for frames, C for channels, Y for rows, X for columns and H
for the bins of a histogram. `?` is one that is not known, and `.` one of length 1 that is dropped.
"""

import numpy as np

from pimae.core.errors import InputError
from pimae.formats.recording import Wishes

ORDER = "TCYXH"
LEGEND = "T frames, C channels, Y rows, X columns, H time bins"
LONGEST_BIN_PS = 1e5
"""Pictures that follow each other more closely than this are time bins, and no frames."""
_FEWEST_BINS, _SMALLEST_PICTURE_PX = 24, 8
_WORDS = {
    "T": "frame frames repeat repeats",
    "C": "c ch channel channels detector detectors",
    "Y": "y row rows line lines height",
    "X": "x col cols column columns width",
    "H": "bin bins timebin timebins histogram lifetime tof microtime nanotime dtime delay tau",
}
_PICOSECONDS = {"fs": 1e-3, "ps": 1, "ns": 1e3, "us": 1e6, "µs": 1e6, "ms": 1e9, "s": 1e12}
_PICOSECONDS |= {"picosecond": 1, "nanosecond": 1e3, "psec": 1, "nsec": 1e3, "sec": 1e12}
_PICOSECONDS |= {"second": 1e12}


def step_ps(step: float, unit: str) -> float:
    """Of a step along an axis. Zero unless its unit is one of time."""
    unit = unit.strip().lower()
    return step * _PICOSECONDS.get(unit, _PICOSECONDS.get(unit.removesuffix("s"), 0))


def bin_width_ps(step: float, unit: str) -> float | None:
    """None unless that step along an axis is a time, and short enough for a bin."""
    width_ps = step_ps(step, unit)
    return float(f"{width_ps:.9g}") if 0 < width_ps < LONGEST_BIN_PS else None


def letter_of(label: str) -> str:
    """`time` stays unknown, as both frames and bins are called so."""
    word = "".join(filter(str.isalpha, label.lower().split("(")[0]))
    return next((letter for letter, words in _WORDS.items() if word in words.split()), "?")


def checked_axes(typed: str) -> str:
    axes = typed.strip().upper()
    if not set("YX") <= set(axes) <= set(ORDER) or len(set(axes)) < len(axes):
        raise InputError(
            f"cannot read the axes {typed!r}: give one letter for each, with Y and X among them, "
            f"as in CYXH ({LEGEND})",
            "axes",
        )
    return axes


def _fitted(what: str, shape: tuple[int, ...], axes: str) -> str:
    if len(axes) == len(shape):
        return axes
    if len(axes) != sum(side > 1 for side in shape):
        raise InputError(f"{what} has the shape {shape}, which does not fit --axes {axes}")
    letters = iter(axes)
    return "".join(next(letters) if side > 1 else "." for side in shape)


def undecided(what: str, shape: tuple[int, ...], readings: dict[str, str]) -> InputError:
    choices = ", or ".join(f"{option} {meaning}" for option, meaning in readings.items())
    return InputError(
        f"{what} has the shape {shape}, and does not say what that is. Give {choices}"
    )


def may_be_a_cube(shape: tuple[int, ...]) -> bool:
    """Of three axes: whether (H,W,bins) is as likely as (N,H,W), whose frames are seldom strips."""
    first, second, last = shape
    if last < _FEWEST_BINS:
        return False
    longer = max(first, second)
    picture = min(first, second) >= _SMALLEST_PICTURE_PX
    return last > 4 * longer or (picture and (last > 2 * longer or first == second != last))


def find_axes(
    what: str, shape: tuple[int, ...], labelled: str, wishes: Wishes, timed: bool, framed: bool
) -> str:
    """`labelled` is what the file says, and `timed` that a bin's width is known.

    `framed` is that a further axis is known to be frames, if it is not the time.
    """
    if wishes.axes:
        return _fitted(what, shape, wishes.axes)
    axes = list(labelled if labelled.count("Y") == labelled.count("X") == 1 else "?" * len(shape))
    if wishes.bin_axis is not None:
        if wishes.bin_axis >= len(shape):
            raise InputError(f"{what} has the shape {shape}, and no axis {wishes.bin_axis}")
        if axes[wishes.bin_axis] in "YX":
            axes = ["?"] * len(shape)
        axes = ["?" if each == "H" else each for each in axes]
        axes[wishes.bin_axis] = "H"
    if wishes.tick_ps and not {"H", "?"} & set(axes):  # bins are often saved as a movie
        axes = ["?" if each == "T" else each for each in axes]
    wanted = "YX" * ("Y" not in axes) + "H" * (timed and "H" not in axes)
    needed = len(wanted) + (framed and not timed and len(shape) == 3)
    for axis in np.flatnonzero(np.equal(shape, 1)):
        if axes[axis] == "?" and axes.count("?") > needed:
            axes[axis] = "."
    sides = tuple(side for side, letter in zip(shape, axes, strict=True) if letter == "?")
    letters = iter(_by_convention(what, shape, sides, wanted, framed and "T" not in axes))
    found = "".join(next(letters) if each == "?" else each for each in axes)
    if any(found.count(letter) > 1 for letter in ORDER):
        raise undecided(what, shape, {"--axes": f"with a letter for each axis ({LEGEND})"})
    return found


def _by_convention(
    what: str, shape: tuple[int, ...], sides: tuple[int, ...], wanted: str, framed: bool
) -> str:
    """The letters of the unknown axes, which have those `sides` and must include the `wanted`."""
    if wanted == "YXH" and len(sides) == 3:
        if sides[0] > 2 * max(sides[1:]) or sides[1] == sides[2] != sides[0] > 1:
            first, last = shape.index(sides[0]), len(shape) - 1 - shape[::-1].index(sides[2])
            raise undecided(
                what,
                shape,
                {f"--bin-axis {first}": "if time comes first", f"--bin-axis {last}": "if last"},
            )
        return wanted
    if len(sides) == len(wanted) or (len(sides) + 1 == len(wanted) and "H" in wanted):
        return wanted
    if len(sides) != len(wanted) + 1 or "H" in wanted:
        raise undecided(what, shape, {"--axes": f"with a letter for each axis ({LEGEND})"})
    if not framed:
        raise undecided(
            what,
            shape,
            {
                "--tick": "if it holds histograms, as in --tick 8ps",
                "--axes": f"if it holds frames or channels, as in --axes TYX ({LEGEND})",
            },
        )
    return "T" + wanted


def in_order(values: np.ndarray, axes: str, order: str = ORDER) -> np.ndarray:
    """With exactly the axes of `order`. Those that it lacked have length 1."""
    values = values.reshape(
        [side for side, each in zip(values.shape, axes, strict=True) if each != "."]
    )
    axes = axes.replace(".", "")
    lacking = "".join(each for each in order if each not in axes)
    values = values.reshape(*values.shape, *[1] * len(lacking))
    return values.transpose([(axes + lacking).index(each) for each in order])


def sides_of(shape: tuple[int, ...], axes: str) -> dict[str, int]:
    """The length of each of the five axes."""
    return {each: shape[axes.index(each)] if each in axes else 1 for each in ORDER}
