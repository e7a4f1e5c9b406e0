"""What `--check` found, in words."""

from collections.abc import Mapping
from typing import Any

from pimae.reconstruction.depth.goodness import MOST_MISPLACED, MOST_POOR_PIXELS

_CLEARLY_WORSE = 1.15
_POOR_COVER = 0.8


def describe_check(check: Mapping[str, Mapping[str, float]], method: str, lattice: bool) -> str:
    if not check:
        return "  too few pixels were scanned to hold any back"
    lines = [f"  on {check[method]['pixels']:,} scanned pixels held back:"]
    lines += [
        f"    {name:<11} RMS error {row['rms_counts']:.3g} counts, "
        f"{row['inside_90']:.0%} inside its 90% bars"
        for name, row in check.items()
    ]
    best = min(check, key=lambda name: check[name]["rms_counts"])
    if check[method]["rms_counts"] > _CLEARLY_WORSE * check[best]["rms_counts"]:
        lines.append(f"  distrust {method} on this scan: --method {best} predicts it better")
    cover = check[method]["inside_90"]
    # A few pixels, held back in blocks, may fall outside by chance.
    if cover < min(_POOR_COVER, 0.9 - check[method]["pixels"] ** -0.5):
        lines.append(
            f"  warning: the error bars of {method} are too narrow on this scan: "
            f"they cover {cover:.0%} in place of 90%"
        )
    if lattice:
        lines.append(
            "  warning: a lattice cannot check itself. Detail that repeats between its points "
            "escapes these figures; scan a random or bluenoise pattern to test for it"
        )
    return "\n".join(lines)


def describe_fit(fit: Mapping[str, Any]) -> str:
    """How well the fitted histograms describe the photons."""
    lines = [
        f"  the histograms of {fit['pixels']:,} pixels {'fit' if fit['fits'] else 'DO NOT FIT'}: "
        f"{fit['misplaced_in_pulses']:.1%} of the photons are misplaced in the pulses and "
        f"{fit['misplaced_in_background']:.1%} in the background, and "
        f"{fit['poor_pixels']:.1%} of the pixels fit poorly"
    ]
    lines += [
        f"    the photons show channel {each['channel']} to be {each['detector']}, and dead for "
        f"{each['dead_time_s'] * 1e9:.3g} ns, which is not what was stated"
        for each in fit["other_detectors"]
    ]
    if fit["misplaced_in_pulses"] > MOST_MISPLACED:
        lines.append(
            "    the pulse has another shape than was assumed; `pimae calibrate timing` measures it"
        )
    if fit["poor_pixels"] > MOST_POOR_PIXELS:
        lines.append("    some pixels hold light that no return or smooth background explains")
    return "\n".join(lines)
